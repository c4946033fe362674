package helm

import (
	"cmp"
	"maps"
	"slices"
)

// edits are changes to a chart's values: new texts for slots, and booleans to set to true.
type edits struct {
	// texts also holds the slots that must stay as they are.
	texts map[*slot]string
	on    []valuePath
}

func newEdits() edits { return edits{texts: map[*slot]string{}} }

// with returns e and more together.
func (e edits) with(more edits) edits {
	all := edits{texts: map[*slot]string{}, on: slices.Concat(e.on, more.on)}
	maps.Copy(all.texts, e.texts)
	maps.Copy(all.texts, more.texts)
	return all
}

func (e edits) agrees(other edits) bool {
	for s, text := range other.texts {
		if have, set := e.texts[s]; set && have != text {
			return false
		}
	}
	return true
}

// changed returns the slots that get a new text, later words of a value first.
func (e edits) changed() []*slot {
	var slots []*slot
	for s, text := range e.texts {
		if text != s.text {
			slots = append(slots, s)
		}
	}
	slices.SortFunc(slots, func(a, b *slot) int { return cmp.Or(slices.Compare(a.path, b.path), cmp.Compare(b.offset, a.offset)) })
	return slots
}

// apply returns values with the edits made. effective is values with the chart's defaults filled in.
func (e edits) apply(values, effective table) table {
	var tree any = values
	edited := map[string]string{}
	for _, s := range e.changed() {
		whole, started := edited[s.path.id()]
		if !started {
			whole, started = s.path.in(effective).(string)
		}
		if !started {
			whole = s.text // a number, or nothing
		}
		whole = whole[:s.offset] + e.texts[s] + whole[s.offset+len(s.text):]
		edited[s.path.id()] = whole
		tree = s.path.set(tree, effective, whole)
	}
	for _, path := range e.on {
		tree = path.set(tree, effective, true)
	}
	return tree.(table) // set keeps the type of a table.
}
