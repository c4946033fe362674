// Package worker runs a chart's templates in a child process, within limits on time and memory.
//
// Go can neither interrupt a template nor recover from an overflowed stack, and it cannot tell which of
// several concurrent renderings uses the memory. A process can be measured and killed. The child is the
// running program itself, started again with an argument that this package acts on before main begins.
package worker

import (
	"bufio"
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"time"

	chart "helm.sh/helm/v4/pkg/chart/v2"
)

// The errors of a rendering that passed a limit.
var (
	ErrTime   = errors.New("the rendering takes too long")
	ErrMemory = errors.New("the rendering takes too much memory")
)

// running has an entry for each rendering under way. With no more of them than processors, a rendering
// does not use up its time limit by waiting for the others.
var running = make(chan struct{}, runtime.GOMAXPROCS(0))

// A Worker renders one job at a time. Set its limits, and close it after use.
type Worker struct {
	// Time and Memory, in bytes, bound each rendering.
	Time   time.Duration
	Memory int64

	child *child
	err   error
}

// Err returns why the worker stopped, or nil. A worker that has stopped fails every further job at once.
func (w *Worker) Err() error { return w.err }

// Close ends the child process.
func (w *Worker) Close() {
	if w.child != nil {
		w.child.stop()
	}
}

// Render returns the text of each template. The error is the chart's own, or that of [Worker.Err].
func (w *Worker) Render(ctx context.Context, c *chart.Chart, job Job) (map[string]string, error) {
	if w.err != nil {
		return nil, w.err
	}
	select {
	case running <- struct{}{}:
		defer func() { <-running }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	ctx, cancel := context.WithTimeoutCause(ctx, w.Time, ErrTime)
	defer cancel()
	var out result
	if out, w.err = w.run(ctx, c, job); w.err != nil {
		return nil, w.err
	}
	if out.Error != "" {
		return nil, errors.New(out.Error)
	}
	return out.Files, nil
}

func (w *Worker) run(ctx context.Context, c *chart.Chart, job Job) (result, error) {
	if w.child == nil {
		w.child = start(ctx, w.Memory)
	}
	if w.child == nil {
		return renderHere(ctx, c, job)
	}
	defer context.AfterFunc(ctx, w.child.kill)()
	out, err := w.child.render(c, job)
	if ctx.Err() != nil {
		return result{}, context.Cause(ctx)
	}
	return out, err
}

// renderHere is for a program that cannot start itself, such as a shared library. Nothing bounds its memory,
// and a template that passes the time limit is left running.
func renderHere(ctx context.Context, c *chart.Chart, job Job) (result, error) {
	if ctx.Err() != nil {
		return result{}, context.Cause(ctx)
	}
	done := make(chan result, 1)
	go func() { done <- job.render(ctx, c) }()
	select {
	case out := <-done:
		return out, nil
	case <-ctx.Done():
		return result{}, context.Cause(ctx)
	}
}

// A child is a process that runs [serve].
type child struct {
	cmd      *exec.Cmd
	requests *gob.Encoder
	results  *gob.Decoder
	stderr   bytes.Buffer
	// chart is the last that the process was sent.
	chart *chart.Chart
}

// start returns nil if this program cannot be started as a worker.
func start(ctx context.Context, memory int64) *child {
	self, err := os.Executable()
	if err != nil {
		return nil
	}
	c := &child{cmd: exec.Command(self, workerFlag, strconv.FormatInt(memory, 10))}
	c.cmd.Stderr = &c.stderr
	stdin, inErr := c.cmd.StdinPipe()
	stdout, outErr := c.cmd.StdoutPipe()
	if inErr != nil || outErr != nil || c.cmd.Start() != nil {
		return nil
	}
	defer context.AfterFunc(ctx, c.kill)()
	output := bufio.NewReader(stdout)
	if !awaitGreeting(output) {
		c.stop()
		return nil
	}
	registerTypes()
	c.requests, c.results = gob.NewEncoder(stdin), gob.NewDecoder(output)
	return c
}

// awaitGreeting passes over whatever other packages of the program print while they are initialised.
func awaitGreeting(output *bufio.Reader) bool {
	for {
		if line, err := output.ReadString('\n'); err != nil || strings.HasSuffix(line, greeting) {
			return err == nil
		}
	}
}

func (c *child) render(loaded *chart.Chart, job Job) (out result, err error) {
	req := request{Job: job}
	if loaded != c.chart {
		if req.Chart, err = flatten(loaded); err != nil {
			return result{}, err
		}
		c.chart = loaded
	}
	if err = c.requests.Encode(req); err == nil {
		err = c.results.Decode(&out)
	}
	if err != nil {
		return result{}, c.explain(err)
	}
	return out, nil
}

// outOfMemory matches the last words of a process that passed its limit, whether they are its own or the Go runtime's.
var outOfMemory = regexp.MustCompile(overLimit + "|stack overflow|out of memory|cannot allocate memory")

// explain returns why the exchange with the process broke off.
func (c *child) explain(cause error) error {
	c.stop()
	if outOfMemory.Match(c.stderr.Bytes()) {
		return ErrMemory
	}
	if errors.Is(cause, io.EOF) {
		reason, _, _ := strings.Cut(c.stderr.String(), "\n")
		cause = errors.New(strings.TrimSpace(c.cmd.ProcessState.String() + " " + reason))
	}
	return fmt.Errorf("the process that renders the chart ended early: %w", cause)
}

func (c *child) kill() { _ = c.cmd.Process.Kill() } // It may have ended already.

func (c *child) stop() {
	c.kill()
	_ = c.cmd.Wait() // It only says that the process was killed.
}
