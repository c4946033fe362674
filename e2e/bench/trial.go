package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

// A trial is one tool's run on one row.
type trial struct {
	*site
	row
	lab     *lab.Lab
	opts    *options
	program string
	meter   meter
	// steps are the parts of the run so far, and lapped is when the last one ended.
	steps  []step
	lapped time.Time
}

// A step is a part of a run that takes several commands.
type step struct {
	name    string
	elapsed time.Duration
}

// lap records the time since the last lap, or since the start.
func (t *trial) lap(name string) {
	now := time.Now()
	t.steps, t.lapped = append(t.steps, step{name, now.Sub(t.lapped)}), now
}

func (t *trial) measure(ctx context.Context, tl tool, limit time.Duration) *result {
	t.shape(t.lab.Proxy)
	t.lab.Upstream.ResetLog()
	t.mirror.ResetLog()
	runtime.GC() // so that no tool pays for the servers' earlier garbage

	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	go t.meter.watch(ctx)
	start := time.Now()
	t.lapped = start
	err := tl.run(ctx, t)
	r := &result{tool: tl, elapsed: time.Since(start), steps: t.steps, err: err}

	r.peak, r.cpu = t.meter.read()
	r.upstream, r.mirror = summarize(t.lab.Upstream.Log()), summarize(t.mirror.Log())
	// A killed tool's requests must not run on into the next one's time.
	t.mirror.Stop()
	t.mirror.Resume()
	switch {
	case err != nil && tl.isPeer() && errors.Is(ctx.Err(), context.DeadlineExceeded):
		r.elapsed, r.stopped, r.err = limit, true, nil
	case err == nil && t.check != nil:
		r.err = t.check(t)
	case err == nil:
		r.err = t.images.check(t.mirror)
	}
	return r
}

// shape gives a proxy the row's links. A proxy from [lab.Lab.StartProxy] then
// stands for another machine, for [trial.execOn].
func (t *trial) shape(proxy *lab.Proxy) {
	proxy.Shape(t.lab.Upstream.Server, t.network.upstream)
	proxy.Shape(t.mirror.Server, t.network.mirror)
}

// write writes a file into the tool's directory.
func (t *trial) write(name string, content []byte) error {
	return os.WriteFile(filepath.Join(t.dir, name), content, 0o644)
}

// exec runs the tool's program in its directory. Several may run at once.
func (t *trial) exec(ctx context.Context, args ...string) error {
	return t.execOn(ctx, t.lab.Proxy, args...)
}

func (t *trial) execOn(ctx context.Context, proxy *lab.Proxy, args ...string) error {
	var output bytes.Buffer
	cmd := exec.CommandContext(ctx, t.program, args...)
	cmd.Dir, cmd.Env, cmd.Stdout = t.dir, cli.Env(t.dir, proxy.Env()...), &output
	if t.opts.verbose {
		cmd.Stdout = io.MultiWriter(&output, os.Stderr)
	}
	cmd.Stderr = cmd.Stdout
	if err := t.meter.run(cmd); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output.Bytes()[max(0, output.Len()-1500):])
	}
	return nil
}
