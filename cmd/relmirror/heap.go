package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// garbageAllowance is what may gather between two collections, where Go would allow as much as is live.
	garbageAllowance = 32 << 20
	// The bounds keep a small heap small, and the collector's share of the time in check on a huge one.
	leastGCPercent, mostGCPercent = 10, 200
	// softLimit is where the collector gives up some of the allowance, and freed memory goes back to the
	// system at once. It rises with what is in use, so that it never makes the collector run without pause.
	softLimit = 88 << 20
)

// paceGarbage keeps the heap near what is in use, for the rest of the process. GOGC or GOMEMLIMIT
// turns it off.
func paceGarbage() {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	used := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	var adjust func(struct{})
	adjust = func(struct{}) {
		metrics.Read(used)
		live, stacks := int64(used[0].Value.Uint64()), int64(used[1].Value.Uint64())
		debug.SetGCPercent(int(min(max(100*garbageAllowance/max(live, 1), leastGCPercent), mostGCPercent)))
		debug.SetMemoryLimit(max(softLimit, live*3/2+stacks))
		// The cleanup of an object that nothing holds runs after the next collection.
		runtime.AddCleanup(new([64]byte), adjust, struct{}{})
	}
	adjust(struct{}{})
}
