package checkout

import (
	"io/fs"
	"maps"
	"path"
	"slices"

	"github.com/relmirror/relmirror/payload"
)

// A memory is a store that does not change.
type memory struct {
	files   map[string]payload.Document
	folders map[string]map[string]bool
	// links has each name that was asked for and led to another.
	links map[string]string
}

// newMemory takes relative paths.
func newMemory(files []payload.Document, folders []string, links map[string]string) *memory {
	m := &memory{files: map[string]payload.Document{}, folders: map[string]map[string]bool{"/": {}}, links: map[string]string{}}
	for _, f := range files {
		m.files[m.add(f.Path)] = f
	}
	for _, dir := range folders {
		m.folder(m.add(dir))
	}
	for link, target := range links {
		m.links[m.add(link)] = path.Join("/", target)
	}
	return m
}

// add lists a path in its folder, and returns its name.
func (m *memory) add(file string) string {
	name := path.Join("/", file)
	if name != "/" {
		m.folder(path.Dir(name))[path.Base(name)] = true
	}
	return name
}

func (m *memory) folder(name string) map[string]bool {
	if m.folders[name] == nil {
		m.folders[m.add(name)] = map[string]bool{}
	}
	return m.folders[name]
}

func (m *memory) stat(name string) (string, bool, error) {
	if target, isLink := m.links[name]; isLink {
		name = target
	}
	if _, isFile := m.files[name]; !isFile && m.folders[name] == nil {
		return "", false, fs.ErrNotExist
	}
	return name, m.folders[name] != nil, nil
}

func (m *memory) read(name string) (payload.Document, error) { return m.files[name], nil }

func (m *memory) list(name string) ([]string, error) {
	return slices.Sorted(maps.Keys(m.folders[name])), nil
}
