package openshift

import (
	"context"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/internal/layers"
	"github.com/relmirror/relmirror/payload/scan"
)

// officialPath is the repository of Red Hat's releases, on quay.io and in a mirror that keeps paths.
const officialPath = "openshift-release-dev/ocp-release"

// isVendorRelease reports whether the release is a vendor's, whose content the user cannot change. Nightlies are signed too, but
// do not count: whoever mirrors one can get it corrected.
func isVendorRelease(r payload.Release) bool {
	official := strings.HasSuffix("/"+r.Source.Repo.Path, "/"+officialPath)
	return !isNightly(r.Version) && (official || len(r.Signatures) > 0)
}

func isNightly(version string) bool {
	return strings.Contains(version, ".nightly") || strings.Contains(version, ".ci-") || strings.Contains(version, ".ci.")
}

// findForeign scans the manifests for images that the payload does not hold.
func (rel *release) findForeign(ctx context.Context, platforms []platform) error {
	for _, v := range platforms {
		if err := rel.findForeignIn(ctx, v); err != nil {
			return err
		}
	}
	r := &rel.Release
	r.Foreign = payload.Merge(r.Foreign)
	r.Unapplied = slices.DeleteFunc(payload.Merge(r.Unapplied), sourcesOf(r.Foreign).hasImage)
	return nil
}

func (rel *release) findForeignIn(ctx context.Context, v platform) error {
	manifests := slices.DeleteFunc(slices.Clone(v.files), func(f payload.Document) bool { return !isManifest(f.Path) })
	opts := rel.opts.Scan
	opts.LastKeyWins = true
	found, err := scan.Scan(ctx, manifests, opts)
	if err != nil {
		return err
	}
	index, problems := newAppliedIndex(rel.Release.Version, manifests), found.Problems()
	for i, p := range problems {
		if !slices.ContainsFunc(p.Origins, index.applied) {
			problems[i].Severity = payload.Note
		}
	}
	rel.Problems = append(rel.Problems, layers.Advisory(rel.image.Source, problems)...)
	own := releaseImages([]payload.Release{rel.Release})
	for _, img := range found.Images() {
		if own.has(img.Source) || slices.Contains(rel.aliases, img.Source) {
			continue
		}
		list := &rel.Release.Unapplied
		if slices.ContainsFunc(img.Origins, index.applied) {
			list = &rel.Release.Foreign
			img.Origins = slices.DeleteFunc(slices.Clone(img.Origins), func(o payload.Origin) bool { return !index.applied(o) })
		}
		img.Origins = layers.Within(rel.image.Source, img.Origins)
		*list = append(*list, img)
	}
	return nil
}

// vendorForeignImages returns the foreign images of a vendor's release, which [Read] leaves out.
func vendorForeignImages(r payload.Release) []payload.Image {
	if !r.Vendor {
		return nil
	}
	return r.Foreign
}

// Selected returns the images that [Read] left out of a release, but that opts mentions in a substitute rule, an exclusion
// or a waiver. The caller adds them, so that the rule takes effect.
func Selected(r payload.Release, opts payload.Options) []payload.Image {
	hasRule := func(img payload.Image) bool {
		_, excluded := payload.MatchAny(opts.Exclude, img.Source)
		return excluded || slices.ContainsFunc(opts.Substitute, func(rule payload.SubstituteRule) bool { return rule.Image.Match(img.Source) })
	}
	var selected []payload.Image
	for _, img := range vendorForeignImages(r) {
		finding := img.Problem(payload.Finding, payload.CodeForeign, "", "")
		if hasRule(img) || slices.ContainsFunc(opts.Waive, func(rule payload.WaiveRule) bool { return rule.Covers(finding) }) {
			selected = append(selected, img)
		}
	}
	for _, img := range r.Unapplied {
		if hasRule(img) {
			selected = append(selected, img)
		}
	}
	return selected
}

// CheckLeftOut tells of the images that inv's releases name and that inv neither has nor excludes: a note
// for each that no applied object names, and one warning for all those of vendors' releases.
func CheckLeftOut(inv *payload.Inventory) payload.Problems {
	var unapplied, foreign []payload.Image
	for _, r := range inv.Releases {
		unapplied, foreign = append(unapplied, r.Unapplied...), append(foreign, vendorForeignImages(r)...)
	}
	if len(unapplied)+len(foreign) == 0 {
		return nil
	}
	taken := sourcesOf(inv.Images)
	settled := func(img payload.Image) bool {
		_, excluded := payload.MatchAny(inv.Options.Exclude, img.Source)
		return excluded || taken.hasImage(img)
	}
	var problems payload.Problems
	for _, img := range slices.DeleteFunc(payload.Merge(unapplied), settled) {
		problems = append(problems, img.Problem(payload.Note, payload.CodeForeign,
			"not mirrored: the object that names it has no "+includePrefix+"* annotation or is marked for deletion, so no cluster applies it", ""))
	}
	if foreign = slices.DeleteFunc(payload.Merge(foreign), settled); len(foreign) > 0 {
		problems = append(problems, vendorWarning(foreign))
	}
	return problems
}

func vendorWarning(images []payload.Image) payload.Problem {
	var names []string
	var origins []payload.Origin
	for _, img := range images {
		names, origins = append(names, img.Source.String()), append(origins, img.Origins...)
	}
	return payload.Problem{
		Severity: payload.Warning, Code: payload.CodeForeign, Origins: origins,
		Message: "the vendor's release names images that it does not hold, and they are not mirrored: " + strings.Join(names, ", "),
		Hint:    "if your cluster pulls one, ask for it in the sync or pack that names the release, as in: --image " + names[0],
	}
}
