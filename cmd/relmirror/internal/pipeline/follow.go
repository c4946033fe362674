package pipeline

import (
	"context"
	"fmt"
	"slices"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/config"
	"github.com/relmirror/relmirror/payload"
)

// followedField marks the origins of followed tags, by which the next run knows them.
const followedField = "follow"

// gatherFollowed adds the tags that the follow rules select upstream. If a rule fails, nothing is copied.
func (r *Run) gatherFollowed(ctx context.Context, rel *release) error {
	for _, rule := range r.Follow {
		reader, err := r.reader(rel)
		if err != nil {
			return err
		}
		origin := rule.Where
		origin.Field, origin.Role, origin.Why = followedField, payload.RoleListed, "a follow rule selects its tag"
		tags, err := reader.Tags(ctx, rule.Repository)
		if err != nil {
			r.reportSource(origin.String(), fmt.Errorf("listing the tags of %s: %w", rule.Repository, err))
			rel.incomplete = true
			continue
		}
		chosen, err := r.choose(rule, origin, tags)
		if err != nil {
			return badInput(err)
		}
		if len(chosen) == 0 {
			rel.incomplete = true
			r.report(payload.Problem{
				Severity: payload.Failure, Code: payload.CodeNotFound, Image: rule.Repository.String(), Origins: []payload.Origin{origin},
				Message: fmt.Sprintf("the rule selects none of its %d tags", len(tags)),
				Hint:    `a pattern is a regular expression for the whole tag; a range takes prereleases only if it names one, as ">=1.2.0-0" does`,
			})
		}
		for _, tag := range chosen {
			img := payload.Image{Source: payload.Ref{Repo: rule.Repository, Tag: tag}, Origins: []payload.Origin{origin}}
			if !slices.Contains(tags, tag) {
				rel.incomplete = true
				r.report(img.Problem(payload.Failure, payload.CodeNotFound, "upstream has dropped this tag, which the last run followed",
					"accept its loss with --exclude "+img.Source.String()))
				continue
			}
			rel.sources.Images = append(rel.sources.Images, img)
		}
	}
	return nil
}

// choose selects from the tags that are there and those that the last run followed. One that upstream has
// dropped is then still selected, and fails the run, instead of leaving the release unnoticed. One that a
// lock lacks only gets a warning, since the lock may be an older one, given on purpose.
func (r *Run) choose(rule config.Follow, origin payload.Origin, there []string) ([]string, error) {
	chosen, err := rule.Select(r.unexcluded(rule, slices.Concat(there, r.followedBefore(rule))))
	if err != nil || r.Lock == "" {
		return chosen, err
	}
	for _, tag := range chosen {
		if !slices.Contains(there, tag) {
			img := payload.Image{Source: payload.Ref{Repo: rule.Repository, Tag: tag}, Origins: []payload.Origin{origin}}
			r.report(img.Problem(payload.Warning, payload.CodeNotLocked, "the lock lacks this tag, which the last run followed, so it leaves the release",
				"if upstream has dropped it, the mirror has it until the last release with it is pruned"))
		}
	}
	return rule.Select(r.unexcluded(rule, slices.Clone(there)))
}

func (r *Run) followedBefore(rule config.Follow) (tags []string) {
	for _, img := range r.previous() {
		followed := slices.ContainsFunc(img.Origins, func(o payload.Origin) bool { return o.Field == followedField && o.Role == payload.RoleListed })
		if followed && img.Source.Repo == rule.Repository {
			tags = append(tags, img.Source.Tag)
		}
	}
	return tags
}

// unexcluded removes the excluded tags, so that they take no place among the newest.
func (r *Run) unexcluded(rule config.Follow, tags []string) []string {
	return slices.DeleteFunc(tags, func(tag string) bool {
		ref, err := payload.ParseRef(rule.Repository.String() + ":" + tag)
		if err != nil {
			return true
		}
		pattern, excluded := payload.MatchAny(r.Exclude, ref)
		if excluded {
			r.usedExcludes = append(r.usedExcludes, pattern)
		}
		return excluded
	})
}
