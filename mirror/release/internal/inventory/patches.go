package inventory

import (
	"bytes"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
)

var (
	patchName     = regexp.MustCompile(`(?i)(^|[/_.-])patch(es)?[/_.-]`)
	jsonPatch     = regexp.MustCompile(`(?m)^- op: `)
	needsSelector = regexp.MustCompile(`(?m)^kind: *["']?(Deployment|StatefulSet|DaemonSet)\b`)
)

// unusedPatches holds the paths of the Kustomize patches that no build uses. Nothing can apply such a file by itself.
type unusedPatches map[string]bool

// findUnusedPatches looks among the files, which no build has read. It goes only by what a stored release has too, so that a
// run from media finds the same.
func findUnusedPatches(gathered source.Yield) unusedPatches {
	unused := unusedPatches{}
	if len(gathered.Builds) == 0 {
		return unused
	}
	for _, f := range gathered.Files {
		text := payload.Text(f.Data)
		if needsSelector.Match(text) {
			unused[f.Path] = !bytes.Contains(text, []byte("selector"))
			continue
		}
		unused[f.Path] = slices.ContainsFunc(gathered.Builds, func(build source.File) bool {
			name, inTree := strings.CutPrefix(f.Path, strings.TrimSuffix(build.Path, path.Base(build.Path)))
			// A Job may be named for patching something, and a whole one has a restartPolicy.
			return inTree && !build.Followed && (jsonPatch.Match(text) || patchName.MatchString(name) && !bytes.Contains(text, []byte("restartPolicy")))
		})
	}
	return unused
}

// images returns images with their places in the patches as optional ones.
func (u unusedPatches) images(images []payload.Image) []payload.Image {
	if len(u) == 0 {
		return images
	}
	images = slices.Clone(images)
	for i := range images {
		origins := slices.Clone(images[i].Origins)
		for j, o := range origins {
			if u[o.File] {
				origins[j] = optional(o, "no Kustomize build uses this patch")
			}
		}
		images[i].Origins = origins
	}
	return images
}

// problems makes notes of the findings in the patches.
func (u unusedPatches) problems(problems payload.Problems) payload.Problems {
	for i, p := range problems {
		if p.Severity <= payload.Finding && len(p.Origins) == 1 && u[p.Origins[0].File] {
			problems[i].Severity = payload.Note
		}
	}
	return problems
}
