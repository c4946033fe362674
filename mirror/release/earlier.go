package release

import (
	"context"

	"github.com/relmirror/relmirror/mirror/release/internal/files"
	"github.com/relmirror/relmirror/payload"
)

// earlierLocks returns the locks of the output folder and of the name's retained releases.
func (d destination) earlierLocks(ctx context.Context, s *session) []*payload.Lock {
	pub, _ := d.publisher() // preflight reports the error.
	return append(s.lockIn(ctx, string(d.out.Dir)), pub.Locks()...)
}

// lockIn returns the lock of the output or the media in dir, or none if it has none that can be read.
func (s *session) lockIn(ctx context.Context, dir string) []*payload.Lock {
	if !files.Exists(dir) {
		return nil // The name would be taken for that of a record.
	}
	locks, _ := s.openLocks(ctx, Lock(dir))
	return locks
}
