// Package ocp reads OpenShift release payloads, named by their image, a channel or a nightly stream, and builds the
// update graph image.
package ocp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/relmirror/relmirror/mirror/release/internal/files"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/openshift"
)

// An Entry has the fields of release.OpenShift.
type Entry struct {
	Image   payload.Ref
	Channel openshift.Channel
	Nightly openshift.Nightly
	Through []openshift.Channel
	Origin  payload.Origin
}

// A Selection yields the release images that its entries stand for.
type Selection struct {
	Entries []Entry
	// KeyFiles and Stores replace each payload's own keys and signature stores.
	KeyFiles, Stores []string
	NoBootImages     bool
}

// Key implements [source.Source].
func (s Selection) Key() string { return fmt.Sprint(s) }

// Read implements [source.Source].
func (s Selection) Read(ctx context.Context, env source.Env) (y source.Yield, _ error) {
	remote, err := env.Connect()
	if err != nil {
		return y, err
	}
	opts := openshift.Options{Client: remote.Web, Stores: s.Stores, Scan: env.Scan(), NoBootImages: s.NoBootImages}
	if opts.Keys, err = files.ParseAll("--release-key", s.KeyFiles, func(key []byte) ([]byte, error) { return key, nil }); err != nil {
		return y, err
	}
	for _, entry := range s.Entries {
		if len(entry.Through) > 0 && y.Partial {
			continue // One of its channels has failed, and was reported.
		}
		refs, err := entry.images(ctx, env.Pins, remote.Web)
		for _, p := range payload.Classify(err, payload.Failure, openshift.CodeSelection) {
			p.Origins = []payload.Origin{entry.Origin}
			y.Report(p)
			y.Partial = y.Partial || p.Severity > payload.Warning
		}
		opts.Origin = entry.Origin
		for _, ref := range refs {
			y.Further = append(y.Further, releaseImage{ref, env.Pins.Reader(remote.Images), opts})
		}
	}
	return y, nil
}

func (e Entry) images(ctx context.Context, pins *source.Pins, web *http.Client) ([]payload.Ref, error) {
	switch {
	case !e.Image.IsZero():
		return []payload.Ref{e.Image}, nil
	case pins != nil:
		return e.locked(pins)
	case len(e.Through) > 0:
		refs, err := openshift.Join(ctx, web, e.Through)
		// There need be no update from one channel to the next: they may be for different clusters.
		if p, ok := errors.AsType[payload.Problem](err); ok && p.Severity == payload.BadInput {
			err = payload.Problem{Severity: payload.Warning, Code: p.Code, Message: "no OpenShift versions are added between the channels: " + p.Message}
		}
		return refs, err
	case e.Nightly.Stream != "":
		ref, err := e.Nightly.Latest(ctx, web)
		if err != nil {
			return nil, err
		}
		return []payload.Ref{ref}, nil
	}
	return e.Channel.Select(ctx, web)
}

// locked returns the lock's releases in place of a channel or a stream, whose content changes as a tag's does. It
// takes those that the entry on this line selected, or all of them if the file has changed since.
func (e Entry) locked(pins *source.Pins) ([]payload.Ref, error) {
	var own, all []payload.Ref
	for _, release := range pins.Content.Releases {
		all = append(all, release.Source)
		if slices.ContainsFunc(pins.Images[release.Source].Origins, func(o payload.Origin) bool { return o.String() == e.Origin.String() }) {
			own = append(own, release.Source)
		}
	}
	switch {
	case len(own) > 0:
		return own, nil
	case len(all) > 0:
		return all, nil
	}
	return nil, payload.Problem{
		Severity: payload.BadInput, Code: payload.CodeNotLocked,
		Message: "the lock has no OpenShift release for this entry", Hint: "make a new lock from these sources",
	}
}

type releaseImage struct {
	ref    payload.Ref
	reader payload.Reader
	opts   openshift.Options
}

func (r releaseImage) Key() string { return r.ref.String() }

func (r releaseImage) Read(ctx context.Context, env source.Env) (source.Yield, error) {
	result, err := openshift.Read(ctx, r.reader, r.ref, r.opts)
	if err != nil {
		return source.Yield{}, report.UnreadableAt(r.opts.Origin.File, err)
	}
	return source.Yield{
		Releases: []payload.Release{result.Release},
		Images:   slices.Concat(result.Images, requested(result.Release, env.Options)),
		Problems: result.Problems,
	}, nil
}

// requested returns the images that [openshift.Read] left out of a release, but that opts mentions in a substitute rule,
// an exclusion or a waiver. They are added, so that the rule takes effect.
func requested(r payload.Release, opts payload.Options) (images []payload.Image) {
	hasRule := func(img payload.Image) bool {
		_, excluded := payload.MatchAny(opts.Exclude, img.Source)
		return excluded || slices.ContainsFunc(opts.Substitute, func(rule payload.SubstituteRule) bool { return rule.Image.Match(img.Source) })
	}
	for _, img := range r.Foreign {
		finding := img.Problem(payload.Finding, payload.CodeForeign, "", "")
		waived := slices.ContainsFunc(opts.Waive, func(rule payload.WaiveRule) bool { return rule.Covers(finding) })
		if r.Vendor && (waived || hasRule(img)) {
			images = append(images, img)
		}
	}
	for _, img := range r.Unapplied {
		if hasRule(img) {
			images = append(images, img)
		}
	}
	return images
}
