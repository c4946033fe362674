package find

import (
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan/internal/operator"
	"github.com/relmirror/relmirror/payload/scan/internal/rules"
	"github.com/relmirror/relmirror/payload/scan/internal/shape"
	"github.com/relmirror/relmirror/payload/scan/internal/tree"
)

// installedObject handles an object that is installed as it stands: one that is not embedded, a sample or a template.
// The first scan of a release collects it, and later ones add the operands that were worked out for it in between.
func (w *walker) installedObject(n *tree.Node) {
	number := w.objects
	w.objects++
	first := len(w.out.Matches)
	for _, operand := range w.part.Operands[number] {
		w.addOperand(n, operand)
	}
	w.separateInsertions(w.out.Matches[first:])
	if !w.cfg.CollectObjects {
		return
	}
	switch o := operator.Read(n, w.object.rules(), w.filledText); {
	case o == nil:
	case o.IsWorkload() && !w.cfg.CollectWorkloads:
		w.out.OmitsWorkloads = true
	default:
		o.Origin = w.origin(n.Start(), place{})
		if w.out.Objects == nil {
			w.out.Objects = map[int]*operator.Object{}
		}
		w.out.Objects[number] = o
	}
}

// filledText returns a scalar's value, with the user's variables in place of its placeholders.
func (w *walker) filledText(n *tree.Node) string {
	if len(w.cfg.Vars) == 0 || !strings.Contains(n.Value, "$") {
		return n.Value
	}
	return w.field(n).String()
}

// addOperand adds the match for an image that an operator starts for the object n.
func (w *walker) addOperand(n *tree.Node, operand operator.Operand) {
	ref, err := payload.ParseRef(operand.String())
	if err != nil {
		return // Only a definition's defaults get here, and the scanner reads those fields as they stand.
	}
	if !shape.Cut(operand.String()).Versioned() {
		ref.Tag = ""
	}
	// These fields are parts of this image, and no references by themselves.
	for _, path := range operand.Reads {
		if field, rest := descend(n, path); len(rest) == 0 {
			w.document.defining[field] = true
		}
	}
	s, at := segments{{text: operand.String()}}, n
	if operand.Field != nil {
		holder, rest := descend(n, operand.Field[:len(operand.Field)-1])
		keys := rules.Keys(rules.Format(slices.Concat(rest, operand.Field[len(operand.Field)-1:])))
		if s = w.repositoryField(holder, operand.Start, keys...); operand.Rest != "" {
			s = append(s, segment{text: operand.Rest})
		}
		if field := holder.Get(keys...); field.HasText() {
			at = field
		}
	}
	origin := w.origin(at.Start(), place{role: payload.RoleImplied})
	origin.Field, origin.Why = rules.Format(operand.Block), operand.Why
	if operand.Field != nil {
		origin.Field = rules.Format(operand.Field)
	}
	w.out.Matches = append(w.out.Matches, Match{Ref: ref, Origin: origin, segments: s, tagOnly: true})
}

// separateInsertions deals with different fields that one object's operands would add at the same place. In an empty YAML
// mapping they need commas. Where they cannot stand side by side, none is added: one alone may send another image astray.
func (w *walker) separateInsertions(matches []Match) {
	for _, a := range matches {
		for _, b := range matches {
			x, y := &a.segments[0], &b.segments[0]
			if x.before == "" || x.at != y.at || x.before == y.before {
				continue
			}
			xKey, _, _ := strings.Cut(x.before, ":")
			yKey, _, _ := strings.Cut(y.before, ":")
			needsComma := !strings.HasSuffix(x.after, " ") && !strings.HasSuffix(x.after, "\n")
			if xKey == yKey || (needsComma && w.part.form != formYAML) {
				for _, m := range matches {
					m.segments[0].shared = m.segments[0].shared || m.segments[0].before != ""
				}
				return
			}
			if needsComma {
				x.after += ", "
			}
		}
	}
}

// descend follows path as far as n has it, and returns the steps that remain.
func descend(n *tree.Node, path []rules.Step) (*tree.Node, []rules.Step) {
	for i, step := range path {
		next := n.Get(step.Key)
		if items := n.Items(); step.Index >= 0 && step.Index < len(items) {
			next = items[step.Index]
		}
		if next == nil || next.Kind == tree.Null {
			return n, path[i:]
		}
		n = next
	}
	return n, nil
}

// leftToNodes reports whether m is an operand that no field can point at the mirror, and that the node configuration
// redirects instead. That works only if the mirror has the same image under the same tag.
func (m Match) leftToNodes(to *payload.Renamer) bool {
	if m.Origin.Role != payload.RoleImplied || !m.segments[0].fixed() {
		return false
	}
	target, _ := to.RenameByTag(m.Ref)
	return IsBase(m.Ref) || (target.Repo == to.Mirror().Repo(m.Ref.Repo) && (target.Tag == m.Ref.Tag || m.Ref.Digest != ""))
}
