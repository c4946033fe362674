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
)

// paceGarbage keeps the heap near what is in use, for the rest of the process. GOGC overrides it.
func paceGarbage() {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	var adjust func(struct{})
	adjust = func(struct{}) {
		metrics.Read(live)
		percent := 100 * garbageAllowance / max(live[0].Value.Uint64(), 1)
		debug.SetGCPercent(int(min(max(percent, leastGCPercent), mostGCPercent)))
		// The cleanup of an object that nothing holds runs after the next collection.
		runtime.AddCleanup(new([64]byte), adjust, struct{}{})
	}
	adjust(struct{}{})
}
