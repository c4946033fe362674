package metrics_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/metrics"
)

func TestFailureKeepsTheLastSuccess(t *testing.T) {
	path := filepath.Join(t.TempDir(), "relmirror.prom")
	for _, step := range []struct {
		name        string
		shard       bool
		ended, exit int
		lastSuccess float64
	}{
		{"nightly", false, 100, 1, 0}, {"nightly", false, 200, 0, 200}, {"nightly", false, 300, 3, 200},
		{"", false, 400, 2, 200}, {"nightly", true, 450, 0, 200}, {"nightly", false, 500, 0, 500},
		{"nightly", false, 1798765431, 0, 1798765431}, {"nightly", false, 1798765499, 1, 1798765431},
	} {
		run := metrics.Run{Name: step.name, Shard: step.shard, Ended: time.Unix(int64(step.ended), 0), ExitCode: step.exit, Images: metrics.Outcomes{Present: 7}}
		if err := metrics.Write(path, run); err != nil {
			t.Fatal(err)
		}
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		parser := expfmt.NewTextParser(model.LegacyValidation)
		families, err := parser.TextToMetricFamilies(strings.NewReader(string(text)))
		if err != nil {
			t.Fatalf("Prometheus cannot read it: %v\n%s", err, text)
		}
		got := families["relmirror_last_success_timestamp_seconds"].GetMetric()[0].GetGauge().GetValue()
		if got != step.lastSuccess || !strings.Contains(string(text), `relmirror_last_run_images{name="nightly",outcome="present"} 7`) {
			t.Errorf("after the run at %d, want the last success at %v:\n%s", step.ended, step.lastSuccess, text)
		}
	}
}

func TestAnyNameGivesAValidFile(t *testing.T) {
	for name, want := range map[string]string{
		"a\tb\r\x1b": "a\tb\r\x1b", "a\nb{c=\"d\"} \\": "a\nb{c=\"d\"} \\", "no\u00a0break": "no\u00a0break", "a\xff": "a\uFFFD",
	} {
		path := filepath.Join(t.TempDir(), "relmirror.prom")
		// The second run has no name, and takes it from the file.
		for _, run := range []metrics.Run{{Name: name, ExitCode: 2}, {ExitCode: 2}} {
			if err := metrics.Write(path, run); err != nil {
				t.Fatal(err)
			}
			text, _ := os.ReadFile(path)
			parser := expfmt.NewTextParser(model.LegacyValidation)
			families, err := parser.TextToMetricFamilies(strings.NewReader(string(text)))
			if err != nil {
				t.Fatalf("Prometheus cannot read the file for %q: %v", name, err)
			}
			if got := families["relmirror_last_run_exit_code"].GetMetric()[0].GetLabel()[0].GetValue(); got != want {
				t.Errorf("the name %q is read as %q", name, got)
			}
		}
	}
}

func TestSyncAndPruneShareAFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "relmirror.prom")
	err := errors.Join(
		metrics.Write(path, metrics.Run{Name: "a", Ended: time.Unix(100, 0)}),
		metrics.WritePrune(path, metrics.Prune{Name: "a", Ended: time.Unix(200, 0)}),
		metrics.WritePrune(path, metrics.Prune{Name: "a", Ended: time.Unix(300, 0), ExitCode: 1, Retained: 3}),
		metrics.Write(path, metrics.Run{Name: "a", Ended: time.Unix(400, 0), ExitCode: 3}),
	)
	if err != nil {
		t.Fatal(err)
	}
	text, _ := os.ReadFile(path)
	for _, want := range []string{
		`relmirror_last_success_timestamp_seconds{name="a"} 100`, `relmirror_last_run_exit_code{name="a"} 3`,
		`relmirror_prune_last_success_timestamp_seconds{name="a"} 200`, `relmirror_prune_last_run_exit_code{name="a"} 1`,
		`relmirror_prune_last_run_releases{name="a",outcome="retained"} 3`,
	} {
		if !strings.Contains(string(text), want+"\n") {
			t.Errorf("it lacks %s:\n%s", want, text)
		}
	}
}
