package source

import (
	"context"
	"fmt"
	"slices"

	"github.com/relmirror/relmirror/mirror/internal/lists"
	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/payload"
)

const (
	// readers is how many sources are read at once.
	readers = 8
	// maxRounds and maxFollowed end an expansion that never repeats itself, such as an application that installs
	// another of a longer name.
	maxRounds, maxFollowed = 200, 20_000
)

// Gather reads roots and every source that they lead to, each once. The result is in the order of roots, with
// each source before those that it yields. What could not be read is among its problems: the error is ctx's,
// or that of a limit which was passed.
//
// Like a controller, it goes on until the kinds ask for nothing other than what it has.
func Gather(ctx context.Context, env Env, roots ...Source) (Yield, error) {
	w := &walk{env: env.opened(), read: map[string]Yield{}}
	steps := stepsOf(env.Kinds)
	for round := 0; ; round++ {
		all, err := w.gather(ctx, roots, steps)
		if err != nil {
			return Yield{}, err
		}
		for _, m := range all.Manifests {
			m.Bound(env.Limits.OrDefault().ParseMemory)
		}
		changed := slices.IndexFunc(steps, func(s *step) bool { return s.update(all) })
		for _, m := range all.Manifests {
			if err := m.Err(); err != nil {
				return Yield{}, err
			}
		}
		if changed < 0 {
			return finish(all, w.env), nil
		}
		if round == maxRounds || len(steps[changed].sources) > maxFollowed {
			all.Report(endless(all))
			return finish(all, w.env), nil
		}
	}
}

// endless is placed at what was followed last.
func endless(all Yield) payload.Problem {
	at := payload.Origin{File: "the sources"}
	if len(all.Holders) > 0 {
		at = all.Holders[len(all.Holders)-1].Origin()
	}
	return NotFollowed(at, fmt.Errorf("what the sources install still changes after %d rounds, or is more than %d objects", maxRounds, maxFollowed),
		"look for an object that keeps installing new copies of itself, or that removes itself")
}

// A step is one function of a [Kind], and the sources that it last asked for.
type step struct {
	find    func(Yield) []Source
	sources []Source
	keys    []string
}

func stepsOf(kinds []Kind) []*step {
	var follow, install []*step
	for _, kind := range kinds {
		follow, install = append(follow, &step{find: kind.Follow}), append(install, &step{find: kind.Install})
	}
	return slices.DeleteFunc(append(follow, install...), func(s *step) bool { return s.find == nil })
}

// update reports whether the step now asks for other sources.
func (s *step) update(all Yield) bool {
	sources := s.find(all)
	keys := make([]string, len(sources))
	for i, source := range sources {
		keys[i] = keyOf(source)
	}
	slices.Sort(keys)
	if keys = slices.Compact(keys); slices.Equal(keys, s.keys) {
		return false
	}
	s.sources, s.keys = sources, keys
	return true
}

func keyOf(s Source) string { return fmt.Sprintf("%T %s", s, s.Key()) }

// A walk remembers what each source yielded.
type walk struct {
	env  Env
	read map[string]Yield
}

type node struct {
	source   Source
	key      string
	yield    Yield
	children []*node
}

// gather joins the yields of roots and of the steps' sources.
func (w *walk) gather(ctx context.Context, roots []Source, steps []*step) (Yield, error) {
	seen := map[string]bool{}
	yields, err := w.yields(ctx, roots, seen)
	if err != nil {
		return Yield{}, err
	}
	for _, s := range steps {
		followed, err := w.yields(ctx, s.sources, seen)
		if err != nil {
			return Yield{}, err
		}
		if w.env.Stored != nil && w.env.Stored.neverFollowed {
			followed = []Yield{warnOfNeverFollowed(followed)}
		}
		yields = append(yields, followed...)
	}
	return withoutOverridden(yields), nil
}

// yields returns those of sources and their descendants, apart from the ones in seen, which is the guard against
// cycles. It goes a generation at a time, so that the order does not depend on timing.
func (w *walk) yields(ctx context.Context, sources []Source, seen map[string]bool) ([]Yield, error) {
	top := unseen(sources, seen)
	for nodes := top; len(nodes) > 0; {
		if err := w.fill(ctx, nodes); err != nil {
			return nil, err
		}
		var children []*node
		for _, n := range nodes {
			w.read[n.key] = n.yield
			n.children = unseen(n.yield.Further, seen)
			children = append(children, n.children...)
		}
		nodes = children
	}
	return appendYields(nil, top), ctx.Err()
}

func unseen(sources []Source, seen map[string]bool) (nodes []*node) {
	for _, s := range sources {
		if key := keyOf(s); !seen[key] {
			seen[key] = true
			nodes = append(nodes, &node{source: s, key: key})
		}
	}
	return nodes
}

// fill gives nodes their yields, and reads those that no earlier round has.
func (w *walk) fill(ctx context.Context, nodes []*node) error {
	return work.TryUntilError(ctx, nodes, readers, func(ctx context.Context, n *node) error {
		var known bool
		if n.yield, known = w.read[n.key]; known {
			return nil
		}
		return n.read(ctx, w.env)
	})
}

func (n *node) read(ctx context.Context, env Env) (err error) {
	if n.yield, err = n.source.Read(ctx, env); err != nil {
		n.yield.Report(report.Unreadable(err)...)
		n.yield.Partial = true
	}
	if i := slices.IndexFunc(n.yield.Problems, func(p payload.Problem) bool { return p.Code == payload.CodeLimit }); i >= 0 {
		return n.yield.Problems[i]
	}
	for _, f := range n.yield.Files {
		n.yield.Manifests = append(n.yield.Manifests, f.manifest())
	}
	if env.Stored != nil && env.Stored.neverFollowed {
		for _, build := range n.yield.Builds {
			build.Path = RenderedDir + build.Path
			n.yield.Manifests = append(n.yield.Manifests, build.manifest())
		}
	}
	return ctx.Err()
}

func appendYields(yields []Yield, nodes []*node) []Yield {
	for _, n := range nodes {
		yields = appendYields(append(yields, n.yield), n.children)
	}
	return yields
}

// withoutOverridden joins yields. A file, a build or a chart that a controller applies counts as the controller
// sees it, and so not also as it stands.
func withoutOverridden(yields []Yield) Yield {
	applied := map[string]bool{}
	for _, y := range yields {
		for _, name := range y.Applied {
			applied[name] = true
		}
	}
	for i, y := range yields {
		if !applied[y.Standing] {
			continue
		}
		yields[i] = Yield{Builds: y.Builds, Consumed: y.Consumed}
		for _, build := range y.Builds {
			yields[i].Covered = append(yields[i].Covered, object.Span{Path: RenderedDir + build.Path})
		}
	}
	all := Join(yields...)
	for _, f := range all.Files {
		if applied[f.InRepository] {
			all.Covered = append(all.Covered, object.Span{Path: f.Path})
		}
	}
	consumed := lists.Set(all.Consumed)
	all.Manifests = slices.DeleteFunc(all.Manifests, func(m *object.Manifest) bool { return !m.Applied && (applied[m.File] || consumed[m.File]) })
	return all
}
