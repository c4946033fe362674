package flux

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"path"
	"slices"

	"github.com/relmirror/relmirror/mirror/release/internal/checkout"
	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
)

// A link is a reference from one object to another, such as a sourceRef or an entry of valuesFrom.
type link struct {
	ref                   object.Value
	kind, namespace, name string
	// target is absent if the sources have no such object. For an ExternalArtifact it is the ArtifactGenerator.
	target object.Object
	// further are the target's own links: a HelmChart's source, or an ArtifactGenerator's sources.
	further []link
}

func (l link) String() string { return l.kind + " " + path.Join(l.namespace, l.name) }

func (l link) errMissing() error { return fmt.Errorf("the sources do not have %s", l) }

// keyOf returns the key of a source that is made of a holder and its links.
func keyOf(holder object.Object, links ...link) string {
	key := object.Keys(holder)
	for _, l := range links {
		key += keyOf(l.target, l.further...)
	}
	return key
}

// entry returns the value under a key of a ConfigMap or a Secret, and its text.
func (l link) entry(key string) (written, text object.Value) {
	if plain := l.target.Get("stringData", key); plain.Exists() {
		return plain, plain
	}
	written = l.target.Get("data", key)
	if decoded, err := base64.StdEncoding.DecodeString(written.String()); err == nil && l.kind == "Secret" && written.Exists() {
		return written, object.Of(string(decoded))
	}
	return written, written
}

// A finder resolves links among all the objects that were read. A repository may describe several clusters, so a
// name can have several objects.
type finder struct {
	read    source.Yield
	objects map[[2]string][]object.Object
	// Where objects fit equally well, a link takes the one at choice. choices is the most that any link had.
	choice, choices int
}

func newFinder(read source.Yield) *finder {
	return &finder{read: read, objects: map[[2]string][]object.Object{}}
}

// each returns a source for every holder of a kind, and for every choice among the objects that it may mean.
// follow returns nil for an object that is only a patch.
func (f *finder) each(group, kind string, follow func(*finder, object.Object) source.Source) (sources []source.Source) {
	for _, holder := range f.read.Objects(group, kind) {
		if holder.Err != nil {
			sources = append(sources, unparsed(holder))
			continue
		}
		for f.choice, f.choices = 0, 1; f.choice < f.choices; f.choice++ {
			if s := follow(f, holder); s != nil {
				sources = append(sources, s)
			}
		}
	}
	return sources
}

func (f *finder) all(group, kind string) []object.Object {
	key := [2]string{group, kind}
	if _, known := f.objects[key]; !known {
		f.objects[key] = f.read.Objects(group, kind)
	}
	return f.objects[key]
}

func (f *finder) links(from object.Object, refs object.Value) (links []link) {
	for _, ref := range refs.Items() {
		links = append(links, f.link(from, ref))
	}
	return links
}

func (f *finder) link(from object.Object, ref object.Value) link {
	l := link{ref: ref, kind: ref.Get("kind").String(), namespace: cmp.Or(ref.Get("namespace").String(), from.Namespace), name: ref.Get("name").String()}
	named := func(o object.Object) bool { return o.Name == l.name }
	switch {
	case l.kind == "ConfigMap" || l.kind == "Secret":
		l.target = f.nearest(from, l.namespace, f.all("", l.kind), named)
	case l.kind == "ExternalArtifact" && from.Kind != "ArtifactGenerator":
		l.target = f.nearest(from, l.namespace, f.all(generatorGroup, "ArtifactGenerator"), func(o object.Object) bool { return generated(o, l.name).Exists() })
		l.further = f.links(l.target, l.target.Get("spec", "sources"))
	default:
		l.target = f.nearest(from, l.namespace, f.all(sourceGroup, l.kind), named)
		if l.kind == "HelmChart" && from.Kind == "HelmRelease" {
			l.further = []link{f.link(l.target, l.target.Get("spec", "sourceRef"))}
		}
	}
	return l
}

// nearest returns the candidate that most surely belongs to from's cluster. An object that lacks a namespace gets
// one when it is applied, and so may be in any.
func (f *finder) nearest(from object.Object, namespace string, candidates []object.Object, named func(object.Object) bool) object.Object {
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
