package olm

import (
	"encoding/json"
	"slices"

	"github.com/relmirror/relmirror/payload/internal/layers"
)

// A filter turns a catalog's objects into those of the filtered catalog.
type filter struct {
	*choice
	keptBundles map[*bundle]bool
}

func newFilter(ch *choice) filter {
	f := filter{choice: ch, keptBundles: map[*bundle]bool{}}
	for _, b := range ch.bundles() {
		f.keptBundles[b] = true
	}
	return f
}

// keepsFrom reports whether a file may hold anything that is kept.
func (f filter) keepsFrom(file string) bool {
	for packageName := range f.catalog.packagesByFile[file] {
		if f.keeps(header{Package: packageName}) {
			return true
		}
	}
	return false
}

// keeps reports whether an object is kept. One of an unknown schema goes with its package, if it has one.
func (f filter) keeps(h header) bool {
	if h.packageName() == "" {
		return true
	}
	if _, kept := f.defaults[h.packageName()]; !kept {
		return false
	}
	switch pkg := f.catalog.packages[h.packageName()]; h.Schema {
	case schemaChannel:
		return f.kept[pkg.channels[h.Name]] != nil
	case schemaBundle:
		return f.keptBundles[pkg.bundles[h.Name]]
	}
	return true
}

// apply returns a kept object as the filtered catalog has it, or nil if nothing of it remains.
func (f filter) apply(h header, raw []byte) ([]byte, error) {
	switch h.Schema {
	case schemaPackage:
		return layers.SetField(raw, "defaultChannel", f.defaults[h.Name])
	case schemaChannel:
		kept := f.kept[f.catalog.packages[h.Package].channels[h.Name]]
		return keepEntries(raw, func(e entry) bool { return kept[e.Name] })
	case schemaDeprecations:
		return keepEntries(raw, func(e struct{ Reference header }) bool {
			e.Reference.Package = h.Package
			return e.Reference.Schema == schemaPackage || f.keeps(e.Reference)
		})
	}
	return raw, nil
}

// keepEntries drops entries, and leaves every field of the others as it is.
func keepEntries[T any](raw []byte, keep func(T) bool) ([]byte, error) {
	var list struct{ Entries []json.RawMessage }
	if err := json.Unmarshal(raw, &list); err != nil {
		return nil, err
	}
	kept := slices.DeleteFunc(list.Entries, func(text json.RawMessage) bool {
		var e T
		return json.Unmarshal(text, &e) == nil && !keep(e)
	})
	if len(kept) == 0 {
		return nil, nil
	}
	return layers.SetField(raw, "entries", kept)
}
