// Package kustomization builds the Kustomize trees among the local sources.
package kustomization

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/mirror/release/internal/source/build"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/kustomize"
)

// Kind builds each folder that holds a kustomization file. A file that was named by itself is only scanned.
var Kind = source.Kind{Follow: func(read source.Yield) []source.Source {
	var found trees
	for _, f := range read.Files {
		if f.InRepository == f.Root || !kustomize.IsKustomization(f.Path) {
			continue
		}
		t := tree{file: f.InRepository, path: path.Dir(f.Path), named: path.Dir(f.InRepository) == f.Root}
		if f.Name != "" {
			t.place = filepath.Dir(f.Name) + " (built)"
		}
		// A folder goes before those inside it. The order of the builds is part of a published record's identity.
		at := slices.IndexFunc(found, func(other tree) bool { return t.path == "." || strings.HasPrefix(other.path, t.path+"/") })
		if at < 0 {
			at = len(found)
		}
		found = slices.Insert(found, at, t)
	}
	if found == nil {
		return nil
	}
	return []source.Source{found}
}}

// trees are looked at together, because a tree that is part of another is not built by itself: an overlay's
// images count, and its base's do not.
type trees []tree

func (ts trees) Key() string { return fmt.Sprint([]tree(ts)) }

func (ts trees) Read(_ context.Context, env source.Env) (y source.Yield, _ error) {
	includes, included := map[string][]string{}, map[string]bool{}
	for _, t := range ts {
		includes[t.dir()] = build.Includes(env.Checkouts.Around(t.dir()), t.dir())
	}
	for dir := range includes {
		reached := reachable(includes, dir, map[string]bool{})
		// Trees that include each other are built, so that Kustomize reports the cycle.
		for other := range reached {
			included[other] = included[other] || !reached[dir]
		}
	}
	for _, t := range ts {
		if t.named || !included[t.dir()] {
			y.Further = append(y.Further, t)
		}
	}
	return y, nil
}

func reachable(includes map[string][]string, from string, reached map[string]bool) map[string]bool {
	for _, dir := range includes[from] {
		if !reached[dir] {
			reached[dir] = true
			reachable(includes, dir, reached)
		}
	}
	return reached
}

type tree struct {
	// file is the name of the kustomization file, and path the place of its folder in the output.
	file, path string
	// place names the build in messages.
	place string
	// named is set if the user named this very folder.
	named bool
}

func (t tree) dir() string { return path.Dir(t.file) }

func (t tree) Key() string { return fmt.Sprint(t.file, t.path) }

func (t tree) Read(ctx context.Context, env source.Env) (y source.Yield, _ error) {
	out, err := build.Build{Folder: env.Checkouts.Around(t.dir()), Dir: t.dir(), Entry: t.dir(), RootOnly: true}.Run(ctx, env, &y)
	y.Standing, y.Consumed = t.file, out.Read
	switch at := path.Join(t.path, build.FileName); {
	case err == nil:
		out.AddTo(&y, source.File{Document: payload.Document{Path: at}, Name: t.place})
	case y.Problems.Worst() >= payload.Finding: // It may fail for want of the part that could not be followed.
		y.Report(source.NotFollowed(payload.Origin{File: t.file}, err, ""))
	default:
		y.Report(report.UnreadableAt(t.dir(), err)...)
	}
	return y, nil
}
