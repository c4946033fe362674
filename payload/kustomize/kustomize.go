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
	"sigs.k8s.io/kustomize/api/types"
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
	if resolved, err := filepath.EvalSymlinks(root); err == nil {
		root = resolved
	}
	return build(ctx, &localFiles{FileSystem: filesys.MakeFsOnDisk(), dir: dir, root: root}, types.LoadRestrictionsRootOnly)
}

// BuildIn is [Build] for the tree at the absolute path dir of any file system, with Kustomize's --load-restrictor.
func BuildIn(ctx context.Context, in filesys.FileSystem, dir string, load types.LoadRestrictions) (data []byte, files []string, err error) {
	return build(ctx, &localFiles{FileSystem: in, dir: dir, root: dir}, load)
}

func build(ctx context.Context, disk *localFiles, load types.LoadRestrictions) (data []byte, files []string, err error) {
	disk.cancelled, disk.read = ctx.Err, map[string]bool{}
	data, err = run(disk, load)
	files = slices.Sorted(maps.Keys(disk.read))
	switch {
	case ctx.Err() != nil:
		return nil, nil, ctx.Err()
	case len(disk.refused) > 0:
		return nil, files, disk.refused.Sorted()
	case err != nil:
		return nil, files, payload.Problem{
			Severity: payload.BadInput, Code: payload.CodeUnreadable, Err: err,
			Origins: []payload.Origin{{File: filepath.ToSlash(disk.dir)}},
			Message: "the Kustomize tree does not build: " + err.Error(),
		}
	}
	return data, files, nil
}

func run(disk *localFiles, load types.LoadRestrictions) (data []byte, err error) {
	building.Lock()
	defer building.Unlock()
	defer func() {
		if cause := recover(); cause != nil { // Kustomize panics on some malformed patches and schemas.
			err = fmt.Errorf("%v", cause)
		}
	}()
	// Parsing the built-in schema takes longer than most builds, so it is kept unless a tree may have changed it.
	defer func() {
		if disk.setsSchema {
			openapi.ResetOpenAPI()
		}
	}()
	options := krusty.MakeDefaultOptions()
	options.LoadRestrictions = load
	options.Reorder = krusty.ReorderOptionUnspecified // the command's order: namespaces and CRDs first
	objects, err := krusty.MakeKustomizer(options).Run(disk, disk.root)
	if err != nil {
		return nil, err
	}
	return objects.AsYaml()
}
