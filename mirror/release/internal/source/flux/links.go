package flux

import (
	"cmp"
	"fmt"
	"path"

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

func linksOf(f *source.Finder, from object.Object, refs object.Value) (links []link) {
	for _, ref := range refs.Items() {
		links = append(links, linkOf(f, from, ref))
	}
	return links
}

func linkOf(f *source.Finder, from object.Object, ref object.Value) link {
	l := link{ref: ref, kind: ref.Get("kind").String(), namespace: cmp.Or(ref.Get("namespace").String(), from.Namespace), name: ref.Get("name").String()}
	switch {
	case l.kind == "ConfigMap" || l.kind == "Secret":
		l.target = f.Named(from, "", l.kind, l.namespace, l.name)
	case l.kind == "ExternalArtifact" && from.Kind != "ArtifactGenerator":
		l.target = f.Nearest(from, l.namespace, f.All(generatorGroup, "ArtifactGenerator"), func(o object.Object) bool { return generated(o, l.name).Exists() })
		l.further = linksOf(f, l.target, l.target.Get("spec", "sources"))
	default:
		l.target = f.Named(from, sourceGroup, l.kind, l.namespace, l.name)
		if l.kind == "HelmChart" && from.Kind == "HelmRelease" {
			l.further = []link{linkOf(f, l.target, l.target.Get("spec", "sourceRef"))}
		}
	}
	return l
}
