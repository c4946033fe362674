package pipeline

import (
	"slices"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan"
)

// withoutSettledBases drops the scanner's problems about a name without a tag, if its repository is settled.
func withoutSettledBases(problems payload.Problems, settled func(payload.Repo) bool) payload.Problems {
	return slices.DeleteFunc(problems, func(p payload.Problem) bool {
		if p.Code != payload.CodeUnresolved && p.Code != scan.CodeNotScanned {
			return false
		}
		repo, err := payload.ParseRepo(p.Image)
		return err == nil && settled(repo)
	})
}

// listedIn returns a test for the repositories of which the user has named an image, with --image or in a list.
func listedIn(images ...[]payload.Image) func(payload.Repo) bool {
	listed := map[payload.Repo]bool{}
	for _, img := range slices.Concat(images...) {
		if slices.ContainsFunc(img.Origins, func(o payload.Origin) bool { return o.Role == payload.RoleListed }) {
			listed[img.Source.Repo] = true
		}
	}
	return func(repo payload.Repo) bool { return listed[repo] }
}
