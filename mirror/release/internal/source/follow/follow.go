// Package follow selects tags of an upstream repository, anew on each run.
package follow

import (
	"context"
	"fmt"
	"slices"

	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
)

// followedField marks the origins of followed tags, by which the next run knows them.
const followedField = "follow"

// A Rule has the fields of release.Follow.
type Rule struct {
	Repository     payload.Repo
	Range, Pattern string
	Newest         int
	Origin         payload.Origin
}

// Key implements [source.Source].
func (f Rule) Key() string { return fmt.Sprintf("%#v", f) }

// Read implements [source.Source]. It selects among upstream's tags and those that the last run followed, so that
// a tag which upstream has deleted fails the run, and does not silently drop out of the release.
func (f Rule) Read(ctx context.Context, env source.Env) (y source.Yield, _ error) {
	remote, err := env.Connect()
	if err != nil {
		return y, err
	}
	there, err := env.Pins.Reader(remote.Images).Tags(ctx, f.Repository)
	if err != nil {
		return y, report.UnreadableAt(f.Origin.String(), fmt.Errorf("listing the tags of %s: %w", f.Repository, err))
	}
	chosen, err := f.Select(f.unexcluded(slices.Concat(there, f.followedBefore(env.Previous())), env.Options.Exclude, &y))
	if err != nil {
		return y, err
	}
	for _, tag := range chosen {
		switch img := f.image(tag); {
		case slices.Contains(there, tag):
		case env.Pins != nil: // The lock may be an older one, given on purpose.
			y.Report(img.Problem(payload.Warning, payload.CodeNotLocked, "the lock lacks this tag, which the last run followed, so the image is no longer part of the release",
				"if upstream has dropped it, the mirror keeps the image until the last release record that has it is pruned"))
		default:
			y.Partial = true
			y.Report(img.Problem(payload.Failure, payload.CodeNotFound, "upstream has dropped this tag, which the last run followed",
				"to continue without it, add --exclude "+img.Source.String()))
		}
	}
	if y.Partial {
		return y, nil
	}
	return f.take(there, env.Options.Exclude, y)
}

// take adds the images that the rule selects among tags to y.
func (f Rule) take(tags []string, exclude []payload.Pattern, y source.Yield) (source.Yield, error) {
	chosen, err := f.Select(f.unexcluded(tags, exclude, &y))
	for _, tag := range chosen {
		y.Images = append(y.Images, f.image(tag))
	}
	if err == nil && len(chosen) == 0 {
		err = payload.Problem{
			Severity: payload.Failure, Code: payload.CodeNotFound, Image: f.Repository.String(), Origins: f.image("").Origins,
			Message: fmt.Sprintf("the rule selects none of its %d tags", len(tags)),
			Hint:    `a pattern is a regular expression for the whole tag; a range takes prereleases only if it names one, as ">=1.2.0-0" does`,
		}
	}
	return y, err
}

func (f Rule) image(tag string) payload.Image {
	origin := f.Origin
	origin.Field, origin.Role, origin.Why = followedField, payload.RoleListed, "a follow rule selects its tag"
	return payload.Image{Source: payload.Ref{Repo: f.Repository, Tag: tag}, Origins: []payload.Origin{origin}}
}

func (f Rule) followedBefore(previous []payload.Image) (tags []string) {
	for _, img := range previous {
		followed := slices.ContainsFunc(img.Origins, func(o payload.Origin) bool { return o.Field == followedField && o.Role == payload.RoleListed })
		if followed && img.Source.Repo == f.Repository {
			tags = append(tags, img.Source.Tag)
		}
	}
	return tags
}

// unexcluded leaves out the excluded tags, so that they take no place among the newest, and notes them in y.
func (f Rule) unexcluded(tags []string, exclude []payload.Pattern, y *source.Yield) (kept []string) {
	for _, tag := range tags {
		ref, err := payload.ParseRef(f.Repository.String() + ":" + tag)
		if err != nil {
			continue // No runtime could pull it.
		}
		if _, excluded := payload.MatchAny(exclude, ref); excluded {
			y.Excluded = append(y.Excluded, ref)
		} else {
			kept = append(kept, tag)
		}
	}
	return kept
}
