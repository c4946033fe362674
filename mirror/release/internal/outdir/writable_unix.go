//go:build unix

package outdir

import "golang.org/x/sys/unix"

// writable asks the system, which also knows of read-only mounts and access lists.
func writable(dir string) error { return unix.Access(dir, unix.W_OK|unix.X_OK) }
