package worker

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"syscall"
	"time"

	chart "helm.sh/helm/v4/pkg/chart/v2"
)

const (
	// workerFlag, followed by the memory limit, makes the program a worker.
	workerFlag = "--relmirror-render-worker"
	greeting   = "relmirror render worker\n"
	overLimit  = "the memory limit was passed"
)

// init turns the program into a worker, if it was started as one. Nothing in this file runs in any other process.
func init() {
	if len(os.Args) != 3 || os.Args[1] != workerFlag {
		return
	}
	memory, err := strconv.ParseInt(os.Args[2], 10, 64)
	if err != nil {
		quit(err)
	}
	// A terminal signals the parent too, and the parent decides when its workers end.
	signal.Ignore(os.Interrupt, syscall.SIGTERM)
	log.SetOutput(io.Discard)
	go watchMemory(memory)
	quit(serve(os.Stdin, os.Stdout))
}

// quit ends the worker, and leaves the reason for its parent to read.
func quit(reason error) {
	fmt.Fprintln(os.Stderr, reason)
	os.Exit(1)
}

// serve answers requests until the parent closes its end of in, which it also does by dying.
func serve(in io.Reader, out io.Writer) error {
	registerTypes()
	if _, err := io.WriteString(out, greeting); err != nil {
		return err
	}
	requests, results := gob.NewDecoder(in), gob.NewEncoder(out)
	var loaded *chart.Chart
	for {
		var req request
		err := requests.Decode(&req)
		if err == nil && req.Chart != nil {
			loaded, err = req.Chart.restore()
		}
		if err != nil {
			return err
		}
		restoreEmptyLists(req.Job.Values)
		// Reading goes on meanwhile, so that a template that loops does not outlive the parent.
		go func(c *chart.Chart) {
			if err := results.Encode(req.Job.render(context.Background(), c)); err != nil {
				quit(err)
			}
		}(loaded)
	}
}

// watchMemory ends the process when it holds more than limit bytes.
func watchMemory(limit int64) {
	// A stack grows by being copied to one of twice the size, which cannot be watched.
	debug.SetMaxStack(int(min(limit/4, 1<<30)))
	// Garbage is collected rarely, which is faster, but always before it would count against the chart.
	debug.SetGCPercent(400)
	debug.SetMemoryLimit(limit / 4 * 3)
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	for range time.Tick(10 * time.Millisecond) {
		metrics.Read(samples)
		if samples[0].Value.Uint64()-samples[1].Value.Uint64() > uint64(limit) {
			quit(errors.New(overLimit))
		}
	}
}
