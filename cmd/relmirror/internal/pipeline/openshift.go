package pipeline

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/config"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/olm"
	"github.com/relmirror/relmirror/payload/openshift"
)

const releaseJobs = 4

// gatherReleases reads the OpenShift payloads that the settings name or select.
func (r *Run) gatherReleases(ctx context.Context, rel *release) error {
	if len(r.Inputs.Releases) == 0 {
		return nil
	}
	reader, err := r.reader(rel)
	if err != nil {
		return err
	}
	opts := openshift.Options{Client: r.client.HTTPClient(), Stores: r.SignatureStores, Scan: r.scanOptions()}
	for _, file := range config.Strings(r.ReleaseKeys) {
		key, err := os.ReadFile(file)
		if err != nil {
			return badInput(fmt.Errorf("--release-key: %w", err))
		}
		opts.Keys = append(opts.Keys, key)
	}
	chosen := r.chooseReleases(ctx, rel)
	results, failures := make([]*openshift.Result, len(chosen)), make([]error, len(chosen))
	var group errgroup.Group
	group.SetLimit(releaseJobs)
	for i, img := range chosen {
		own := opts
		own.Origin = img.Where
		group.Go(func() error {
			results[i], failures[i] = openshift.Read(ctx, reader, img.Ref, own)
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i, result := range results {
		if failures[i] != nil {
			r.reportSource(chosen[i].Where.File, failures[i])
			rel.incomplete = true
			continue
		}
		r.report(result.Problems...)
		rel.sources.Releases = append(rel.sources.Releases, result.Release)
		rel.sources.Images = append(rel.sources.Images, result.Images...)
		rel.sources.Images = append(rel.sources.Images, openshift.Selected(result.Release, r.Options)...)
	}
	return nil
}

// chooseReleases returns the release images, each once.
func (r *Run) chooseReleases(ctx context.Context, rel *release) []config.Image {
	var chosen []config.Image
	for _, entry := range r.Inputs.Releases {
		refs, err := r.selectReleases(ctx, rel, entry)
		for _, p := range payload.AsProblems(err, payload.Failure, openshift.CodeSelection) {
			p.Origins = []payload.Origin{entry.Where}
			r.report(p)
			rel.incomplete = true
		}
		for _, ref := range refs {
			if !slices.ContainsFunc(chosen, func(have config.Image) bool { return have.Ref == ref }) {
				chosen = append(chosen, config.Image{Ref: ref, Where: entry.Where})
			}
		}
	}
	return chosen
}

func (r *Run) selectReleases(ctx context.Context, rel *release, entry config.Release) ([]payload.Ref, error) {
	switch {
	case !entry.Release.IsZero():
		return []payload.Ref{entry.Release}, nil
	case rel.pins != nil:
		return lockedReleases(rel.pins, entry.Where)
	case len(entry.Joins) > 0:
		return r.joinChannels(ctx, rel, entry)
	case entry.Nightly != "":
		ref, err := openshift.Nightly{Stream: entry.Nightly, Controller: r.ReleaseController}.Latest(ctx, r.client.HTTPClient())
		if err != nil {
			return nil, err
		}
		return []payload.Ref{ref}, nil
	}
	return entry.InChannel(r.UpdateGraph).Select(ctx, r.client.HTTPClient())
}

// joinChannels returns the update through several channels. There need be none: they may be for different clusters.
func (r *Run) joinChannels(ctx context.Context, rel *release, entry config.Release) ([]payload.Ref, error) {
	if rel.incomplete {
		return nil, nil // A channel that failed has been reported.
	}
	var channels []openshift.Channel
	for _, c := range entry.Joins {
		channels = append(channels, c.InChannel(r.UpdateGraph))
	}
	refs, err := openshift.Join(ctx, r.client.HTTPClient(), channels)
	if p, ok := errors.AsType[payload.Problem](err); ok && p.Severity == payload.BadInput {
		r.reportAt(entry.Where.String(), payload.Warning, p.Code, "no releases are added between the channels: "+p.Message, "")
		return nil, nil
	}
	return refs, err
}

// lockedReleases stand for a channel or a stream, which moves on as a tag does. They are those
// that the entry at that place gave, or all of them if the file has changed since.
func lockedReleases(lock *payload.Lock, entry payload.Origin) (refs []payload.Ref, err error) {
	images := bySource(lock.Content.Images)
	atEntry := func(o payload.Origin) bool { return o.String() == entry.String() }
	var own []payload.Ref
	for _, locked := range lock.Content.Releases {
		refs = append(refs, locked.Source)
		if slices.ContainsFunc(images[locked.Source].Origins, atEntry) {
			own = append(own, locked.Source)
		}
	}
	if len(own) > 0 {
		return own, nil
	}
	if len(refs) == 0 {
		err = payload.Problem{
			Severity: payload.BadInput, Code: payload.CodeNotLocked,
			Message: "the lock has no release for this entry", Hint: "make a new lock from these sources",
		}
	}
	return refs, err
}

// substitute makes rel's images from its sources and from inText, the images that were found in text.
func (r *Run) substitute(rel *release, inText []payload.Image) {
	inv := &rel.inventory
	var problems payload.Problems
	inv.Images, inv.Substitutions, problems = openshift.Substitute(inText, rel.sources, r.Substitute)
	// A release that could not be read would be blamed on every rule that names a component.
	if !rel.incomplete {
		r.report(problems...)
	}
	for _, s := range inv.Substitutions {
		r.report(payload.Problem{
			Severity: payload.Note, Code: openshift.CodeSubstitution, Image: s.Image.String(), Origins: s.Origins,
			Message: "replaced by " + s.With.String(),
		})
	}
	// A stored release's own rules have done their work already.
	if !rel.incomplete && !r.replaying {
		r.warnOfIdleRules(slices.Concat(inText, rel.sources.Images))
	}
}

// warnOfIdleRules reports the substitute rules that select nothing: a slip in one lets the upstream image through.
func (r *Run) warnOfIdleRules(images []payload.Image) {
	for _, rule := range r.Substitute {
		if !slices.ContainsFunc(images, func(img payload.Image) bool { return rule.Image.Match(img.Source) }) {
			r.report(payload.Problem{
				Severity: payload.Warning, Code: codeUnused, Message: fmt.Sprintf("the substitute rule for %s matches no image", rule.Image),
				Hint: "relmirror list -o name prints the names that patterns are matched against; a compiled-in one needs --deep",
			})
		}
	}
}

// checkForeign reports the images that should not be in the release. Those in the mirror have passed before.
func (r *Run) checkForeign(rel *release) {
	inv := &rel.inventory
	upstream := slices.DeleteFunc(slices.Clone(inv.Images), r.inMirror)
	r.report(openshift.CheckForeign(upstream, inv.Releases, r.AllowedSources)...)
	r.report(openshift.CheckLeftOut(inv)...)
	if rel.pins != nil {
		r.excuseDropped(rel.pins.Content.Dropped)
	}
}

// checkImagePolicies reports the signatures that a copied release needs and that neither the copy nor mirror has.
func (r *Run) checkImagePolicies(ctx context.Context, rel *release, mirror payload.Reader) error {
	if r.has(payload.Failure) {
		return nil // The signatures of an image that failed were never looked for.
	}
	problems, err := openshift.CheckImagePolicies(ctx, &rel.inventory, mirror)
	r.report(problems...)
	return err
}

// excuseDropped makes a warning of the finding that a guess is foreign, once it has proved to be no image.
func (r *Run) excuseDropped(dropped []payload.Image) {
	for i, p := range r.problems {
		guess := payload.Image{Origins: p.Origins}.Guess()
		if p.Code == payload.CodeForeign && guess && slices.ContainsFunc(dropped, func(img payload.Image) bool { return img.Source.String() == p.Image }) {
			r.problems[i].Severity = payload.Warning
		}
	}
}

// waivedWhileGathering returns the waivers of findings that a replay, which gathers nothing, cannot make again.
func waivedWhileGathering(waivers []payload.Waiver) []payload.Waiver {
	return slices.DeleteFunc(slices.Clone(waivers), func(w payload.Waiver) bool {
		if w.Code == payload.CodeInvalid {
			return !slices.ContainsFunc(w.Origins, payload.Origin.InImage)
		}
		return !slices.Contains([]payload.Code{openshift.CodeUnsigned, openshift.CodeBadSignature, olm.CodeUnmet}, w.Code)
	})
}
