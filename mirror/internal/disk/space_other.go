//go:build !linux && !darwin && !windows

package disk

import (
	"errors"
	"syscall"
)

// Free is not known on this system.
func Free(string) (int64, error) { return 0, errors.ErrUnsupported }

// IsFull reports whether err says that the disk is full.
func IsFull(err error) bool { return errors.Is(err, syscall.ENOSPC) }
