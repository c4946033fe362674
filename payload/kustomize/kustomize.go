// Package kustomize builds Kustomize trees, as "kustomize build" does, from local files alone.
//
// Start with [Build]. It uses no network and runs no other program. Kustomize's own library
// writes its notes on deprecated fields to standard error.
package kustomize

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/kustomize/kyaml/openapi"

	"github.com/relmirror/relmirror/payload"
)

// IsTree reports whether dir holds a kustomization file.
func IsTree(dir string) bool {
	return slices.ContainsFunc(konfig.RecognizedKustomizationFileNames(), func(name string) bool {
		return isFile(filepath.Join(dir, name))
	})
}

// IsKustomization reports whether file has one of the names of a kustomization file.
func IsKustomization(file string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), filepath.Base(file))
}

func isFile(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.Mode().IsRegular()
}

// building serialises builds, because Kustomize keeps a tree's OpenAPI schema in a global.
var building sync.Mutex

// Build returns the objects of the tree at dir as one YAML stream, and the files that the build read:
// sorted, absolute, and with symbolic links resolved. Remote bases, Helm charts and plugins are
// refused. An error in the tree is a [payload.Problem], and comes with the files that were read until then.
func Build(ctx context.Context, dir string) (data []byte, files []string, err error) {
	// An absolute path is never taken for the address of a Git repository.
	root, err := filepath.Abs(dir)
	if err != nil {
		return nil, nil, err
	}
	disk := &localFiles{FileSystem: filesys.MakeFsOnDisk(), cancelled: ctx.Err, dir: dir, root: root, read: map[string]bool{}}
	if resolved, err := filepath.EvalSymlinks(root); err == nil {
		disk.root = resolved
	}
	data, err = run(disk, root)
	files = slices.Sorted(maps.Keys(disk.read))
	switch {
	case ctx.Err() != nil:
		return nil, nil, ctx.Err()
	case len(disk.refused) > 0:
		return nil, files, disk.refused.Sorted()
	case err != nil:
		return nil, files, payload.Problem{
			Severity: payload.BadInput, Code: payload.CodeUnreadable, Err: err,
			Origins: []payload.Origin{{File: filepath.ToSlash(dir)}},
			Message: "the Kustomize tree does not build: " + err.Error(),
		}
	}
	return data, files, nil
}

func run(disk filesys.FileSystem, root string) (data []byte, err error) {
	building.Lock()
	defer building.Unlock()
	defer func() {
		if cause := recover(); cause != nil { // Kustomize panics on some malformed patches and schemas.
			err = fmt.Errorf("%v", cause)
		}
	}()
	openapi.ResetOpenAPI()
	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionUnspecified // the command's order: namespaces and CRDs first
	objects, err := krusty.MakeKustomizer(options).Run(disk, root)
	if err != nil {
		return nil, err
	}
	return objects.AsYaml()
}
