// Package metrics writes a run's figures in Prometheus' text format, for node_exporter's textfile collector.
package metrics

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/relmirror/relmirror/payload"
)

const lastSuccess = "relmirror_last_success_timestamp_seconds"

// labelEscaper has the only escapes that Prometheus reads. A run that is refused for its name still writes it,
// and one bad line makes the collector drop the whole file.
var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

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
		// A run whose configuration is broken has no name, and must not end the series that is watched.
		if earlier, at := lastSucceeded(path); earlier != "" && (run.Name == "" || run.Name == earlier) {
			owner, succeeded = earlier, at
		}
	}
	name := `name="` + labelEscaper.Replace(strings.ToValidUTF8(owner, "\uFFFD")) + `"`
	var text bytes.Buffer
	header := func(metric, help string) { fmt.Fprintf(&text, "# HELP %s %s\n# TYPE %[1]s gauge\n", metric, help) }
	single := func(metric, help string, value float64) {
		header(metric, help)
		fmt.Fprintf(&text, "%s{%s} %s\n", metric, name, strconv.FormatFloat(value, 'f', -1, 64))
	}
	split := func(metric, help string, o Outcomes) {
		header(metric, help)
		const sample = "%s{%s,outcome=%q} %d\n"
		fmt.Fprintf(&text, sample, metric, name, "copied", o.Copied)
		fmt.Fprintf(&text, sample, metric, name, "present", o.Present)
		fmt.Fprintf(&text, sample, metric, name, "failed", o.Failed)
	}
	single(lastSuccess, "When a sync last exited 0; 0 if none has.", succeeded)
	single("relmirror_last_run_timestamp_seconds", "When the last sync ended.", float64(run.Ended.Unix()))
	single("relmirror_last_run_exit_code", "The exit code of the last sync.", float64(run.ExitCode))
	single("relmirror_last_run_duration_seconds", "How long the last sync took.", run.Took.Round(time.Millisecond).Seconds())
	split("relmirror_last_run_images", "The images of the last sync, by outcome.", run.Images)
	split("relmirror_last_run_bytes", "The distinct bytes of the last sync, by outcome.", run.Bytes)
	return replace(path, text.Bytes())
}

// lastSucceeded returns the name in the file and the time of its last success, if it has them.
func lastSucceeded(path string) (name string, at float64) {
	data, _ := os.ReadFile(path)
	for line := range strings.Lines(string(data)) {
		if _, err := fmt.Sscanf(line, lastSuccess+"{name=%q} %f", &name, &at); err == nil {
			return name, at
		}
	}
	return "", 0
}

func replace(path string, data []byte) error {
	f, err := os.CreateTemp(filepath.Dir(path), ".relmirror-*.tmp")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.Write(data)
	// The collector runs as another user.
	if err := errors.Join(err, f.Chmod(0o644), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}
