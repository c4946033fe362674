// Package kustomization builds the Kustomize trees among the local sources.
package kustomization

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/files"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/secrets"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/kustomize"
)

// Kind builds each folder that holds a kustomization file. A file that was named by itself is only scanned.
var Kind = source.Kind{Follow: func(read source.Yield) []source.Source {
	var found trees
	for _, f := range read.Files {
		if f.Name == f.Root || !kustomize.IsKustomization(f.Name) {
			continue
		}
		t := tree{dir: filepath.Dir(f.Name), path: path.Dir(f.Path), named: filepath.Dir(f.Name) == f.Root}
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

type tree struct {
	// dir is the folder on this machine, and path its place in the output.
	dir, path string
	// named is set if the user named this very folder.
	named bool
}

// trees are read together, because a tree that is part of another is not built by itself: an overlay's
// images count, and its base's do not.
type trees []tree

func (ts trees) Key() string { return fmt.Sprint([]tree(ts)) }

func (ts trees) Read(ctx context.Context, env source.Env) (y source.Yield, _ error) {
	built, errs := make([][]byte, len(ts)), make([]error, len(ts))
	included := map[string]bool{}
	for i, t := range ts {
		var read []string
		built[i], read, errs[i] = kustomize.Build(ctx, t.dir)
		// This takes the place of Kustomize's own error, which may quote the file.
		if at := slices.IndexFunc(read, env.IsCredential); at >= 0 {
			errs[i] = secrets.Refuse(read[at], "the Kustomize build of "+t.dir)
		}
		for _, file := range read {
			file = files.RealPath(file)
			y.Consumed = append(y.Consumed, file)
			if dir := filepath.Dir(file); kustomize.IsKustomization(file) && dir != files.RealPath(t.dir) {
				included[dir] = true
			}
		}
	}
	for i, t := range ts {
		switch {
		case included[files.RealPath(t.dir)] && !t.named:
		case errs[i] != nil:
			y.Report(report.UnreadableAt(t.dir, errs[i])...)
		default:
			doc := payload.Document{Path: path.Join(t.path, "kustomized.yaml"), Data: built[i]}
			y.Builds = append(y.Builds, source.File{Document: doc, Name: t.dir + " (built)"})
		}
	}
	return y, nil
}
