package build

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"

	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/relmirror/relmirror/mirror/release/internal/checkout"
	"github.com/relmirror/relmirror/payload"
)

// files is the file system that Kustomize sees. Its paths are absolute, and the build's own folder is its root.
type files struct {
	// FileSystem is empty. It serves the methods that a build does not call.
	filesys.FileSystem
	mounts []mount
	// made are the files that take the place of a repository's, or that no repository has.
	made map[string][]byte
	// read are the files that came from a mount.
	read map[string][]byte
	// refused is why a file may not be read, such as a limit.
	refused error
}

// A mount is a folder, and the path at which Kustomize finds it.
type mount struct {
	checkout.Folder
	at string
}

func newFiles(root checkout.Folder) *files {
	return &files{FileSystem: filesys.MakeFsInMemory(), mounts: []mount{{root, "/"}}, made: map[string][]byte{}, read: map[string][]byte{}}
}

// mount adds another repository, and returns its path.
func (f *files) mount(folder checkout.Folder) string {
	at := fmt.Sprintf("/.repository-%d", len(f.mounts))
	f.mounts = append(f.mounts, mount{folder, at})
	return at
}

// locate returns the mount that has a file, and the file's path in it.
func (f *files) locate(file string) (mount, string) {
	file = path.Join("/", filepath.ToSlash(file))
	for _, m := range f.mounts[1:] {
		if checkout.Contains(m.at, file) {
			return m, path.Clean("." + file[len(m.at):])
		}
	}
	return f.mounts[0], path.Clean("." + file)
}

// name returns a file's name in package checkout, or "" if no repository has it.
func (f *files) name(file string) string {
	m, inside := f.locate(file)
	return m.Name(inside)
}

// names returns those of the files that were read.
func (f *files) names() (names []string) {
	for _, file := range slices.Sorted(maps.Keys(f.read)) {
		if name := f.name(file); name != "" {
			names = append(names, name)
		}
	}
	return names
}

func (f *files) resolve(file string) (resolved string, isDir bool, err error) {
	if file = path.Join("/", filepath.ToSlash(file)); f.made[file] != nil {
		return file, false, nil
	}
	m, inside := f.locate(file)
	resolved, isDir, err = m.Resolve(inside)
	return path.Join(m.at, resolved), isDir, err
}

func (f *files) CleanedAbs(file string) (filesys.ConfirmedDir, string, error) {
	resolved, isDir, err := f.resolve(file)
	if err != nil || isDir {
		return filesys.ConfirmedDir(filepath.FromSlash(resolved)), "", err
	}
	return filesys.ConfirmedDir(filepath.FromSlash(path.Dir(resolved))), path.Base(resolved), nil
}

func (f *files) Exists(file string) bool {
	_, _, err := f.resolve(file)
	return err == nil
}

func (f *files) IsDir(file string) bool {
	_, isDir, err := f.resolve(file)
	return err == nil && isDir
}

func (f *files) ReadFile(file string) ([]byte, error) {
	if file = path.Join("/", filepath.ToSlash(file)); f.made[file] != nil {
		return f.made[file], nil
	}
	m, inside := f.locate(file)
	doc, err := m.Read(inside)
	if problem, isProblem := errors.AsType[payload.Problem](err); isProblem {
		f.refused = problem
	} else if err == nil {
		f.read[file] = doc.Data
	}
	return doc.Data, err
}
