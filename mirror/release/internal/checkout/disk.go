package checkout

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/relmirror/relmirror/mirror/release/internal/files"
	"github.com/relmirror/relmirror/mirror/release/internal/secrets"
	"github.com/relmirror/relmirror/mirror/release/internal/yamledit"
	"github.com/relmirror/relmirror/payload"
)

// A Disk says how this machine's files are read.
type Disk struct {
	Reader *files.Reader
	// Limits bound what a YAML file may cost once it is parsed.
	Limits payload.Limits
	// Credentials are refused.
	Credentials secrets.Credentials
	// Hides reports whether an entry of a folder is no part of a release.
	Hides func(local string, info fs.FileInfo) bool
	// Repos are the checkouts that the user named.
	Repos []Repo
}

// Name returns the name of a local path, with its links followed.
func Name(local string) string { return path.Join("/", filepath.ToSlash(files.RealPath(local))) }

// localPath undoes [Name]. On Windows, a name starts with a slash before its drive.
func localPath(name string) string {
	if local := filepath.FromSlash(name[1:]); filepath.IsAbs(local) {
		return local
	}
	return filepath.FromSlash(name)
}

// A recorder reads the disk, and remembers what it served.
type recorder struct {
	Disk

	mu      sync.Mutex
	files   map[string]payload.Document
	folders map[string]bool
	links   map[string]string
	// extents has, for each folder from which paths were followed, the lowest folder that holds all that they led to.
	extents map[string]string
}

// A view is the disk as it is read from one folder.
type view struct {
	*recorder
	from string
}

// record runs note, which adds name to what was served.
func (v view) record(name string, note func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.extents[v.from] = Common(cmp.Or(v.extents[v.from], v.from), name)
	note()
}

func (v view) stat(name string) (string, bool, error) {
	info, err := os.Stat(localPath(name))
	if err != nil {
		return "", false, files.Cause(err)
	}
	resolved := Name(localPath(name))
	if resolved != name {
		v.record(Common(name, resolved), func() { v.links[name] = resolved })
	}
	if info.IsDir() {
		v.record(resolved, func() { v.folders[resolved] = true })
	}
	return resolved, info.IsDir(), nil
}

func (v view) read(name string) (payload.Document, error) {
	v.mu.Lock()
	doc, known := v.files[name]
	v.mu.Unlock()
	if known {
		return doc, nil
	}
	local := localPath(name)
	info, err := os.Stat(local)
	switch {
	case err != nil:
		return doc, files.Cause(err)
	case v.Credentials.Include(info):
		return doc, secrets.Refuse(name, "the Kustomize build or the chart that reads it")
	case strings.Contains(name, "/.git/"):
		return doc, errors.New("it belongs to version control")
	}
	if doc.Data, err = v.Reader.Read(local); err == nil && slices.Contains([]string{".yaml", ".yml"}, path.Ext(name)) {
		err = yamledit.CheckSize(local, doc.Data, v.Limits.OrDefault().ParseMemory)
	}
	if err == nil {
		doc.Mode = info.Mode().Perm()
		v.record(name, func() { v.files[name] = doc })
	}
	return doc, err
}

func (v view) list(name string) (names []string, err error) {
	entries, err := os.ReadDir(localPath(name))
	for _, entry := range entries {
		local := filepath.Join(localPath(name), entry.Name())
		if info, err := os.Stat(local); err == nil && !v.Credentials.Include(info) && !v.Hides(local, info) {
			names = append(names, entry.Name())
		}
	}
	return names, files.Cause(err)
}
