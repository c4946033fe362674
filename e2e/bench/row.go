package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/relmirror/relmirror/e2e/internal/lab"
)

// A row is one job, done by each of its tools in turn.
type row struct {
	name    string
	network network
	// tools lists the peer that is likely fastest first, since its time limits
	// the others'. That saves waiting and cannot change which is fastest.
	tools []tool
	// images are what is to be copied.
	images release
	// after is what the mirror holds at the start. A tool that copied it in the
	// row before keeps its mirror and its directory; for others it is put there.
	after release
	// check judges a finished run. By default, images must be whole in the mirror.
	check   func(*trial) error
	targets []target
}

// A network is the links from the tool's machine.
type network struct{ upstream, mirror lab.Link }

// A tool is a program at certain settings.
type tool struct {
	name string
	// program is the name that -tools knows it by.
	program string
	// run does the job with [trial.exec]. All of it is timed.
	run func(context.Context, *trial) error
}

func (t tool) isPeer() bool { return t.program != "relmirror" }

// An outcome is a row with its results, and those of the workload's row before.
type outcome struct {
	row
	results  []*result
	previous *outcome
}

// A result is what one tool did on one row.
type result struct {
	tool
	elapsed, cpu     time.Duration
	steps            []step
	peak             int64
	upstream, mirror traffic
	// stopped is set for a peer that was cut short, and err for a failed run.
	stopped bool
	err     error
}

func (r *result) finished() bool { return r != nil && !r.stopped && r.err == nil }

// traffic sums up a server's log.
type traffic struct {
	requests, manifestGets, writes int
	sent, received                 int64
}

func summarize(log lab.Log) traffic {
	return traffic{
		requests: len(log), manifestGets: len(log.Kind(lab.KindManifest).Method("GET")), writes: len(log.Writes()),
		sent: log.BytesSent(), received: log.BytesReceived(),
	}
}

// result returns the named tool's result, or nil if it did not run.
func (o *outcome) result(name string) *result {
	for _, r := range o.results {
		if r.name == name {
			return r
		}
	}
	return nil
}

func (o *outcome) fastestPeer() *result {
	var fastest *result
	for _, r := range o.results {
		if r.isPeer() && r.finished() && (fastest == nil || r.elapsed < fastest.elapsed) {
			fastest = r
		}
	}
	return fastest
}

// hangLimit ends any run.
const hangLimit = 15 * time.Minute

// limit is how long a tool may take. Only the fastest peer counts, so one that is slower need not finish.
func (o *outcome) limit(t tool, opts *options) time.Duration {
	if fastest := o.fastestPeer(); fastest != nil && t.isPeer() && !opts.patient {
		return fastest.elapsed
	}
	return hangLimit
}

func runWorkload(ctx context.Context, w workload, opts *options) ([]*outcome, error) {
	dir, err := os.MkdirTemp(opts.dir, "relmirror-bench-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	l, err := lab.Start(dir)
	if err != nil {
		return nil, err
	}
	defer l.Close()

	s := &session{lab: l, dir: dir, opts: opts, sites: map[string]*site{}}
	var outcomes []*outcome
	var previous *outcome
	for _, r := range w.rows(l, opts) {
		o := &outcome{row: r, previous: previous}
		outcomes, previous = append(outcomes, o), o
		if err := s.runRow(ctx, o); err != nil {
			return outcomes, fmt.Errorf("%s: %w", r.name, err)
		}
	}
	return outcomes, nil
}

// A session is the lab of one workload.
type session struct {
	lab  *lab.Lab
	dir  string
	opts *options
	// sites holds, by tool, what its last run left, if that run finished.
	sites map[string]*site
}

// A site is one tool's mirror and working directory.
type site struct {
	mirror *lab.Mirror
	dir    string
}

func (s *site) discard() error { return errors.Join(os.RemoveAll(s.mirror.Dir), os.RemoveAll(s.dir)) }

func (s *session) runRow(ctx context.Context, o *outcome) error {
	for _, t := range o.tools {
		if s.opts.programs[t.program] == "" {
			continue
		}
		site, err := s.site(t, o.after)
		if err != nil {
			return err
		}
		trial := &trial{site: site, row: o.row, lab: s.lab, opts: s.opts, program: s.opts.programs[t.program]}
		r := trial.measure(ctx, t, o.limit(t, s.opts))
		if err := ctx.Err(); err != nil {
			return err
		}
		o.results = append(o.results, r)
		fmt.Fprintf(os.Stderr, "%s: %s: %s\n", o.name, t.name, r.seconds())
		if r.err != nil {
			fmt.Fprintf(os.Stderr, "%.2000s\n", r.err)
		}
		if r.finished() {
			s.sites[t.name] = site
		} else if err := site.discard(); err != nil {
			return err
		}
	}
	return nil
}

// site returns a site for t whose mirror holds the given images.
func (s *session) site(t tool, holds release) (*site, error) {
	if last := s.sites[t.name]; last != nil {
		delete(s.sites, t.name)
		if holds != nil {
			return last, nil
		}
		if err := last.discard(); err != nil {
			return nil, err
		}
	}
	dir, err := os.MkdirTemp(s.dir, "site-")
	if err != nil {
		return nil, err
	}
	mirror, err := s.lab.StartMirror(lab.MirrorOptions{Host: filepath.Base(dir) + ".mirror.test"})
	if err != nil {
		return nil, err
	}
	return &site{mirror, dir}, holds.fill(mirror)
}
