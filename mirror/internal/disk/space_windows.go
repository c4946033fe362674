package disk

import (
	"errors"

	"golang.org/x/sys/windows"
)

// Free returns how many bytes this user can still write to the file system that holds dir.
func Free(dir string) (int64, error) {
	name, err := windows.UTF16PtrFromString(dir + `\`) // A network share needs the final backslash.
	if err != nil {
		return 0, err
	}
	var available uint64
	err = windows.GetDiskFreeSpaceEx(name, &available, nil, nil)
	return int64(available), err
}

// IsFull reports whether err says that the disk or the user's quota is full.
func IsFull(err error) bool {
	return errors.Is(err, windows.ERROR_DISK_FULL) || errors.Is(err, windows.ERROR_HANDLE_DISK_FULL)
}
