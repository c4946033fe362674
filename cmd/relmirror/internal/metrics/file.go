package metrics

import (
	"bytes"
	"cmp"
	"os"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/relmirror/relmirror/payload"
)

// A series is the metrics of one command, whose names share a prefix.
type series struct{ command, prefix string }

var (
	syncSeries  = series{"sync", "relmirror_"}
	pruneSeries = series{"prune", "relmirror_prune_"}
)

const lastSuccess = "last_success_timestamp_seconds"

func seriesOf(metric string) series {
	if strings.HasPrefix(metric, pruneSeries.prefix) {
		return pruneSeries
	}
	return syncSeries
}

// A file is the next content of a metrics file.
type file struct {
	series
	path     string
	name     prometheus.Labels
	registry *prometheus.Registry
	// others are the metrics of the other command, as the file has them.
	others []*dto.MetricFamily
}

// open starts a series anew. After a run that did not succeed it still has the time of the last success, which is what
// alerts are written against.
func open(path string, s series, name string, succeeded bool, ended time.Time) *file {
	data, _ := os.ReadFile(path)
	parser := expfmt.NewTextParser(model.LegacyValidation)
	earlier, _ := parser.TextToMetricFamilies(bytes.NewReader(payload.Text(data))) // What cannot be read is replaced.
	owner, success := cmp.Or(name, payload.DefaultOwner), 0.0
	switch last := earlier[s.prefix+lastSuccess].GetMetric(); {
	case succeeded:
		success = float64(ended.Unix())
	case len(last) > 0 && len(last[0].GetLabel()) > 0:
		// A run whose configuration is broken has no name. It keeps the earlier one, so that alerts on that series still fire.
		if lastOwner := last[0].GetLabel()[0].GetValue(); name == "" || name == lastOwner {
			owner, success = lastOwner, last[0].GetGauge().GetValue()
		}
	}
	// A run that was refused for its name still writes it, and a label must be valid UTF-8.
	f := &file{series: s, path: path, name: prometheus.Labels{"name": strings.ToValidUTF8(owner, "\uFFFD")}, registry: prometheus.NewRegistry()}
	for metric, family := range earlier {
		if seriesOf(metric) != s {
			f.others = append(f.others, family)
		}
	}
	f.set(lastSuccess, "When a "+s.command+" last exited 0; 0 if none has.", success)
	return f
}

func (f *file) gauge(metric, help string, labels ...string) *prometheus.GaugeVec {
	return promauto.With(f.registry).NewGaugeVec(prometheus.GaugeOpts{Name: f.prefix + metric, Help: help, ConstLabels: f.name}, labels)
}

func (f *file) set(metric, help string, value float64) {
	f.gauge(metric, help).WithLabelValues().Set(value)
}

func (f *file) setByOutcome(metric, help string, counts map[string]int64) {
	byOutcome := f.gauge(metric, help, "outcome")
	for outcome, count := range counts {
		byOutcome.WithLabelValues(outcome).Set(float64(count))
	}
}

func (f *file) setRun(ended time.Time, took time.Duration, exitCode int) {
	f.set("last_run_timestamp_seconds", "When the last "+f.command+" ended.", float64(ended.Unix()))
	f.set("last_run_exit_code", "The exit code of the last "+f.command+".", float64(exitCode))
	f.set("last_run_duration_seconds", "How long the last "+f.command+" took.", took.Round(time.Millisecond).Seconds())
}

// write replaces the file at once, so that a collector never reads half of it.
func (f *file) write() error {
	others := prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return f.others, nil })
	return prometheus.WriteToTextfile(f.path, prometheus.Gatherers{f.registry, others})
}
