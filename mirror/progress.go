package mirror

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/relmirror/relmirror/payload"
)

const progressInterval = 100 * time.Millisecond

// Progress holds the totals so far.
type Progress struct {
	Images, ImagesResolved, ImagesDone int
	// Charts is how many of the Images are Helm charts.
	Charts int
	// Bytes grows as images resolve, and shrinks when a blob turns out to need no transfer.
	Bytes, BytesDone int64
}

// A meter counts progress without locks, and reports it on a clock.
type meter struct {
	resolved, done   atomic.Int64
	bytes, bytesDone atomic.Int64
}

// report calls fn until stop is called, and once more then.
func (m *meter) report(images []payload.Image, fn func(Progress)) (stop func()) {
	if fn == nil {
		return func() {}
	}
	charts := payload.CountCharts(images)
	send := func() {
		p := Progress{Images: len(images), Charts: charts, ImagesDone: int(m.done.Load()), ImagesResolved: int(m.resolved.Load())}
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

// A blobProgress is one blob's part in the totals of a [meter].
type blobProgress struct {
	// expected is set while the blob's size is in the total, and counted is how many of its bytes are done.
	expected atomic.Bool
	counted  atomic.Int64
}

// expect adds a blob that is about to be transferred to the total.
func (p *blobProgress) expect(m *meter, size int64) {
	if !p.expected.Swap(true) {
		m.bytes.Add(size - p.counted.Load())
	}
}

// reached counts the bytes up to offset. Bytes that are read again count once.
func (p *blobProgress) reached(m *meter, offset int64) {
	if gain := offset - p.counted.Load(); gain > 0 && p.expected.Load() {
		p.counted.Add(gain)
		m.bytesDone.Add(gain)
	}
}

// end takes the bytes that were not transferred off the total.
func (p *blobProgress) end(m *meter, size int64) {
	if p.expected.Swap(false) {
		m.bytes.Add(p.counted.Load() - size)
	}
}
