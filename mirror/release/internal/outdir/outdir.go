// Package outdir replaces relmirror's files in an output folder, and leaves all others alone.
package outdir

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"github.com/relmirror/relmirror/mirror/internal/disk"
	"github.com/relmirror/relmirror/payload"
)

const (
	stateDir   = ".relmirror"
	listFile   = stateDir + "/files.json"
	lockFile   = stateDir + "/lock"
	stagingDir = stateDir + "/staging"
	listFormat = 1
	// writers is how many files are written at once. A file system can then flush them together.
	writers = 16
)

// A Dir is the path of an output folder, which need not exist yet.
type Dir string

// IsOutput reports whether relmirror has written to d.
func (d Dir) IsOutput() bool {
	_, err := os.Stat(d.Join(listFile))
	return err == nil
}

// Join returns the local path of a file in d.
func (d Dir) Join(name string) string { return filepath.Join(string(d), filepath.FromSlash(name)) }

// fileList records what relmirror wrote, and so what it may replace or remove.
type fileList struct {
	FormatVersion int      `json:"formatVersion"`
	Files         []string `json:"files"`
	// RawFiles are the names that are not UTF-8, which a JSON string cannot hold.
	RawFiles [][]byte `json:"rawFiles,omitempty"`
}

// owned returns the sorted names of the files that relmirror wrote.
func (d Dir) owned() ([]string, error) {
	data, err := os.ReadFile(d.Join(listFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var list fileList
	if err == nil {
		err = json.Unmarshal(payload.Text(data), &list)
	}
	if list.FormatVersion > listFormat {
		err = payload.ErrNewerFormat
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", d.Join(listFile), err)
	}
	for _, name := range list.RawFiles {
		list.Files = append(list.Files, string(name))
	}
	slices.Sort(list.Files)
	return list.Files, nil
}

// Foreign returns an entry at the top of an output folder that relmirror did not write, if there is one.
func (d Dir) Foreign() (name string, found bool) {
	// What cannot be read is foreign, or is reported when it is written to.
	owned, _ := d.owned()
	entries, _ := os.ReadDir(string(d))
	ours := map[string]bool{stateDir: true}
	for _, file := range owned {
		top, _, _ := strings.Cut(file, "/")
		ours[top] = true
	}
	for _, e := range entries {
		if !ours[e.Name()] && !strings.HasPrefix(e.Name(), ".") {
			return e.Name(), true
		}
	}
	return "", false
}

// A Staged output is on disk beside the present one, which it has not touched yet.
type Staged struct {
	root     *os.Root
	changed  []string // staged under their index
	previous []string
	names    []string
}

// Stage writes the changed files to a staging folder and syncs them, so that a full or failing disk shows before
// anything is replaced. Earlier files that are named in keep stay, although files lacks them. The caller holds the lock.
func (d Dir) Stage(files []payload.Document, keep ...string) (*Staged, error) {
	s := &Staged{}
	for _, f := range files {
		s.names = append(s.names, f.Path)
	}
	err := d.Check(s.names)
	if err != nil {
		return nil, err
	}
	if s.previous, err = d.owned(); err != nil {
		return nil, err
	}
	for _, name := range keep {
		if slices.Contains(s.previous, name) {
			s.names = append(s.names, name)
		}
	}
	slices.Sort(s.names)
	// Every write goes through the root, so that no name or link leads out of the folder.
	if s.root, err = os.OpenRoot(string(d)); err != nil {
		return nil, err
	}
	if err := s.stage(files); err != nil {
		s.Close()
		return nil, fmt.Errorf("writing to %s: %w", d, err)
	}
	return s, nil
}

func (s *Staged) stage(files []payload.Document) error {
	if err := errors.Join(s.root.RemoveAll(stagingDir), s.root.MkdirAll(stagingDir, 0o755)); err != nil {
		return err
	}
	var writes errgroup.Group
	writes.SetLimit(writers)
	for _, f := range files {
		mode := cmp.Or(f.Mode.Perm(), 0o644)
		if s.unchanged(f, mode) {
			continue
		}
		name := stagedName(len(s.changed))
		writes.Go(func() error { return s.write(name, f.Data, mode) })
		s.changed = append(s.changed, f.Path)
	}
	if err := writes.Wait(); err != nil {
		return err
	}
	return s.syncFolders(stagedName(0))
}

func stagedName(i int) string { return stagingDir + "/" + strconv.Itoa(i) }

func (s *Staged) unchanged(f payload.Document, mode fs.FileMode) bool {
	info, err := s.root.Lstat(f.Path)
	if err != nil || info.Mode() != mode || info.Size() != int64(len(f.Data)) {
		return false
	}
	present, err := s.root.ReadFile(f.Path)
	return err == nil && bytes.Equal(present, f.Data)
}

func (s *Staged) write(name string, data []byte, mode fs.FileMode) error {
	err := disk.Write(s.root, name, data, mode)
	// The umask must not change a source's mode. File systems without modes refuse, which is harmless.
	_ = s.root.Chmod(name, mode)
	return err
}

// syncFolders makes it durable that the named files were added or removed, by syncing each folder above them.
func (s *Staged) syncFolders(names ...string) error {
	synced := map[string]bool{}
	for _, name := range names {
		for dir := path.Dir(name); !synced[dir]; dir = path.Dir(dir) {
			synced[dir] = true
			if _, err := s.root.Stat(dir); err != nil {
				continue // It was removed with its last file.
			}
			// A folder may be writable and not readable.
			if err := disk.SyncDir(s.root, dir); err != nil && !errors.Is(err, fs.ErrPermission) {
				return err
			}
		}
	}
	return nil
}

// Commit puts the staged files in place and removes relmirror's files that are no longer part of the output.
// When it returns, the output survives a power cut.
func (s *Staged) Commit() error {
	// Until the end the list names the old files and the new, so that a run after a crash may replace any of them.
	both := slices.Concat(s.previous, s.names)
	slices.Sort(both)
	if err := s.writeList(slices.Compact(both)); err != nil {
		return err
	}
	var removed []string
	for _, name := range s.previous {
		if _, stays := slices.BinarySearch(s.names, name); !stays {
			if err := s.remove(name); err != nil {
				return err
			}
			removed = append(removed, name)
		}
	}
	for i, name := range s.changed {
		if err := s.root.MkdirAll(path.Dir(name), 0o755); err != nil {
			return err
		}
		if err := s.root.Rename(stagedName(i), name); err != nil {
			return err
		}
	}
	if err := s.syncFolders(slices.Concat(removed, s.changed)...); err != nil {
		return err
	}
	return s.writeList(s.names)
}

// remove deletes a file, and the folders that this leaves empty.
func (s *Staged) remove(name string) error {
	if info, err := s.root.Lstat(name); err == nil && info.IsDir() {
		return nil // The user has put a folder in the file's place.
	}
	if err := s.root.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	s.removeEmpty(path.Dir(name))
	return nil
}

// removeEmpty removes dir and the folders above it, as far as they are empty.
func (s *Staged) removeEmpty(dir string) {
	for ; dir != "."; dir = path.Dir(dir) {
		if info, err := s.root.Lstat(dir); err != nil || !info.IsDir() || s.root.Remove(dir) != nil {
			return
		}
	}
}

func (s *Staged) writeList(names []string) error {
	list := fileList{FormatVersion: listFormat}
	for _, name := range names {
		if utf8.ValidString(name) {
			list.Files = append(list.Files, name)
		} else {
			list.RawFiles = append(list.RawFiles, []byte(name))
		}
	}
	data, err := json.MarshalIndent(list, "", "  ")
	if err != nil {
		return err
	}
	return disk.Replace(s.root, stagingDir, listFile, append(data, '\n'), 0o644)
}

// Close discards whatever is still staged.
func (s *Staged) Close() {
	_ = s.root.RemoveAll(stagingDir) // The next run clears it too.
	s.root.Close()
}
