package outdir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
)

// Check reports whatever would stop names from being written, and writes nothing. Tags move between
// staging and committing, so an error that only the commit found would leave new tags with the old output.
func (d Dir) Check(names []string) error {
	if err := d.checkRoot(); err != nil {
		return err
	}
	owned, err := d.owned()
	if err != nil {
		return err
	}
	c := checker{dir: d, owned: owned, passed: map[string]bool{".": true}}
	for _, name := range slices.Concat([]string{listFile}, owned, names) {
		if err := c.folder(path.Dir(name)); err != nil {
			return err
		}
	}
	for _, name := range names {
		if err := c.file(name); err != nil {
			return err
		}
	}
	return nil
}

// checkRoot looks at d or, if that is yet to be made, at the nearest folder above it.
func (d Dir) checkRoot() error {
	dir := filepath.Clean(string(d))
	info, err := os.Stat(dir)
	for err != nil && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
		info, err = os.Stat(dir)
	}
	if err != nil {
		return err
	}
	return checkFolder(dir, info)
}

func checkFolder(dir string, info fs.FileInfo) error {
	switch {
	case info.Mode()&fs.ModeSymlink != 0:
		return fmt.Errorf("%s is a link, where the output needs a directory", dir)
	case !info.IsDir():
		return fmt.Errorf("%s is not a directory", dir)
	}
	if err := writable(dir); err != nil {
		return fmt.Errorf("the directory %s cannot be written to: %w", dir, err)
	}
	return nil
}

type checker struct {
	dir   Dir
	owned []string
	// passed are the folders that have been checked.
	passed map[string]bool
}

func (c checker) owns(name string) bool {
	_, found := slices.BinarySearch(c.owned, name)
	// A list without RawFiles has U+FFFD for each byte that is not UTF-8.
	_, foundLossy := slices.BinarySearch(c.owned, string([]rune(name)))
	return found || foundLossy
}

// folder checks that files can be put in name. One of relmirror's files may stand there: it will be removed first.
func (c checker) folder(name string) error {
	if c.passed[name] {
		return nil
	}
	c.passed[name] = true
	if err := c.folder(path.Dir(name)); err != nil {
		return err
	}
	if info, err := os.Lstat(c.dir.Join(name)); err == nil && (info.IsDir() || !c.owns(name)) {
		return checkFolder(c.dir.Join(name), info)
	}
	return nil
}

// file checks that all at or under name is relmirror's to replace.
func (c checker) file(name string) error {
	local := c.dir.Join(name)
	info, absent := os.Lstat(local)
	if absent != nil || (!info.IsDir() && c.owns(name)) {
		return nil //nolint:nilerr // Nothing is in the way, and folder has checked what lies above.
	}
	var children []fs.DirEntry
	var err error
	if info.IsDir() {
		children, err = os.ReadDir(local)
	}
	if len(children) == 0 {
		return errors.Join(fmt.Errorf("%s was not written by relmirror, and would be overwritten", local), err)
	}
	for _, child := range children {
		if err := c.file(path.Join(name, child.Name())); err != nil {
			return err
		}
	}
	return nil
}
