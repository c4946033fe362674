package proof

import "strings"

// A node is a key with its value, or without a key a document, list item or bracketed value.
type node struct {
	parent *node
	key    string
	// value is the start of a scalar value, without quotes.
	value string
	// rank orders nodes by indentation: a line closes the nodes whose rank is not below its own.
	rank  int
	depth int
	// opener is the bracket that began the node, if one did.
	opener byte
	// inFlow is set at and below a bracket, where indentation counts for nothing.
	inFlow bool
	// document marks the top of a file, or of a block of text in it.
	document bool
	// table marks a TOML table, whose key is its whole header.
	table bool

	// The values of a mapping's well-known keys.
	apiVersion, kind, name, namespace string
	repository, image                 string
	metadata                          *node
	// registry is the value of a field that puts a host before the names beside it.
	registry string
}

// clip cuts a key or value to more than the length of any name. Each hit below it reads it again, so a huge one would be
// slow.
func clip(s string) string { return s[:min(len(s), 600)] }

// setValue records a key's value, and what that says of the mapping that holds the key.
func (n *node) setValue(value string) {
	if n.value != "" || n.parent == nil {
		return
	}
	value = clip(value)
	n.value = value
	switch key := strings.ToLower(n.key); {
	case key == "apiversion":
		n.parent.apiVersion = value
	case key == "kind":
		n.parent.kind = value
	case key == "namespace":
		n.parent.namespace = value
	case key == "name":
		n.parent.name = value
		if holder := n.parent.holder(); holder.key == "metadata" {
			holder.parent.metadata = n.parent
		}
	case value != "" && (strings.HasSuffix(key, "registry") || key == "hub"):
		n.parent.registry = value
	case key == "image":
		n.parent.image = value
	case key == "repository" || key == "repo":
		n.parent.repository = value
		if n.parent.registry == "" && hasHost(value) {
			n.parent.registry = value
		}
	}
}

// holder returns the key whose value is the mapping n.
func (n *node) holder() *node {
	if n.opener != 0 {
		return n.parent
	}
	return n
}

func hasHost(name string) bool {
	first, _, _ := strings.Cut(name, "/")
	return strings.ContainsAny(first, ".:")
}
