// Package disk has the file handling that media and the output folder share: reads that a hostile directory
// cannot redirect or block, writes that survive a crash, free space, and a lock that keeps two writers apart.
package disk

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"runtime"
	"syscall"
)

// Errors about a file that exists.
var (
	ErrIrregular = errors.New("is not a regular file")
	ErrTooLarge  = errors.New("is larger than its format allows")
)

// Size returns the size of a regular file.
func Size(root *os.Root, name string) (int64, error) {
	info, err := root.Stat(name)
	if err != nil {
		return 0, err
	}
	if !info.Mode().IsRegular() {
		return 0, &fs.PathError{Op: "open", Path: name, Err: ErrIrregular}
	}
	return info.Size(), nil
}

// Open opens a regular file. It looks first, because opening a pipe blocks and opening a device acts on it.
func Open(root *os.Root, name string, flag int) (*os.File, error) {
	if _, err := Size(root, name); err != nil && (flag&os.O_CREATE == 0 || !errors.Is(err, fs.ErrNotExist)) {
		return nil, err
	}
	return root.OpenFile(name, flag, 0o644)
}

// Read returns a regular file of at most limit bytes.
func Read(root *os.Root, name string, limit int64) ([]byte, error) {
	f, err := Open(root, name, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if int64(len(data)) > limit {
		return nil, &fs.PathError{Op: "read", Path: name, Err: ErrTooLarge}
	}
	return data, err
}

// Exists reports whether anything has that name, even a broken link.
func Exists(root *os.Root, name string) bool {
	_, err := root.Lstat(name)
	return err == nil
}

// Sync flushes a file or a folder. It is a variable so that tests can watch it, and make it fail.
var Sync = (*os.File).Sync

// Write creates a file in place of any other, and syncs it. A crash may leave a
// part of it, so rename it into place afterwards, as [Replace] does.
func Write(root *os.Root, name string, data []byte, mode fs.FileMode) error {
	if err := root.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	f, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, Sync(f), f.Close())
}

// Replace writes a file atomically, by way of a temporary file in the folder scratch. When it returns, the
// content survives a power cut.
func Replace(root *os.Root, scratch, name string, data []byte, mode fs.FileMode) error {
	temporary := path.Join(scratch, path.Base(name)+".new")
	if err := Write(root, temporary, data, mode); err != nil {
		return err
	}
	if err := root.Rename(temporary, name); err != nil {
		return err
	}
	return SyncDir(root, path.Dir(name))
}

// SyncDir makes a folder's entries durable, where the system can.
func SyncDir(root *os.Root, name string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	dir, err := root.Open(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	// Some network and FUSE file systems sync files only.
	if err := Sync(dir); err != nil && !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return fmt.Errorf("syncing %s: %w", name, err)
	}
	return nil
}
