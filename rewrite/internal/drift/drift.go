// Package drift finds the fields in which a live object departs from its manifest.
package drift

import (
	"cmp"
	"maps"
	"slices"

	"github.com/relmirror/relmirror/payload"
)

// A Field is one departure. Want and Live are JSON, and at most one is empty.
type Field struct{ Path, Want, Live string }

// Compare takes three objects as JSON. previous may be empty.
func Compare(manifest, previous, live []byte, s *payload.Schema) ([]Field, error) {
	want, wantErr := decode(manifest)
	old, oldErr := decode(previous)
	have, haveErr := decode(live)
	if err := cmp.Or(wantErr, oldErr, haveErr); err != nil {
		return nil, err
	}
	s, want = cmp.Or(s, noSchema), appliedFields(want)
	return slices.Concat(differences("", want, have, s), leftovers("", appliedFields(old), want, have, s)), nil
}

// Of the metadata, a manifest decides only these. The rest names the object, or is the server's.
var ownMetadata = []string{"labels", "annotations", "finalizers", "ownerReferences"}

// serverAnnotations are annotations that a manifest has only if it was exported from a cluster.
var serverAnnotations = []string{
	"kubectl.kubernetes.io/last-applied-configuration", "deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation",
}

// appliedFields removes from a manifest what applying it does not set.
func appliedFields(manifest value) value {
	fields, _ := manifest.(map[string]value)
	for _, name := range []string{"apiVersion", "kind", "status"} {
		delete(fields, name)
	}
	metadata, _ := fields["metadata"].(map[string]value)
	maps.DeleteFunc(metadata, func(name string, _ value) bool { return !slices.Contains(ownMetadata, name) })
	annotations, _ := metadata["annotations"].(map[string]value)
	maps.DeleteFunc(annotations, func(name string, _ value) bool { return slices.Contains(serverAnnotations, name) })
	return manifest
}

// differences returns what want sets and live lacks or has otherwise.
func differences(path string, want, live value, s *payload.Schema) (found []Field) {
	if want == nil || (isUnset(want, s) && (isUnset(live, s) || isDefault(live, s))) {
		return nil
	}
	switch want := want.(type) {
	case map[string]value:
		fields, isMap := live.(map[string]value)
		if !isMap && live != nil {
			break
		}
		for _, name := range slices.Sorted(maps.Keys(want)) {
			found = append(found, differences(fieldPath(path, name), want[name], fields[name], fieldSchema(s, name))...)
		}
		if isMap || len(found) > 0 {
			return found
		}
	case []value:
		elements, isList := live.([]value)
		if s.Unordered && (isList || (live == nil && len(want) > 0)) {
			return elementDifferences(path, want, elements, s)
		}
		if isList && len(elements) == len(want) {
			for i := range want {
				found = append(found, differences(indexPath(path, i), want[i], elements[i], itemSchema(s))...)
			}
			return found
		}
	default:
		if canonical(want, s) == canonical(live, s) {
			return nil
		}
	}
	return []Field{{Path: path, Want: encode(want), Live: encode(live)}}
}

func byIdentity(elements []value, list *payload.Schema) map[string][]value {
	index := map[string][]value{}
	for _, element := range elements {
		id := identity(element, list)
		index[id] = append(index[id], element)
	}
	return index
}

// elementDifferences compares each element of a merged list with the live one that has its key. The server
// accepts a repeated key, and then the nearest counts.
func elementDifferences(path string, want, live []value, list *payload.Schema) (found []Field) {
	index := byIdentity(live, list)
	for _, element := range want {
		at := elementPath(path, element, list)
		nearest := []Field{{Path: at, Want: encode(element)}}
		for i, candidate := range index[identity(element, list)] {
			if fields := differences(at, element, candidate, itemSchema(list)); i == 0 || len(fields) < len(nearest) {
				nearest = fields
			}
		}
		found = append(found, nearest...)
	}
	return found
}

// leftovers returns what old set, want does not, and live still has.
func leftovers(path string, old, want, live value, s *payload.Schema) (found []Field) {
	if isUnset(old, s) || isUnset(live, s) || (isUnset(want, s) && isDefault(live, s)) {
		return nil
	}
	switch old := old.(type) {
	case map[string]value:
		wanted, _ := want.(map[string]value)
		fields, _ := live.(map[string]value)
		for _, name := range slices.Sorted(maps.Keys(old)) {
			if field := withExactDefault(fieldSchema(s, name), fields); field.Alias == "" || wanted[field.Alias] == nil {
				found = append(found, leftovers(fieldPath(path, name), old[name], wanted[name], fields[name], field)...)
			}
		}
		// An empty structure can mean something by being there.
		if len(old) > 0 || len(fields) > 0 {
			return found
		}
	case []value:
		wanted, _ := want.([]value)
		elements, _ := live.([]value)
		if s.Unordered {
			return leftoverElements(path, old, wanted, elements, s)
		}
		// If the live list has another length than the manifest's, differences has reported it.
		if want != nil && len(wanted) == len(elements) {
			for i := range min(len(old), len(wanted)) {
				found = append(found, leftovers(indexPath(path, i), old[i], wanted[i], elements[i], itemSchema(s))...)
			}
		}
	}
	if want == nil {
		return []Field{{Path: path, Live: encode(live)}}
	}
	return found
}

func leftoverElements(path string, old, want, live []value, list *payload.Schema) (found []Field) {
	wanted, present := byIdentity(want, list), byIdentity(live, list)
	for _, element := range old {
		id, at := identity(element, list), elementPath(path, element, list)
		switch {
		case len(present[id]) == 0, isDefault(present[id][0], itemSchema(list)):
		case len(wanted[id]) == 0:
			found = append(found, Field{Path: at, Live: encode(present[id][0])})
		default:
			found = append(found, leftovers(at, element, wanted[id][0], present[id][0], itemSchema(list))...)
		}
	}
	return found
}
