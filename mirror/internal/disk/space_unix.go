//go:build linux || darwin

package disk

import (
	"errors"

	"golang.org/x/sys/unix"
)

// Free returns how many bytes this user can still write to the file system that holds dir.
func Free(dir string) (int64, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return 0, err
	}
	if stat.Blocks == 0 { // FUSE file systems that keep no count
		return 0, errors.ErrUnsupported
	}
	return int64(stat.Bavail * uint64(stat.Bsize)), nil
}

// IsFull reports whether err says that the disk or the user's quota is full.
func IsFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }
