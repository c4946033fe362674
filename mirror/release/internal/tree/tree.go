// Package tree gives the user's repository back, with only the edits that point it at the mirror, and proves the
// result by following it again. Start with [Rewrite].
package tree

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/relmirror/relmirror/mirror/internal/lists"
	"github.com/relmirror/relmirror/mirror/release/internal/inventory"
	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/mirror/release/internal/yamledit"
	"github.com/relmirror/relmirror/payload"
)

// Rewrite returns the files of the release's repositories, under their paths in the output. values has, by the
// name of each chart, the values file with which it names the mirror.
func Rewrite(ctx context.Context, rel inventory.Release, to source.Mirror, values map[string][]byte) ([]payload.Document, payload.Problems, error) {
	read := rel.Gathered
	files, err := renamed(ctx, rel, withAdded(read), to)
	if err != nil {
		return nil, nil, err
	}
	changes, problems := changesOf(read, to, values)
	edits, impossible := object.Plan(changes)
	for _, c := range impossible {
		problems = append(problems, source.NotEdited(c.Origin(),
			fmt.Sprintf("%s is not written in the repository, or it is shared with a Helm release or application that needs another value", cmp.Or(c.Origin().Field, "the value")),
			"change it in the chart or the template that sets it, or give each Helm release or application a value of its own"))
	}
	for _, e := range edits {
		at := slices.IndexFunc(files, func(f payload.Document) bool { return f.Path == read.Layout.Path(e.File) })
		if at < 0 {
			return nil, nil, fmt.Errorf("%s is to be edited, and is not among the files that were read", e.File)
		}
		text, encode := decode(files[at].Data)
		if text, err = yamledit.Set(text, e.Path, e.Value); err != nil {
			problems = append(problems, source.NotEdited(payload.Origin{File: e.File, Object: "the file"}, err.Error(), "edit it by hand"))
			continue
		}
		files[at].Data = encode(text)
	}
	return files, distinct(read.Located(problems)), nil
}

// withAdded returns the files that were read, and those that the repository gains.
func withAdded(read source.Yield) []payload.Document {
	files := slices.Clone(read.Repo.Files)
	for _, added := range read.Added {
		added.Path = read.Layout.Path(added.Path)
		files = append(slices.DeleteFunc(files, func(f payload.Document) bool { return f.Path == added.Path }), added)
	}
	return files
}

func changesOf(read source.Yield, to source.Mirror, values map[string][]byte) (changes []object.Change, problems payload.Problems) {
	for _, edit := range read.Editors {
		more, found := edit(to)
		changes, problems = append(changes, more...), append(problems, found...)
	}
	for _, chart := range read.Charts {
		for _, install := range chart.Installs {
			more, err := install.Changes(values[chart.Name])
			if changes = append(changes, more...); err != nil {
				problems = append(problems, source.NotEdited(install.Holder, err.Error(), ""))
			}
		}
	}
	return changes, problems
}

// distinct drops the repeats that come of several clusters sharing a file.
func distinct(problems payload.Problems) payload.Problems {
	return lists.Distinct(problems, payload.Problem.Error)
}

// SharedCharts returns the names of the charts whose holder also installs another rendering, as a base does for two
// clusters. Its values have to serve both, so they should name images without a digest.
func SharedCharts(read source.Yield) map[string]bool {
	shared, first := map[string]bool{}, map[string]string{}
	for _, chart := range read.Charts {
		for _, install := range chart.Installs {
			for _, at := range []string{install.Holder.String(), install.NewValues} {
				if first[at] = cmp.Or(first[at], chart.Name); first[at] != chart.Name {
					shared[first[at]], shared[chart.Name] = true, true
				}
			}
		}
	}
	return shared
}
