package pipeline

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/outdir"
	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/mirror/media"
	"github.com/relmirror/relmirror/payload"
)

const codeMedia payload.Code = "media"

// MediaInput names the media that a run reads its release from.
type MediaInput struct {
	// Dirs are one release, or a delta and its bases.
	Dirs []string
	// KeyFile holds the public key that must have signed it.
	KeyFile string
}

// readMediaKey reads the file of --media-key with one of package media's parsers.
func readMediaKey[Key any](file string, parse func([]byte) (Key, error)) (key Key, err error) {
	if file == "" {
		return key, nil
	}
	data, err := os.ReadFile(file)
	if err == nil {
		key, err = parse(data)
	}
	if err != nil {
		return key, badInput(fmt.Errorf("--media-key: %s: %w", file, cause(err)))
	}
	return key, nil
}

// openMedia opens the run's media, which stays open until Close.
func (r *Run) openMedia() (*media.Media, error) {
	key, err := readMediaKey(r.Media.KeyFile, media.ParsePublicKey)
	if err != nil {
		return nil, err
	}
	m, err := media.Open(r.Media.Dirs, media.OpenOptions{Key: key, Limits: r.Limits.Effective()})
	if err != nil {
		return nil, err
	}
	r.opened = m
	if m.Unfinished() {
		r.reportAt(m.Dir(), payload.Warning, codeMedia, "a later pack into it did not finish, so it still holds the release from before",
			"if you need the later one, run that pack again")
	}
	if len(r.Media.Dirs) > 1 {
		r.reportAt(m.Dir(), payload.Note, codeMedia, "this is the release; the other media serve as its bases", "")
	}
	if m.Signed() && key == nil {
		r.reportAt(m.Dir(), payload.Note, codeMedia, "it is signed, and the signature was not checked", "give the public key as --media-key")
	}
	return m, nil
}

// openSoundMedia also refuses media whose files are visibly missing or wrong.
func (r *Run) openSoundMedia() (*media.Media, error) {
	m, err := r.openMedia()
	if err != nil {
		return nil, err
	}
	var problems payload.Problems
	for _, damage := range m.Check() {
		if len(damage.Images) > 0 {
			damage.Problem.Message += "; it affects " + someOf(damage.Images)
		}
		problems = append(problems, damage.Problem)
	}
	if problems != nil {
		return nil, problems
	}
	return m, nil
}

// gradeDamage makes damage that a copy met on media the finding that it is when verify meets it:
// running again would not help.
func gradeDamage(p *payload.Problem) {
	if p.Severity == payload.Failure && media.IsDamage(p.Err) {
		p.Severity, p.Code = payload.Finding, payload.CodeDamaged
	}
}

// someOf names the first few images.
func someOf(images []payload.Ref) string {
	const shown = 3
	var names []string
	for _, ref := range images[:min(shown, len(images))] {
		names = append(names, ref.String())
	}
	list := strings.Join(names, ", ")
	if len(images) > shown {
		list += fmt.Sprintf(" and %d more", len(images)-shown)
	}
	return list
}

// loadMedia is load for a release on media.
func (r *Run) loadMedia(ctx context.Context) (*release, error) {
	if r.hasInputs() || r.Lock != "" || r.From != "" {
		return nil, Usagef("--media holds the release's sources, so it goes with no other source, no --lock and no --from")
	}
	if len(r.Deep) > 0 {
		return nil, Usagef("--deep reads upstream, so give it to pack: the media then holds what it found")
	}
	m, err := r.openSoundMedia()
	if err != nil {
		return nil, err
	}
	return r.replay(ctx, storedRelease{name: m.Dir(), lock: m.Lock(), sources: m.Sources(), store: m})
}

// openDir reads a directory that stands where a lock is accepted: media, or the output of a sync.
func (r *Run) openDir(dir string) (storedRelease, error) {
	stored := storedRelease{name: dir}
	m, err := media.Open([]string{dir}, media.OpenOptions{Limits: r.Limits.Effective()})
	if errors.Is(err, media.ErrNotMedia) && outdir.Dir(dir).IsOutput() {
		return r.openFile(filepath.Join(dir, lockName))
	}
	if err != nil {
		return stored, err
	}
	stored.lock, stored.sources = m.Lock(), m.Sources()
	return stored, m.Close()
}

// completeDelta makes sure that the mirror has what a delta leaves out, and mounts it where it is needed.
// If the mirror does not, nothing is written and the result holds the list of what it lacks.
func (s *syncRun) completeDelta(ctx context.Context) (*Synced, error) {
	if s.opened == nil {
		return nil, nil
	}
	located, err := s.opened.Locate(ctx, s.client, s.to, s.inventory.Images)
	if err != nil {
		return nil, err
	}
	if located.Missing != nil {
		list, err := located.Missing.MarshalText()
		if err != nil {
			return nil, err
		}
		return &Synced{Mirror: s.to.String(), DryRun: s.DryRun, Out: string(s.out()), Missing: string(list), Moved: Moved{Images: []MovedImage{}}}, payload.Problem{
			Severity: payload.Finding, Code: payload.CodeMissing, Origins: []payload.Origin{{File: s.opened.Dir()}},
			Message: fmt.Sprintf("the delta leaves out blobs that %s does not have, for %s", s.to, someOf(located.Incomplete)),
			Hint: "add its base as another --media; or, if that was imported under another --to, first bring it here with sync --from and its lock.json; " +
				"or carry the list on standard output back, and run: relmirror pack --media DELTA --lock DELTA --since LIST",
		}
	}
	// Media may have been carried in for the very blob that the mirror has lost under a manifest it still has.
	s.source, s.opts.Repair = located, true
	if s.DryRun {
		return nil, nil
	}
	return nil, located.Mount(ctx)
}

// verifyMedia hashes all of the run's media.
func (r *Run) verifyMedia(ctx context.Context) (*Verified, error) {
	if r.Lock != "" {
		return nil, Usagef("verify checks one thing at a time: give --lock or --media")
	}
	m, err := r.openMedia()
	if err != nil {
		return nil, err
	}
	found, err := m.Verify(ctx, media.VerifyOptions{Progress: r.Progress})
	if err != nil {
		return nil, err
	}
	problems := mirror.CheckForeignLayers(ctx, m, m.Lock().Content.Images)
	for _, damage := range found {
		p := damage.Problem
		p.Message, p.Origins = p.Error(), nil
		if len(damage.Images) == 0 {
			problems = append(problems, p)
		}
		for _, image := range damage.Images {
			p.Image = image.String()
			problems = append(problems, p)
		}
	}
	verified := r.verified(m.Dir(), m.Lock().Content, true, problems)
	blobs, size := m.Omitted()
	if verified.Bytes -= size; blobs > 0 && len(r.Media.Dirs) == 1 {
		r.reportAt(m.Dir(), payload.Note, codeMedia, fmt.Sprintf("it is a delta: the blobs that it leaves out (%d) were not checked", blobs),
			"add its base as another --media to check those too")
	}
	return verified, nil
}
