package outdir

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/gofrs/flock"
)

// Lock creates the folder if need be, and makes this run its only writer until release is called.
// If another run holds it, Lock calls waiting once and waits. The system releases the lock of a killed run.
func (d Dir) Lock(ctx context.Context, waiting func()) (release func(), err error) {
	if err := os.MkdirAll(d.Join(stateDir), 0o755); err != nil {
		return nil, err
	}
	lock := flock.New(d.Join(lockFile), flock.SetPermissions(0o644))
	held, err := lock.TryLock()
	if err == nil && !held {
		waiting()
		_, err = lock.TryLockContext(ctx, 100*time.Millisecond)
	}
	if err != nil {
		return nil, fmt.Errorf("locking %s: %w", d, err)
	}
	return func() { lock.Close() }, nil
}
