// Package metrics writes a run's figures in Prometheus' text format, for node_exporter's textfile collector.
package metrics

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/relmirror/relmirror/payload"
)

const lastSuccess = "relmirror_last_success_timestamp_seconds"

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

// Write replaces the file at once, so that a collector never reads half of it. After a failed run it
// still holds the time of the last success, which is what alerts are written against.
func Write(path string, run Run) error {
	owner, succeeded := cmp.Or(run.Name, payload.DefaultOwner), float64(run.Ended.Unix())
	if run.ExitCode != 0 || run.Shard {
		succeeded = 0
		// A run whose configuration is broken has no name. It keeps the earlier one, so that alerts on that series still fire.
		if earlier, at := lastSucceeded(path); earlier != "" && (run.Name == "" || run.Name == earlier) {
			owner, succeeded = earlier, at
		}
	}
	// A run that was refused for its name still writes it, and a label must be valid UTF-8.
	name := prometheus.Labels{"name": strings.ToValidUTF8(owner, "\uFFFD")}
	registry := prometheus.NewRegistry()
	gauge := func(metric, help string, labels ...string) *prometheus.GaugeVec {
		return promauto.With(registry).NewGaugeVec(prometheus.GaugeOpts{Name: metric, Help: help, ConstLabels: name}, labels)
	}
	single := func(metric, help string, value float64) { gauge(metric, help).WithLabelValues().Set(value) }
	split := func(metric, help string, o Outcomes) {
		byOutcome := gauge(metric, help, "outcome")
		for outcome, count := range map[string]int64{"copied": o.Copied, "present": o.Present, "failed": o.Failed} {
			byOutcome.WithLabelValues(outcome).Set(float64(count))
		}
	}
	single(lastSuccess, "When a sync last exited 0; 0 if none has.", succeeded)
	single("relmirror_last_run_timestamp_seconds", "When the last sync ended.", float64(run.Ended.Unix()))
	single("relmirror_last_run_exit_code", "The exit code of the last sync.", float64(run.ExitCode))
	single("relmirror_last_run_duration_seconds", "How long the last sync took.", run.Took.Round(time.Millisecond).Seconds())
	split("relmirror_last_run_images", "The images of the last sync, by outcome.", run.Images)
	split("relmirror_last_run_bytes", "The distinct bytes of the last sync, by outcome.", run.Bytes)
	return prometheus.WriteToTextfile(path, registry)
}

// lastSucceeded returns the name in the file and the time of its last success, if it has them.
func lastSucceeded(path string) (name string, at float64) {
	data, _ := os.ReadFile(path)
	for line := range strings.Lines(string(payload.Text(data))) {
		if _, err := fmt.Sscanf(line, lastSuccess+"{name=%q} %f", &name, &at); err == nil {
			return name, at
		}
	}
	return "", 0
}
