package mirror

import (
	"sync"
	"sync/atomic"
	"time"
)

const progressInterval = 100 * time.Millisecond

// Progress holds the totals so far.
type Progress struct {
	Images, ImagesResolved, ImagesDone int
	// Bytes grows as images resolve, and shrinks when a blob turns out to need no transfer.
	Bytes, BytesDone int64
}

// A meter counts progress without locks, and reports it on a clock.
type meter struct {
	resolved, done   atomic.Int64
	bytes, bytesDone atomic.Int64
}

// report calls fn until stop is called, and once more then.
func (m *meter) report(images int, fn func(Progress)) (stop func()) {
	if fn == nil {
		return func() {}
	}
	send := func() {
		p := Progress{Images: images, ImagesDone: int(m.done.Load()), ImagesResolved: int(m.resolved.Load())}
		p.BytesDone = m.bytesDone.Load()
		p.Bytes = max(m.bytes.Load(), p.BytesDone)
		fn(p)
	}
	quit := make(chan struct{})
	var reporter sync.WaitGroup
	reporter.Go(func() {
		ticker := time.NewTicker(progressInterval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				send()
			case <-quit:
				send()
				return
			}
		}
	})
	return func() {
		close(quit)
		reporter.Wait()
	}
}
