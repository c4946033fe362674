package find

import (
	"sync"

	"github.com/relmirror/relmirror/payload/scan/internal/splice"
)

// ReferenceCost is the memory, in bytes, that one place with an image or a problem takes until the run ends.
const ReferenceCost = 1024

// Other costs in bytes: a key's entry among the labels, and a cell of a table.
const labelCost, cellCost = 200, 100

// large is held by the one part in the process that may take more than largeCost bytes, so that the
// limit on memory is not multiplied by the number of parts that are scanned at once.
var large sync.Mutex

const largeCost = 32 << 20

// Release lets another large part be scanned. Call it once the findings have been used.
func (f *Findings) Release() {
	if f.isLarge {
		f.isLarge = false
		large.Unlock()
	}
}

// reserve counts memory that the walker is about to take. It reports false, and stops the walker, if that passes the limit.
func (w *walker) reserve(at splice.Span, cost int64) bool {
	if w.reserved += cost; w.reserved > w.cfg.Limits.ParseMemory {
		w.exceed(at, "parsing this document takes more bytes of memory", w.cfg.Limits.ParseMemory, "--max-parse-memory")
	}
	if w.err == nil && w.reserved > largeCost && !w.out.isLarge {
		large.Lock()
		w.out.isLarge = true
	}
	return w.err == nil
}

// briefly runs read, and stops counting the memory that it reserved, unless something that it found keeps that in use.
func (w *walker) briefly(read func()) {
	kept := func() int {
		return len(w.out.Matches) + len(w.out.Problems) + len(w.out.Secrets) + len(w.document.problems) + len(w.document.json) + len(w.document.visited)
	}
	reserved, before, labels := w.reserved, kept(), len(w.labels)
	if read(); kept() == before {
		w.reserved = reserved + int64(len(w.labels)-labels)*labelCost
	}
}
