// Package metrics writes a run's figures in Prometheus' text format, for node_exporter's textfile collector.
package metrics

import "time"

// A Run is one sync.
type Run struct {
	// Name is empty if the run has none, or failed before it knew.
	Name string
	// Shard marks a run that copied a share and committed nothing, which is no success of the release.
	Shard         bool
	Ended         time.Time
	Took          time.Duration
	ExitCode      int
	Images, Bytes Outcomes
}

// Outcomes splits a total by what became of it.
type Outcomes struct {
	Copied, Present, Failed int64
}

// Write replaces the figures of a sync in the file, and keeps those of a prune.
func Write(path string, run Run) error {
	f := open(path, syncSeries, run.Name, run.ExitCode == 0 && !run.Shard, run.Ended)
	f.setRun(run.Ended, run.Took, run.ExitCode)
	split := func(metric, help string, o Outcomes) {
		f.setByOutcome(metric, help, map[string]int64{"copied": o.Copied, "present": o.Present, "failed": o.Failed})
	}
	split("last_run_images", "The images of the last sync, by outcome.", run.Images)
	split("last_run_bytes", "The distinct bytes of the last sync, by outcome.", run.Bytes)
	return f.write()
}

// A Prune is one prune that was to delete.
type Prune struct {
	// Name is as in [Run].
	Name     string
	Ended    time.Time
	Took     time.Duration
	ExitCode int
	// Dropped and Retained count releases, and InUse those that stay only because a cluster needs them.
	Dropped, Retained, InUse int
	Bytes                    int64
}

// WritePrune replaces the figures of a prune in the file, and keeps those of a sync.
func WritePrune(path string, run Prune) error {
	f := open(path, pruneSeries, run.Name, run.ExitCode == 0, run.Ended)
	f.setRun(run.Ended, run.Took, run.ExitCode)
	f.setByOutcome("last_run_releases", "The releases of the last prune, by outcome.", map[string]int64{"dropped": int64(run.Dropped), "retained": int64(run.Retained)})
	f.set("last_run_releases_in_use", "The releases that the last prune spared only because a cluster needs them.", float64(run.InUse))
	f.set("last_run_bytes", "The most that garbage collection can free after the last prune.", float64(run.Bytes))
	return f.write()
}
