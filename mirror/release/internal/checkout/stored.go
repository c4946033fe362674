package checkout

import (
	"net/url"
	"strings"
	"unicode/utf8"
)

// escapeMark starts a name that is percent-encoded. No file's name holds it.
const escapeMark = "\x00"

// Escaped returns t in the form in which it is stored as JSON, whose strings cannot hold a name that is not UTF-8.
func (t Tree) Escaped() Tree {
	return t.withNames(func(name string) string {
		if utf8.ValidString(name) {
			return name
		}
		return escapeMark + url.PathEscape(name)
	})
}

// Unescaped undoes [Tree.Escaped]. A name that Escaped cannot have written stays as it is.
func (t Tree) Unescaped() Tree {
	return t.withNames(func(name string) string {
		encoded, marked := strings.CutPrefix(name, escapeMark)
		if raw, err := url.PathUnescape(encoded); marked && err == nil {
			return raw
		}
		return name
	})
}

// withNames returns a copy of t in which each stored name is changed.
func (t Tree) withNames(change func(string) string) Tree {
	changed := t
	changed.Tops, changed.Folders, changed.Sources, changed.Links = nil, nil, nil, map[string]string{}
	for _, name := range t.Tops {
		changed.Tops = append(changed.Tops, change(name))
	}
	for _, name := range t.Folders {
		changed.Folders = append(changed.Folders, change(name))
	}
	for name, target := range t.Links {
		changed.Links[change(name)] = change(target)
	}
	for _, s := range t.Sources {
		changed.Sources = append(changed.Sources, Source{Path: change(s.Path), File: change(s.File), Root: change(s.Root)})
	}
	return changed
}
