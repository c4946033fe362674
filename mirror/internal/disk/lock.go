package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// ErrLocked says that another process holds the lock.
var ErrLocked = errors.New("locked")

// Lock takes the system's lock on a file, so that the death of the process frees it.
// The function that it returns frees the lock and removes the file.
func Lock(root *os.Root, name string) (unlock func(), err error) {
	if info, err := root.Lstat(name); err == nil && !info.Mode().IsRegular() {
		return nil, &fs.PathError{Op: "lock", Path: name, Err: ErrIrregular}
	}
	lock := flock.New(filepath.Join(root.Name(), name), flock.SetFlag(os.O_CREATE|os.O_RDWR), flock.SetPermissions(0o644))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, err
	}
	// A lock on a file that its last holder has just removed excludes nobody.
	if !locked || !stillNamed(root, name, lock) {
		_ = lock.Close()
		return nil, ErrLocked
	}
	return func() {
		err := root.Remove(name)
		_ = lock.Close()
		if err != nil { // Windows removes no file that is open.
			_ = root.Remove(name)
		}
	}, nil
}

func stillNamed(root *os.Root, name string, lock *flock.Flock) bool {
	held, err := lock.Stat()
	if err != nil {
		return false
	}
	named, err := root.Stat(name)
	return err == nil && os.SameFile(held, named)
}
