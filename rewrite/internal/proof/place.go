package proof

import (
	"slices"

	"github.com/relmirror/relmirror/payload"
)

// A place is where a hit stands.
type place struct {
	// path runs from the file's root inwards, through every layer.
	path    []*node
	comment bool
}

// innermost returns the nearest key, or a node with nothing set.
func (p place) innermost() *node {
	for _, n := range slices.Backward(p.path) {
		if n.key != "" {
			return n
		}
	}
	return &node{parent: &node{}}
}

// under reports whether any of keys is on the path.
func (p place) under(keys ...string) bool {
	return slices.ContainsFunc(p.path, func(n *node) bool { return slices.Contains(keys, n.key) })
}

// object gives "Kind namespace/name" of the outermost object that has a name.
func (p place) object() string {
	for _, n := range p.path {
		if n.kind != "" && n.metadata != nil {
			return payload.Object{Kind: n.kind, Namespace: n.metadata.namespace, Name: n.metadata.name}.String()
		}
	}
	return ""
}

func keysOf(path []*node) (keys []string) {
	for _, n := range path {
		if n.key != "" {
			keys = append(keys, n.key)
		}
	}
	return keys
}
