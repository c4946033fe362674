package release

import (
	"context"
	"fmt"
	"slices"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/mirror/media"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/payload"
)

// VerifyOptions are the options of [Verify]. They name either a lock or media.
type VerifyOptions struct {
	Env  Env
	Lock Lock
	// Target, if it names a mirror, is checked in place of the lock's own.
	Target Target
	// Rehash reads and hashes every byte in the mirror. Media is always hashed.
	Rehash bool
	Media  Media
	// Strict also reports each file on the media that the release does not need.
	Strict bool
}

// A VerifyResult says what [Verify] checked.
type VerifyResult struct {
	// Store is the mirror or the media.
	Store  string `json:"store"`
	Images int    `json:"images"`
	Bytes  int64  `json:"bytes"`
	Hashed bool   `json:"hashed"`
	// Signature is set for media.
	Signature *MediaSignature `json:"signature,omitempty"`
	// Charts is how many of the Images are Helm charts.
	Charts int `json:"-"`
	// Defects are the findings among the run's problems.
	Defects payload.Problems `json:"-"`
}

// Verify checks that a mirror holds all of a lock, or that media is whole. No waiver covers missing content.
func Verify(ctx context.Context, opts VerifyOptions) (_ *VerifyResult, err error) {
	s := begin(opts.Env, payload.Options{})
	defer s.end(&err)
	switch isMedia := len(opts.Media.Dirs) > 0; {
	case isMedia && opts.Lock != "":
		return nil, report.Usagef("verify checks one thing at a time: give --lock or --media")
	case isMedia:
		return verifyMedia(ctx, s, opts.Media, opts.Strict)
	case opts.Strict:
		return nil, report.Usagef("--strict looks for added files on media: give it with --media DIR")
	case opts.Lock == "":
		return nil, report.Usagef("nothing to verify: add --lock LOCK or --media DIR")
	}
	stored, err := s.open(ctx, string(opts.Lock))
	if err != nil {
		return nil, err
	}
	placement, err := opts.Target.placement(stored.lock)
	if err != nil {
		return nil, err
	}
	client, err := s.client()
	if err != nil {
		return nil, err
	}
	problems, err := mirror.Verify(ctx, client, stored.lock.Content.Images, placement,
		mirror.VerifyOptions{Rehash: opts.Rehash, Jobs: s.env.Connections, Progress: s.env.Progress})
	if err != nil {
		return nil, err
	}
	return verified(placement.Mirror.String(), stored.lock.Content, opts.Rehash, problems, s.report), nil
}

func verifyMedia(ctx context.Context, s *session, in Media, strict bool) (*VerifyResult, error) {
	m, err := in.open(s)
	if err != nil {
		return nil, err
	}
	found, err := m.Verify(ctx, media.VerifyOptions{Progress: s.env.Progress, Strict: strict})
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
	result := verified(m.Dir(), m.Lock().Content, true, problems, s.report)
	result.Signature = &m.signature
	blobs, size := m.Omitted()
	if result.Bytes -= size; blobs > 0 && len(in.Dirs) == 1 {
		s.report.Add(report.At(m.Dir(), payload.Note, codeMedia, fmt.Sprintf("it is a delta: the blobs that it leaves out (%d) were not checked", blobs),
			"add the earlier media that it builds on as another --media to check those too"))
	}
	return result, nil
}

// verified reports a check's problems. A foreign layer that was waived when the release was copied is only a warning.
func verified(store string, content payload.Inventory, hashed bool, problems payload.Problems, rep *report.Report) *VerifyResult {
	result := &VerifyResult{Store: store, Images: len(content.Images), Charts: payload.CountCharts(content.Images), Bytes: payload.Size(content.Images), Hashed: hashed}
	for _, p := range problems.Sorted() {
		waives := func(w payload.Waiver) bool { return w.Code == p.Code && w.Image == p.Image }
		if p.Code == mirror.CodeForeignLayers && slices.ContainsFunc(content.Waivers, waives) {
			p.Severity, p.Hint = payload.Warning, ""
		}
		if rep.Add(p); p.Severity == payload.Finding {
			result.Defects = append(result.Defects, p)
		}
	}
	return result
}
