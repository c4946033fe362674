package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
)

func (r *result) seconds() string {
	switch {
	case r.err != nil:
		return "failed"
	case r.stopped:
		return fmt.Sprintf("> %.1f s", r.elapsed.Seconds())
	}
	return fmt.Sprintf("%.2f s", r.elapsed.Seconds())
}

func printMeasurements(w io.Writer, outcomes []*outcome) {
	fmt.Fprintln(w, "\n| Workload | Tool | Time | Fetched MB | Pushed MB | Upstream requests | Mirror requests | Peak MB | CPU s |")
	fmt.Fprintln(w, "|---|---|--:|--:|--:|--:|--:|--:|--:|")
	for _, o := range outcomes {
		for _, r := range o.results {
			fmt.Fprintf(w, "| %s | %s | %s |", o.name, r.name, r.seconds())
			if !r.finished() {
				fmt.Fprintln(w, " | | | | | |")
				continue
			}
			fmt.Fprintf(w, " %.1f | %.1f | %d | %d | %.0f | %.1f |\n", float64(r.upstream.sent)/mb, float64(r.mirror.received)/mb,
				r.upstream.requests, r.mirror.requests, float64(r.peak)/mb, r.cpu.Seconds())
		}
	}
	fmt.Fprintln(w, "\nEach finished run was checked: every image whole under its digest. \"> N s\" is a peer stopped after a faster one had finished.")
}

// printTargets returns an error if relmirror failed a run or missed a target.
func printTargets(w io.Writer, outcomes []*outcome) error {
	var errs []error
	fmt.Fprintln(w, "\n| Workload | Target | Measured | Verdict |\n|---|---|---|---|")
	for _, o := range outcomes {
		for _, r := range o.results {
			if !r.isPeer() && r.err != nil {
				errs = append(errs, fmt.Errorf("%s: %s failed", o.name, r.name))
			}
		}
		for _, t := range append(slices.Clone(o.targets), smallMemory(len(o.images))) {
			figure, held := "", false
			if ours := o.result(relmirror.name); ours.finished() {
				figure, held = t.judge(o, ours)
			}
			verdict := "held"
			if figure == "" {
				verdict = "not measured"
			} else if !held {
				verdict = "**missed**"
				errs = append(errs, fmt.Errorf("%s: missed: %s", o.name, t.text))
			}
			fmt.Fprintf(w, "| %s | %s | %s | %s |\n", o.name, t.text, figure, verdict)
		}
	}
	return errors.Join(errs...)
}
