// Package checkout gives followers the files of repositories, and records what they read. The same files then come
// from a stored release, and from the rewritten tree. Start with [OnDisk] or [FromTree].
//
// A file's name is absolute and has slashes. It is its real path on this machine, or "/" and its path in a [Tree].
package checkout

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
)

// A store holds files and folders by name.
type store interface {
	// stat follows links, and returns the name that they lead to.
	stat(name string) (resolved string, isDir bool, err error)
	read(resolved string) (payload.Document, error)
	// list returns the sorted names of a folder's entries.
	list(resolved string) ([]string, error)
}

// A Folder is a repository, or the content of an artifact. Its methods take paths from its root, with slashes,
// and nothing outside it can be read. It is safe for concurrent use.
type Folder struct {
	store store
	root  string
	// names, for an artifact, has the names of those files that are copies of a repository's.
	names map[string]string
}

// Artifact returns a folder that holds files. names may give, by path, the file of a repository that each is a copy of.
func Artifact(files []payload.Document, names map[string]string) Folder {
	folder := Folder{store: newMemory(files, nil, nil), root: "/", names: map[string]string{}}
	for file, name := range names {
		folder.names["/"+file] = name
	}
	return folder
}

var errOutside = errors.New("it is outside the repository")

// stat returns the name of what is at file.
func (f Folder) stat(file string) (string, bool, error) {
	name := path.Join(f.root, file)
	if !Contains(f.root, name) {
		return "", false, fmt.Errorf("%s: %w", file, errOutside)
	}
	name, isDir, err := f.store.stat(name)
	if err == nil && !Contains(f.root, name) {
		err = errOutside
	}
	if err != nil {
		return "", false, fmt.Errorf("%s: %w", file, err)
	}
	return name, isDir, nil
}

// Resolve returns the path that the links in file lead to.
func (f Folder) Resolve(file string) (resolved string, isDir bool, err error) {
	name, isDir, err := f.stat(file)
	return relative(f.root, name), isDir, err
}

// Has reports whether there is a file or a folder at a path.
func (f Folder) Has(file string) bool {
	_, _, err := f.stat(file)
	return err == nil
}

// IsDir reports whether there is a folder at dir.
func (f Folder) IsDir(dir string) bool {
	_, isDir, err := f.stat(dir)
	return err == nil && isDir
}

// Read returns a file, with Path as it was asked for. The error for a file that is not there wraps [fs.ErrNotExist].
func (f Folder) Read(file string) (payload.Document, error) {
	name, isDir, err := f.stat(file)
	if err != nil {
		return payload.Document{}, err
	}
	if isDir {
		return payload.Document{}, fmt.Errorf("%s: it is a folder", file)
	}
	doc, err := f.store.read(name)
	if doc.Path = file; err != nil {
		return doc, fmt.Errorf("%s: %w", file, err)
	}
	return doc, nil
}

// Name returns the name of a file or folder for origins and edits. It is empty for one that no repository has.
func (f Folder) Name(file string) string {
	if f.names != nil {
		return f.names[path.Join("/", file)]
	}
	if name, _, err := f.stat(file); err == nil {
		return name
	}
	return path.Join(f.root, file)
}

// Walk calls visit for everything below dir, in the order of the paths. visit may return [fs.SkipDir] for a folder.
// A stored release has only the files that were read, so nothing may depend on a file that is merely listed.
func (f Folder) Walk(dir string, visit func(file string, isDir bool) error) error {
	return f.walk(dir, nil, visit)
}

func (f Folder) walk(dir string, parents []string, visit func(string, bool) error) error {
	name, _, err := f.stat(dir)
	if err != nil || slices.Contains(parents, name) {
		return err
	}
	entries, err := f.store.list(name)
	if err != nil {
		return fmt.Errorf("%s: %w", dir, err)
	}
	for _, entry := range entries {
		file := path.Join(dir, entry)
		isDir := f.IsDir(file)
		if err = visit(file, isDir); err == nil && isDir {
			err = f.walk(file, append(parents, name), visit)
		}
		if err != nil && !errors.Is(err, fs.SkipDir) {
			return err
		}
	}
	return nil
}

// ReadAll returns the files below dir, with paths from dir.
func (f Folder) ReadAll(dir string) (files []payload.Document, err error) {
	dir = path.Clean(dir)
	err = f.Walk(dir, func(file string, isDir bool) error {
		if isDir {
			return nil
		}
		doc, err := f.Read(file)
		doc.Path = relative(dir, file)
		files = append(files, doc)
		return err
	})
	return files, err
}

// Contains reports whether name is dir or lies below it.
func Contains(dir, name string) bool {
	return name == dir || strings.HasPrefix(name, strings.TrimSuffix(dir, "/")+"/")
}

// Locate returns where a path leads that is written in a file of the folder dir.
func Locate(dir, file string) string {
	if path.IsAbs(file) {
		return file
	}
	return path.Join(dir, file)
}

// relative returns the path of name from dir, which contains it.
func relative(dir, name string) string {
	if name == dir {
		return "."
	}
	return strings.TrimPrefix(name, strings.TrimSuffix(dir, "/")+"/")
}

// Common returns the lowest folder that contains both names.
func Common(a, b string) string {
	for !Contains(a, b) && a != path.Dir(a) {
		a = path.Dir(a)
	}
	return a
}
