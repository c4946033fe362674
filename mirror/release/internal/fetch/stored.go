package fetch

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/relmirror/relmirror/payload"
)

// ErrNotStored is the error for what the run that stored a release did not fetch.
var ErrNotStored = errors.New("it was not downloaded when this media or release record was made")

// Stored returns a fetcher that serves the downloads of an earlier run, and uses no network.
func Stored(downloads []Download) *Fetcher {
	return &Fetcher{serve: func(_ context.Context, r request) (Download, error) {
		if i := slices.IndexFunc(downloads, func(d Download) bool { return d.Request == r.name }); i >= 0 {
			return downloads[i], nil
		}
		return Download{}, ErrNotStored
	}}
}

// Mirrored returns a fetcher that answers as the mirror will: with the charts and artifacts among downloads, under
// the names that to gives them. One that the user has excluded keeps its address.
func Mirrored(downloads []Download, to *payload.Renamer) *Fetcher {
	return &Fetcher{serve: func(_ context.Context, r request) (Download, error) {
		var held []Download
		for _, d := range downloads {
			name, moved := to.RenameByTag(d.Source)
			if !moved && d.Request == r.name && !d.Source.IsZero() {
				return d, nil
			}
			if d.Source = name; name.Repo == r.artifact.Repo && to.Mirror().Holds(name.Repo) {
				held = append(held, d)
			}
		}
		if d, found := find(held, r.artifact); found {
			return d, nil
		}
		return Download{}, fmt.Errorf("%s is not in the mirror", r.name)
	}}
}

func find(held []Download, a Artifact) (Download, bool) {
	ref, exact := a.ref()
	if !exact {
		tags := make([]string, len(held))
		for i, d := range held {
			tags[i] = d.Source.Tag
		}
		ref.Tag, _ = a.choose(tags) // No tag finds nothing.
	}
	for _, d := range held {
		if d.Digest == ref.Digest || (ref.Digest == "" && ref.Tag != "" && d.Source.Tag == ref.Tag) {
			return d, true
		}
	}
	return Download{}, false
}
