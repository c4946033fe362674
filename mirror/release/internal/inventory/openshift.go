package inventory

import (
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/openshift"
)

// checkLeftOut tells of the images that inv's releases name and that inv neither has nor excludes: a note
// for each that no applied object names, and one warning for all those of vendors' releases.
func checkLeftOut(inv *payload.Inventory) payload.Problems {
	var unapplied, foreign []payload.Image
	for _, r := range inv.Releases {
		unapplied = append(unapplied, r.Unapplied...)
		if r.Vendor {
			foreign = append(foreign, r.Foreign...)
		}
	}
	if len(unapplied)+len(foreign) == 0 {
		return nil
	}
	taken := sourcesOf(inv.Images)
	settled := func(img payload.Image) bool {
		_, excluded := payload.MatchAny(inv.Options.Exclude, img.Source)
		return excluded || taken[img.Source.Pulled()]
	}
	var problems payload.Problems
	for _, img := range slices.DeleteFunc(payload.Merge(unapplied), settled) {
		problems = append(problems, img.Problem(payload.Note, payload.CodeForeign,
			"not mirrored: the object that names it has no include.release.openshift.io/* annotation or is marked for deletion, so no cluster applies it", ""))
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
		Message: "the OpenShift release's manifests name images that are not among its components, and they are not mirrored: " + strings.Join(names, ", "),
		Hint:    "if your cluster pulls one, add it to the sync or pack command that names the OpenShift release, as in: --image " + names[0],
	}
}

// CheckStoredSignatures repeats, for a lock's content, the warning that [openshift.Read] gave for each release that has
// no signature. A release for which that was a finding has a waiver instead.
func CheckStoredSignatures(inv *payload.Inventory) payload.Problems {
	var problems payload.Problems
	for _, r := range inv.Releases {
		waived := slices.ContainsFunc(inv.Waivers, func(w payload.Waiver) bool {
			return w.Image == r.Source.String() && (w.Code == openshift.CodeUnsigned || w.Code == openshift.CodeBadSignature)
		})
		if len(r.Signatures) == 0 && !waived {
			problems = append(problems, payload.Image{Source: r.Source}.Problem(payload.Warning, openshift.CodeUnsigned,
				"the OpenShift release is not verified: no signature of it was found when it was read",
				"it can be installed, but an update to it needs oc adm upgrade --force"))
		}
	}
	return problems
}

func sourcesOf(images []payload.Image) map[payload.Ref]bool {
	sources := map[payload.Ref]bool{}
	for _, img := range images {
		sources[img.Source.Pulled()] = true
	}
	return sources
}
