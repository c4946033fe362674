package source

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/payload"
)

// readers is how many sources are read at once.
const readers = 8

// Gather reads roots and every source that they lead to, each once. The result is in the order of roots, with
// each source before those that it yields. What could not be read is among its problems: the error is ctx's,
// or that of a limit which was passed.
func Gather(ctx context.Context, env Env, roots ...Source) (Yield, error) {
	w := &walk{env: env, seen: map[string]bool{}}
	var all Yield
	for next := w.unread(roots); len(next) > 0; next = w.unread(w.follow(all)) {
		if err := w.read(ctx, next); err != nil {
			return Yield{}, err
		}
		all = Join(appendYields([]Yield{all}, next)...)
	}
	return withoutPathConflicts(all), nil
}

// A walk knows which sources were read, which is the guard against cycles.
type walk struct {
	env  Env
	seen map[string]bool
}

type node struct {
	source   Source
	yield    Yield
	children []*node
}

// unread returns those of sources that the walk has not met before.
func (w *walk) unread(sources []Source) (nodes []*node) {
	for _, s := range sources {
		if key := fmt.Sprintf("%T %s", s, s.Key()); !w.seen[key] {
			w.seen[key] = true
			nodes = append(nodes, &node{source: s})
		}
	}
	return nodes
}

// read fills in nodes and their descendants. It goes a generation at a time, so that which of two equal
// sources is read does not depend on timing.
func (w *walk) read(ctx context.Context, nodes []*node) error {
	for len(nodes) > 0 {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(readers)
		for _, n := range nodes {
			group.Go(func() error { return n.read(ctx, w.env) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
		var children []*node
		for _, n := range nodes {
			n.children = w.unread(n.yield.Further)
			children = append(children, n.children...)
		}
		nodes = children
	}
	return nil
}

func (n *node) read(ctx context.Context, env Env) (err error) {
	if n.yield, err = n.source.Read(ctx, env); err != nil {
		n.yield.Report(report.Unreadable(err)...)
		n.yield.Partial = true
	}
	if i := slices.IndexFunc(n.yield.Problems, func(p payload.Problem) bool { return p.Code == payload.CodeLimit }); i >= 0 {
		return n.yield.Problems[i]
	}
	return ctx.Err()
}

func (w *walk) follow(read Yield) (found []Source) {
	for _, kind := range w.env.Kinds {
		if kind.Follow != nil {
			found = append(found, kind.Follow(read)...)
		}
	}
	return found
}

func appendYields(yields []Yield, nodes []*node) []Yield {
	for _, n := range nodes {
		yields = appendYields(append(yields, n.yield), n.children)
	}
	return yields
}
