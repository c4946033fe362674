package main

import (
	"fmt"
	"time"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/metrics"
	"github.com/relmirror/relmirror/mirror/release"
)

// writeMetrics records a sync for --metrics-file. A dry run is left out, or it would count as a successful sync.
func (a *app) writeMetrics(s *release.SyncResult, opts release.SyncOptions, end exitStatus) error {
	if a.metricsFile == "" || opts.DryRun {
		return nil
	}
	run := metrics.Run{Name: a.settings.Name, Shard: opts.Shard.Count > 0, Ended: time.Now(), Took: end.took, ExitCode: end.exit}
	if s != nil {
		run.Images = metrics.Outcomes{Copied: int64(s.Copied), Present: int64(s.Present), Failed: int64(s.Failed)}
		run.Bytes = metrics.Outcomes{Copied: s.BytesCopied, Present: s.BytesPresent, Failed: s.BytesFailed}
	}
	if err := metrics.Write(a.metricsFile, run); err != nil {
		return fmt.Errorf("--metrics-file: %w", err)
	}
	return nil
}
