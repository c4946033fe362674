package tree

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/fetch"
	"github.com/relmirror/relmirror/mirror/release/internal/inventory"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/mirror/release/internal/source/chart"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan"
	"github.com/relmirror/relmirror/rewrite"
)

const editHint = "write the image's name in your git repository where relmirror can rewrite it: in a manifest's field, in a chart's values, or under images in a kustomization"

// Prove follows the rewritten files as the controllers will, with nothing but the mirror in reach. It reports what
// they cannot install from there, and each image that differs from the release's. told has the images of which the
// user was told already, or that were waived. excused is set if the tree needs one of those from upstream,
// or one that is only warned of.
func Prove(ctx context.Context, rel inventory.Release, files []payload.Document, to *payload.Renamer, told map[string]bool) (problems payload.Problems, excused bool, _ error) {
	again, err := follow(ctx, rel, files, to)
	if err != nil {
		return nil, false, err
	}
	docs := slices.Concat(source.Documents(again.Files), again.Rendered())
	found, _, err := scan.Release(ctx, rel.ScanOptions, docs)
	if err != nil {
		return nil, false, err
	}
	needed := again.CountedImages(found[0].Images())
	// A problem of one check would show again in the later ones, so the first with a finding is the last.
	for _, check := range []func() payload.Problems{
		func() payload.Problems { return newProblems(rel.Gathered, again) },
		func() payload.Problems { return unmirrored(rel, needed, to) },
		func() payload.Problems { return lost(rel, needed, to) },
		func() payload.Problems {
			return again.CountedProblems(rewrite.Prove(ctx, docs, &rel.Inventory, to.Mirror(), rel.ScanOptions.Limits))
		},
	} {
		for _, p := range check() {
			ref, _ := payload.ParseRef(p.Image) // The token search gives a name as it is written, perhaps without a tag.
			known := told[p.Image] || told[ref.String()]
			if p.Severity >= payload.Warning && (known || p.Severity == payload.Warning) {
				excused = true
			}
			if p.Severity >= payload.Warning && !known {
				p.Message = "in the rewritten repository: " + p.Message
				problems = append(problems, p)
			}
		}
		if problems.Worst() >= payload.Finding {
			break
		}
	}
	return distinct(problems), excused, ctx.Err()
}

func follow(ctx context.Context, rel inventory.Release, files []payload.Document, to *payload.Renamer) (source.Yield, error) {
	env, repo := rel.Env, *rel.Gathered.Repo
	repo.Files, repo.Overrides = files, slices.Clone(repo.Overrides)
	for i := range repo.Overrides { // Their values are in the tree, and what they say of the cluster still holds.
		repo.Overrides[i].Values, repo.Overrides[i].Set = nil, nil
	}
	env.Stored, env.Overrides, env.Fetch = &repo, nil, fetch.Mirrored(repo.Downloads, to)
	roots := []source.Source{repo.Source()}
	for _, name := range slices.Sorted(maps.Keys(repo.Charts)) {
		roots = append(roots, chart.InTree{Name: name, Dir: "/" + repo.Charts[name]})
	}
	return source.Gather(ctx, env, roots...)
}

// newProblems returns what keeps the tree from being followed, where the original had no such problem.
func newProblems(before, after source.Yield) (problems payload.Problems) {
	subject := func(p payload.Problem) payload.Origin {
		if len(p.Origins) == 0 {
			return payload.Origin{}
		}
		return payload.Origin{File: p.Origins[0].File, Object: p.Origins[0].Object, Field: p.Origins[0].Field}
	}
	known := map[payload.Origin]bool{}
	for _, p := range before.Problems {
		known[subject(p)] = known[subject(p)] || p.Severity >= payload.Finding
	}
	for _, p := range after.Problems {
		if p.Severity >= payload.Finding && !known[subject(p)] {
			p.Severity, p.Code, p.Hint = payload.Finding, scan.CodeNotRewritable, "point it at the mirror by hand, or report this as a bug"
			problems = append(problems, p)
		}
	}
	return problems
}

// inMirror returns an image's name in the mirror, with both its tag and its digest as far as they are known. One that
// is excluded or dropped keeps its name.
func inMirror(ref payload.Ref, to *payload.Renamer) payload.Ref {
	target, _ := to.Rename(ref)
	byTag, _ := to.RenameByTag(ref)
	target.Tag = byTag.Tag
	return target
}

// unmirrored reports the images that the tree needs and the mirror will not serve.
func unmirrored(rel inventory.Release, needed []payload.Image, to *payload.Renamer) (problems payload.Problems) {
	held := map[payload.Repo][]payload.Ref{}
	for _, img := range slices.Concat(rel.InText, rel.Images) {
		target := inMirror(img.Source, to)
		held[target.Repo] = append(held[target.Repo], target)
	}
	for _, img := range needed {
		switch _, isUpstream := to.Rename(img.Source); {
		case isUpstream && !slices.ContainsFunc(img.Origins, func(o payload.Origin) bool { return o.Role != payload.RoleImplied }):
			problems = append(problems, img.Problem(payload.Warning, scan.CodeImplied, "an operator will pull it under its upstream name",
				"apply the node configuration in config/, which redirects the pull to the mirror"))
		case isUpstream:
			problems = append(problems, img.Problem(payload.Finding, payload.CodeUpstream, "the image would still be pulled from upstream", editHint))
		case !img.Guess() && !slices.ContainsFunc(held[img.Source.Repo], func(target payload.Ref) bool { return names(img.Source, target) }):
			problems = append(problems, img.Problem(payload.Finding, scan.CodeNotRewritable, "this image would be installed, but it was not mirrored", editHint))
		}
	}
	return problems
}

// lost reports the images that the original installs and the tree does not.
func lost(rel inventory.Release, needed []payload.Image, to *payload.Renamer) (problems payload.Problems) {
	for _, img := range rel.InText {
		target := inMirror(img.Source, to)
		if isPulled(rel.Gathered, img) && !slices.ContainsFunc(needed, func(n payload.Image) bool { return names(n.Source, target) }) {
			problems = append(problems, img.Problem(payload.Finding, scan.CodeNotRewritable, "this image would not be installed any more, because one of relmirror's edits stopped an override from applying", editHint))
		}
	}
	return problems
}

// names reports whether ref pulls target, which comes from inMirror.
func names(ref, target payload.Ref) bool {
	if ref.Digest != "" {
		return ref.Repo == target.Repo && ref.Digest == target.Digest
	}
	return ref.Repo == target.Repo && ref.Tag == target.Tag
}

// isPulled reports whether the tree should name img as a container's image. The charts that no holder installs are
// no part of it.
func isPulled(read source.Yield, img payload.Image) bool {
	return slices.ContainsFunc(img.Origins, func(o payload.Origin) bool {
		return (o.Role == payload.RoleContainer || o.Role == payload.RoleInitContainer) && !slices.ContainsFunc(read.Charts, func(c source.Chart) bool {
			return !c.Followed() && strings.HasPrefix(o.File, source.RenderedDir+c.Name+"/")
		})
	})
}
