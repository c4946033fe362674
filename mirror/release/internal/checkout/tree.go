package checkout

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
)

// The folders of the output that hold the user's own files, and those of other repositories.
const (
	TreeDir  = "tree"
	ReposDir = "repos"
)

// A Tree is all that a run read of its repositories, under the paths that it has in the output.
type Tree struct {
	// Tops are the folders, or single files, that are to be copied over checkouts.
	Tops    []string           `json:"tops"`
	Files   []payload.Document `json:"-"`
	Folders []string           `json:"folders,omitempty"`
	Links   map[string]string  `json:"links,omitempty"`
	Found   []Found            `json:"repositories,omitempty"`
	// Sources are the files that the user named, or that lie in a folder which the user named.
	Sources []Source `json:"sources"`
}

// A Source is a file of the sources.
type Source struct {
	// Path is its path in manifests/.
	Path string `json:"path"`
	// File is the file itself, and Root the file or folder that the user named.
	File string `json:"file"`
	Root string `json:"root"`
}

// Named is a path that the user gave as a source.
type Named struct {
	// Local is as the user wrote it, and Path its place in manifests/.
	Local, Path string
}

// AddNamed notes that the user gave the file or folder name as a source.
func (c *Checkouts) AddNamed(name string, n Named) { c.named.Set(name, n) }

// RootPath is where `cp -r LOCAL DIR/` would put a path in DIR.
func RootPath(local string) string {
	if base := filepath.Base(local); base != ".." && base != string(filepath.Separator) {
		return base
	}
	return "."
}

// A Layout says where files go in the output.
type Layout struct{ tops []top }

// A top is a folder or file that goes into the output whole.
type top struct {
	name, path string
	// local is how the user would write it. It is empty in a stored release.
	local string
}

// Path returns a file's path in the output, or "" if it has none.
func (l Layout) Path(name string) string {
	if t, found := l.topOf(name); found {
		return path.Join(t.path, relative(t.name, name))
	}
	return ""
}

// Local returns a file's path as the user would write it, or "" if that is not known.
func (l Layout) Local(name string) string {
	if t, _ := l.topOf(name); t.local != "" {
		return filepath.Join(t.local, relative(t.name, name))
	}
	return ""
}

func (l Layout) topOf(name string) (top, bool) {
	if i := slices.IndexFunc(l.tops, func(t top) bool { return Contains(t.name, name) }); i >= 0 {
		return l.tops[i], true
	}
	return top{}, false
}

// Layout places what was read so far. roots are the names of the paths that the user gave.
//
// A path goes where manifests/ has it. If relative paths lead out of it, the lowest folder that holds all their
// files takes its place.
func (c *Checkouts) Layout(roots []string) (l Layout) {
	if c.disk == nil {
		return Layout{[]top{{name: "/"}}}
	}
	names := slices.Concat(roots, slices.Collect(maps.Values(c.disk.extents)))
	slices.Sort(names)
	for _, name := range names {
		if _, isBelow := l.topOf(name); !isBelow {
			l.tops = append(l.tops, c.top(name, roots))
		}
	}
	return l
}

func (c *Checkouts) top(name string, roots []string) top {
	for _, root := range roots {
		switch named, _ := c.named.Get(root); {
		case root == name:
			return top{name, path.Join(TreeDir, named.Path), named.Local}
		case Contains(name, root) && !slices.Contains(roots, name):
			local := filepath.Join(named.Local, strings.Repeat("../", strings.Count(relative(name, root), "/")+1))
			return top{name, path.Join(TreeDir, RootPath(local)), local}
		}
	}
	for _, repo := range c.disk.Repos {
		if url, ref, _ := strings.Cut(repo.URL, "#"); Name(repo.Dir) == name {
			folder := strings.TrimSuffix(Canonical(url)+"@"+ref, "@")
			return top{name, path.Join(ReposDir, path.Join("/", folder)), repo.Dir}
		}
	}
	return top{name, path.Join(TreeDir, path.Base(name)), localPath(name)}
}

// Tree returns the sources and all else that was read. The File and Root of sources are names, and content has their files.
func (c *Checkouts) Tree(l Layout, sources []Source, content []payload.Document) (*Tree, error) {
	if c.disk == nil {
		return c.stored, nil
	}
	t := &Tree{Links: map[string]string{}}
	owners := map[string]string{}
	var clash error
	add := func(name, at string, doc payload.Document) {
		if owner, taken := owners[at]; !taken {
			owners[at], doc.Path = name, at
			t.Files = append(t.Files, doc)
		} else if owner != name {
			clash = fmt.Errorf("%s and %s would both be %s in the output", localPath(owner), localPath(name), at)
		}
	}
	for i, s := range sources {
		at := l.Path(s.File)
		if root, _ := c.named.Get(s.Root); at == "" { // A link leads to it, from below its root.
			at = path.Join(l.Path(s.Root), relative(root.Path, s.Path))
		}
		add(s.File, at, content[i])
		t.Sources = append(t.Sources, Source{Path: s.Path, File: at, Root: l.Path(s.Root)})
	}
	for name, doc := range c.disk.files {
		add(name, l.Path(name), doc)
	}
	for name := range c.disk.folders {
		t.Folders = append(t.Folders, l.Path(name))
	}
	for link, target := range c.disk.links {
		t.Links[l.Path(link)] = l.Path(target)
	}
	for _, f := range c.answers {
		f.From, f.Root = l.Path(f.From), l.Path(f.Root)
		t.Found = append(t.Found, f)
	}
	for _, top := range l.tops {
		t.Tops = append(t.Tops, top.path)
	}
	t.sort()
	return t, clash
}

// sort makes equal trees encode to equal bytes.
func (t *Tree) sort() {
	slices.Sort(t.Tops)
	slices.Sort(t.Folders)
	slices.SortFunc(t.Files, func(a, b payload.Document) int { return cmp.Compare(a.Path, b.Path) })
	slices.SortFunc(t.Found, func(a, b Found) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
}
