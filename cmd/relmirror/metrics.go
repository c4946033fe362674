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
	return metricsError(metrics.Write(a.metricsFile, run))
}

// writePruneMetrics records a prune for --metrics-file. A mere plan is left out, as a dry run is.
func (a *app) writePruneMetrics(p *release.PruneResult, opts release.PruneOptions, end exitStatus) error {
	if a.metricsFile == "" || !opts.Delete {
		return nil
	}
	run := metrics.Prune{Name: a.settings.Name, Ended: time.Now(), Took: end.took, ExitCode: end.exit}
	if p != nil {
		run.Dropped, run.Retained, run.InUse, run.Bytes = len(p.Dropped), len(p.Retained), len(p.InUse), p.Bytes
	}
	return metricsError(metrics.WritePrune(a.metricsFile, run))
}

func metricsError(err error) error {
	if err != nil {
		return fmt.Errorf("--metrics-file: %w", err)
	}
	return nil
}
