package find

import (
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan/internal/rules"
	"github.com/relmirror/relmirror/payload/scan/internal/shape"
	"github.com/relmirror/relmirror/payload/scan/internal/tree"
)

// An optional place is one that nothing pulls from as the release stands. Its images are still mirrored and rewritten, since
// a user may turn it on, but they are guesses, and what is wrong there is only a note.

// optInBecause returns why the value of a key in the mapping n is an opt-in template, or "".
func (w *walker) optInBecause(n *tree.Node, key string) string {
	if len(w.parents) > 1 && w.object.kind == "ConfigMap" {
		// A controller applies its default templates, and any other only to a pod that asks for it.
		config := w.parents[len(w.parents)-2].node
		defaults := config.Get("defaultTemplates")
		if defaults != nil && config.Get("templates") == n && !slices.ContainsFunc(defaults.Items(), func(name *tree.Node) bool { return name.Value == key }) {
			return "the template " + key + " is not among the defaultTemplates"
		}
	}
	return ""
}

// disabledBecause returns why n is a component of a custom resource that is turned off, or "". A chart's values do not
// count, since a template may use an image whatever the key beside it says.
func (w *walker) disabledBecause(n *tree.Node) string {
	if w.depth > 0 || w.inTemplate || !strings.Contains(w.object.group, ".") || n.Str("enabled") != "false" ||
		slices.ContainsFunc(w.path, func(step rules.Step) bool { return strings.HasPrefix(step.Key, "values") }) {
		return ""
	}
	return "its component has enabled: false"
}

// makeOptional marks an origin as that of an optional place.
func makeOptional(o *payload.Origin, because string) {
	o.Role, o.Guess, o.Why = payload.RoleOptional, true, o.Why+", but "+because
}

// withoutFilledIn drops the problems of the run-time expressions that one of matches fills in. Of the branches that
// give one field, it keeps the first.
func withoutFilledIn(problems []pending, matches []Match) []pending {
	reported := map[string]bool{}
	return slices.DeleteFunc(problems, func(p pending) bool {
		if !p.runTime || !shape.IsTemplate(p.Image) {
			return false
		}
		field := p.Origins[0].Field
		drop := reported[field] || isFilledFrom(p.Image, matches)
		reported[field] = reported[field] || !drop
		return drop
	})
}

// isFilledFrom reports whether one of matches is the setting that a template's expression stands for, as global.proxy.image
// is for {{ .ProxyImage }} and for {{ .Values.global.proxy.image }}.
func isFilledFrom(expression string, matches []Match) bool {
	words := strings.Fields(strings.Trim(expression, "{}-() "))
	if len(words) == 0 {
		return false
	}
	setting := lettersOf(strings.TrimPrefix(words[len(words)-1], ".Values"))
	return setting != "image" && strings.HasSuffix(setting, "image") && slices.ContainsFunc(matches, func(m Match) bool {
		return strings.HasSuffix(strings.TrimSuffix(lettersOf(m.Origin.Field), "image")+"image", setting)
	})
}

func lettersOf(name string) string {
	return strings.Map(func(r rune) rune {
		if r < 'a' || r > 'z' {
			return -1
		}
		return r
	}, strings.ToLower(name))
}
