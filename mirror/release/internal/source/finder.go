package source

import (
	"fmt"
	"slices"

	"github.com/relmirror/relmirror/mirror/release/internal/checkout"
	"github.com/relmirror/relmirror/mirror/release/internal/object"
)

// A Finder finds holders, and the objects that they name, among all that was read. A repository may describe several
// clusters, so a name can have several objects.
type Finder struct {
	read    Yield
	objects map[[2]string][]object.Object
	// Where objects fit equally well, Nearest takes the one at choice. choices is the most that any name had.
	choice, choices int
}

// NewFinder returns a finder for one call of a [Kind].
func NewFinder(read Yield) *Finder {
	return &Finder{read: read, objects: map[[2]string][]object.Object{}}
}

// Each returns a source for every holder of a kind, and for every choice among the objects that it may mean.
// follow may return nil, as for an object that is only a patch.
func (f *Finder) Each(group, kind string, follow func(*Finder, object.Object) Source) (sources []Source) {
	for _, holder := range f.All(group, kind) {
		if holder.Err != nil {
			sources = append(sources, Unfollowed(NotFollowed(holder.Origin(), fmt.Errorf("it is not valid YAML: %w", holder.Err), "if it is a template, give relmirror the rendered file")))
		} else {
			sources = append(sources, f.EachChoice(func() Source { return follow(f, holder) })...)
		}
	}
	return sources
}

// EachChoice calls follow once for every choice among the objects that it looks up.
func (f *Finder) EachChoice(follow func() Source) (sources []Source) {
	for f.choice, f.choices = 0, 1; f.choice < f.choices; f.choice++ {
		if s := follow(); s != nil {
			sources = append(sources, s)
		}
	}
	return sources
}

// All returns the objects of a kind.
func (f *Finder) All(group, kind string) []object.Object {
	key := [2]string{group, kind}
	if _, known := f.objects[key]; !known {
		f.objects[key] = f.read.Objects(group, kind)
	}
	return f.objects[key]
}

// Named is [Finder.Nearest] for the objects of a kind and a name.
func (f *Finder) Named(from object.Object, group, kind, namespace, name string) object.Object {
	return f.Nearest(from, namespace, f.All(group, kind), func(o object.Object) bool { return o.Name == name })
}

// Nearest returns the candidate that most surely belongs to from's cluster, or an absent object. An object that lacks
// a namespace gets one when it is applied, and so may be in any.
func (f *Finder) Nearest(from object.Object, namespace string, candidates []object.Object, named func(object.Object) bool) object.Object {
	var best []object.Object
	var bestRank []int
	for _, o := range candidates {
		if !named(o) || (o.Namespace != namespace && o.Namespace != "" && namespace != "") {
			continue
		}
		rank := []int{len(checkout.Common(from.Entry, o.Entry)), oneIf(o.Entry == from.Entry), oneIf(o.Namespace == namespace), oneIf(o.Beside(from))}
		switch order := slices.Compare(rank, bestRank); {
		case order > 0:
			best, bestRank = []object.Object{o}, rank
		case order == 0:
			best = append(best, o)
		}
	}
	if len(best) == 0 {
		return object.Object{}
	}
	f.choices = max(f.choices, len(best))
	return best[f.choice%len(best)]
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
