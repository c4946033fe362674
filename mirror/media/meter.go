package media

import (
	"sync"
	"time"

	"github.com/relmirror/relmirror/mirror"
)

const progressInterval = 100 * time.Millisecond

// A meter counts the bytes written to it, and reports now and then and at the end.
type meter struct {
	report func(mirror.Progress)

	mu       sync.Mutex
	totals   mirror.Progress
	reported time.Time
}

func (m *meter) Write(p []byte) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.totals.BytesDone += int64(len(p))
	if m.report != nil && (m.totals.BytesDone == m.totals.Bytes || time.Since(m.reported) >= progressInterval) {
		m.reported = time.Now()
		m.report(m.totals)
	}
	return len(p), nil
}
