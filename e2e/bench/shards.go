package main

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

// shardRows copies the release on one machine and then on four, each with a slow link of its own.
func shardRows(l *lab.Lab, opts *options) []row {
	slow := wan
	slow.upstream.Rate = 10 * mb
	four := tool{"relmirror, 4 shards", "relmirror", runShards(4)}
	scales := target{"4 shards 3 × faster than one machine", func(o *outcome, one *result) (string, bool) {
		sharded := o.result(four.name)
		if !sharded.finished() {
			return "", false
		}
		got := ratio(one.elapsed, sharded.elapsed)
		var steps []string
		for _, s := range sharded.steps {
			steps = append(steps, fmt.Sprintf("%s %.2f s", s.name, s.elapsed.Seconds()))
		}
		return fmt.Sprintf("%.2f × (%s)", got, strings.Join(steps, ", ")), got >= 3
	}}
	return []row{{
		name: "shards", network: slow, images: newRelease(opts, releaseImages).publish(l),
		tools: []tool{four, relmirror}, targets: []target{scales},
	}}
}

// runShards does all that a sharded copy takes: the lock, the shards, and the run that publishes.
func runShards(count int) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		list, err := t.imageList()
		if err != nil {
			return err
		}
		resolve := exec.CommandContext(ctx, t.program, "lock", list, "--no-attachments")
		resolve.Dir, resolve.Env = t.dir, cli.Env(t.dir, t.lab.Env()...)
		lock, err := resolve.Output()
		if err != nil {
			return fmt.Errorf("%s: %w", resolve, err)
		}
		if err := t.write("lock.json", lock); err != nil {
			return err
		}
		t.lap("lock")
		sync := func(flags ...string) []string {
			return slices.Concat([]string{"sync", list, "--to", t.mirror.Host, "--no-attachments", "--lock", "lock.json"}, flags, t.opts.extra)
		}
		var shards errgroup.Group
		for i := range count {
			shards.Go(func() error {
				machine, err := t.lab.StartProxy()
				if err != nil {
					return err
				}
				t.shape(machine)
				return t.execOn(ctx, machine, sync("--shard", fmt.Sprintf("%d/%d", i, count))...)
			})
		}
		if err := shards.Wait(); err != nil {
			return err
		}
		t.lap("shards")
		defer t.lap("final run")
		return t.exec(ctx, sync()...)
	}
}
