package release

import (
	"context"
	"fmt"
	"strings"

	"github.com/relmirror/relmirror/mirror/media"
	"github.com/relmirror/relmirror/mirror/release/internal/files"
	"github.com/relmirror/relmirror/mirror/release/internal/inventory"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
)

const codeMedia payload.Code = "media"

// Media loads a release that [Pack] wrote, with no network.
type Media struct {
	// Dirs are one release, or a delta and its bases.
	Dirs []string
	// KeyFile, if set, holds the public key that must have signed it.
	KeyFile string
}

func (in Media) load(ctx context.Context, s *session, env source.Env) (inventory.Release, openContent, error) {
	m, rel, err := in.replay(ctx, s, env)
	return rel, func(context.Context) (transfer, error) { return fromCopy(m), nil }, err
}

// replay loads the release, unless the media's files are visibly missing or wrong.
func (in Media) replay(ctx context.Context, s *session, env source.Env) (*media.Media, inventory.Release, error) {
	m, err := in.open(s)
	if err != nil {
		return nil, inventory.Release{}, err
	}
	var problems payload.Problems
	for _, damage := range m.Check() {
		if len(damage.Images) > 0 {
			damage.Problem.Message += "; it affects " + listFirstFew(damage.Images)
		}
		problems = append(problems, damage.Problem)
	}
	if problems != nil {
		return nil, inventory.Release{}, problems
	}
	rel, err := storedRelease{name: m.Dir(), lock: m.Lock(), sources: m.Sources(), trusted: m.signature.Verified}.replay(ctx, env, s.report)
	return m.Media, rel, err
}

// A MediaSignature says whether media is signed, and whether that was checked.
type MediaSignature struct {
	Signed bool `json:"signed"`
	// Verified is set if the key in [Media.KeyFile] made the signature. Signer is then that key.
	Verified bool           `json:"verified"`
	Signer   payload.Signer `json:"signer,omitzero"`
}

type openMedia struct {
	*media.Media
	signature MediaSignature
}

// open returns the media, which stays open until the session ends.
func (in Media) open(s *session) (*openMedia, error) {
	if len(in.Dirs) == 0 {
		return nil, report.Usagef("no media was named: add --media DIR")
	}
	key, err := files.Parse("--media-key", in.KeyFile, media.ParsePublicKey)
	if err != nil {
		return nil, err
	}
	m, err := media.Open(in.Dirs, media.OpenOptions{Key: key, Limits: s.env.Limits})
	if err != nil {
		return nil, err
	}
	s.onEnd(func() { m.Close() })
	if m.Unfinished() {
		s.report.Add(report.At(m.Dir(), payload.Warning, codeMedia, "the last pack to this media did not finish, so it still holds the release from before",
			"if you need the newer release, run that pack command again"))
	}
	if len(in.Dirs) > 1 {
		s.report.Add(report.At(m.Dir(), payload.Note, codeMedia, "the release on this media is used; the other media only supply the blobs that it leaves out", ""))
	}
	signature := MediaSignature{Signed: m.Signed()}
	if key != nil {
		signature.Verified, signature.Signer = true, payload.KeySigner(key)
	} else if m.Signed() {
		s.report.Add(report.At(m.Dir(), payload.Note, codeMedia, "the media is signed, but the signature was not checked", "to check it, give the public key with --media-key FILE"))
	}
	return &openMedia{m, signature}, nil
}

// listFirstFew names the first few images.
func listFirstFew(images []payload.Ref) string {
	const shown = 3
	list := strings.Join(convert(images[:min(shown, len(images))], payload.Ref.String), ", ")
	if len(images) > shown {
		list += fmt.Sprintf(" and %d more", len(images)-shown)
	}
	return list
}
