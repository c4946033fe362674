package proof

import (
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
)

// waived holds the names that may stay upstream: the user excluded or waived them, or their registry answered 404.
type waived struct {
	options       payload.Options
	notImageRules []notImageRule
	refs          map[payload.Ref]string
	// repos are by file, for a name whose tag stands in a field of its own.
	repos map[repoInFile]string
	// lines has, by file and line, the texts that were accepted as they are.
	lines map[payload.Origin][]string
}

type repoInFile struct {
	repo payload.Repo
	file string
}

const (
	reasonExcluded = "it is excluded"
	reasonDropped  = "its registry does not have it"
	reasonWaived   = "it is waived"
)

func newWaived(inv *payload.Inventory) *waived {
	w := &waived{options: inv.Options, refs: map[payload.Ref]string{}, repos: map[repoInFile]string{}, lines: map[payload.Origin][]string{}}
	w.notImageRules = compileNotImageRules(inv.Options.Rules)
	for _, img := range inv.Dropped {
		w.add(img.Source, img.Origins, reasonDropped)
	}
	mirrored := map[payload.Ref]bool{}
	for _, img := range inv.Images {
		mirrored[img.Source] = true
	}
	for _, waiver := range inv.Waivers {
		ref, err := payload.ParseRef(waiver.Image)
		switch {
		case err == nil && waiver.Code == payload.CodeExcluded:
			w.add(ref, waiver.Origins, reasonExcluded)
		case err == nil && mirrored[ref] && waiver.Code != payload.CodeUpstream && waiver.Code != payload.CodeConflict:
			// A foreign or trimmed image is mirrored all the same, and must be rewritten.
		default:
			for _, o := range waiver.Origins {
				line := payload.Origin{File: o.File, Line: o.Line}
				w.lines[line] = append(w.lines[line], waiver.Image)
			}
		}
	}
	return w
}

func (w *waived) add(ref payload.Ref, origins []payload.Origin, reason string) {
	w.refs[ref] = reason
	for _, o := range origins {
		w.repos[repoInFile{ref.Repo, o.File}] = reason
	}
}

// reason says why h may stay at a file and line, or is empty.
func (w *waived) reason(h hit, at payload.Origin, p place) string {
	if slices.ContainsFunc(w.notImageRules, func(d notImageRule) bool { return d.covers(p) }) {
		return "a rule says that the field holds no image"
	}
	ref := h.ref
	if !h.versioned() {
		if reason := w.repos[repoInFile{ref.Repo, at.File}]; reason != "" {
			return reason
		}
		ref.Tag = "latest"
	}
	if _, excluded := payload.MatchAny(w.options.Exclude, ref); excluded {
		return reasonExcluded
	}
	// One line can hold a whole encoded file, so a waiver excuses only the name that it spells.
	spells := func(text string) bool { return strings.Contains(text, strings.TrimPrefix(ref.Repo.Path, "library/")) }
	if slices.ContainsFunc(w.lines[at], spells) || (h.templated && w.options.AllowUnresolved) {
		return reasonWaived
	}
	return w.refs[ref]
}
