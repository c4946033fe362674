package catalog

import (
	"fmt"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
)

// ExplainMissing returns problems with more said of each operator's image that its registry does not have: which
// packages need it, and how to go on without it. images are those of the release.
func ExplainMissing(problems payload.Problems, images []payload.Image) payload.Problems {
	explained := slices.Clone(problems)
	denials := len(slices.DeleteFunc(slices.Clone(problems), func(p payload.Problem) bool { return !deniedUpstream(p) }))
	for i, p := range explained {
		mayBeGone := deniedUpstream(p) && denials <= fewDenials
		if (p.Code != payload.CodeNotFound && !mayBeGone) || p.Severity != payload.Failure {
			continue
		}
		bundles := bundlesAt(p.Origins, images)
		if len(bundles) == 0 {
			continue
		}
		hint := fmt.Sprintf("choose another version of the package; or, to go on without the image, which the operator then cannot pull, "+
			"pass --exclude %s or add to relmirror.yaml: exclude: [%[1]q]", p.Image)
		if mayBeGone {
			hint = p.Hint + "; if the credentials are right, the image may be gone: " + hint
		}
		explained[i].Message, explained[i].Hint = p.Message+"; it is needed by "+strings.Join(bundles, ", "), hint
	}
	return explained
}

// fewDenials is the most denied images that are taken to be gone: Quay and Docker Hub deny a repository that was deleted.
// More point to missing credentials, and a hint for each image would bury that.
const fewDenials = 10

func deniedUpstream(p payload.Problem) bool {
	return p.Code == payload.CodeDenied && !strings.HasPrefix(p.Message, "destination: ")
}

// bundlesAt describes the bundles that origins are in: in their entry in a catalog, or in their own image.
func bundlesAt(origins []payload.Origin, images []payload.Image) (bundles []string) {
	all := slices.Clone(origins)
	for _, img := range images {
		within := img.Source.String() + "!/"
		if slices.ContainsFunc(origins, func(o payload.Origin) bool { return strings.HasPrefix(o.File, within) }) {
			all = append(all, img.Origins...)
		}
	}
	for _, o := range all {
		if object, ok := strings.CutPrefix(o.Object, "olm.bundle "); ok {
			pkg, bundle, _ := strings.Cut(object, "/")
			bundles = append(bundles, fmt.Sprintf("package %s (%s)", pkg, bundle))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(bundles)))
}
