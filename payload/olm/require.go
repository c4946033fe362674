package olm

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/blang/semver/v4"

	"github.com/relmirror/relmirror/payload"
)

type api struct{ Group, Version, Kind string }

// A requirement describes a bundle that must be installed beside the one that has it.
type requirement struct {
	text string
	// met is nil for a rule that only OLM can evaluate.
	met func(*bundle) bool
	// parts are set where all of several requirements hold, which different bundles may meet.
	parts []requirement
}

// A constraint is the value of an olm.constraint property.
type constraint struct {
	Package       *packageConstraint
	GVK           *api
	All, Any, Not *struct{ Constraints []constraint }
}

type packageConstraint struct {
	// OLM's documentation has Name where its code has PackageName.
	PackageName, Name string
	VersionRange      string
}

func parseRequirement(property string, value json.RawMessage) (requirement, error) {
	var c constraint
	var err error
	switch property {
	case "olm.package.required":
		err = json.Unmarshal(value, &c.Package)
	case "olm.gvk.required":
		err = json.Unmarshal(value, &c.GVK)
	default:
		err = json.Unmarshal(value, &c)
	}
	if err != nil {
		return requirement{}, err
	}
	return c.requirement()
}

func (c constraint) requirement() (requirement, error) {
	switch {
	case c.Package != nil:
		return c.Package.requirement()
	case c.GVK != nil:
		text := fmt.Sprintf("the API %s/%s %s", c.GVK.Group, c.GVK.Version, c.GVK.Kind)
		return requirement{text: text, met: func(b *bundle) bool { return slices.Contains(b.provides, *c.GVK) }}, nil
	case c.All != nil:
		parts, err := requirements(c.All.Constraints)
		return requirement{text: describe(parts, " and "), parts: parts}, err
	case c.Any != nil:
		options, err := requirements(c.Any.Constraints)
		r := requirement{text: describe(options, " or ")}
		if options = slices.DeleteFunc(options, func(o requirement) bool { return o.met == nil }); len(options) > 0 {
			r.met = func(b *bundle) bool {
				return slices.ContainsFunc(options, func(o requirement) bool { return o.met(b) })
			}
		}
		return r, err
	case c.Not != nil:
		// What must be absent needs no image.
		return requirement{text: "an absence", parts: []requirement{}}, nil
	}
	return requirement{text: "a CEL rule"}, nil
}

func (p packageConstraint) requirement() (requirement, error) {
	name := cmp.Or(p.PackageName, p.Name)
	inRange, err := semver.ParseRange(cmp.Or(p.VersionRange, ">=0.0.0-0"))
	if err != nil {
		return requirement{}, fmt.Errorf("the range %q: %w", p.VersionRange, err)
	}
	text := strings.TrimSpace("the package " + name + " " + p.VersionRange)
	return requirement{text: text, met: func(b *bundle) bool { return b.pkg.name == name && inRange(b.version) }}, nil
}

func requirements(constraints []constraint) ([]requirement, error) {
	all := make([]requirement, len(constraints))
	for i, c := range constraints {
		var err error
		if all[i], err = c.requirement(); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func describe(all []requirement, separator string) string {
	texts := make([]string, len(all))
	for i, r := range all {
		texts[i] = r.text
	}
	return strings.Join(texts, separator)
}

// A candidate is a bundle in a channel.
type candidate struct {
	channel *channel
	bundle  *bundle
}

// candidates returns the entries of the valid packages in OLM's order of preference: default channels,
// then heads, then higher versions.
func (c *catalog) candidates() []candidate {
	if c.ranked == nil {
		c.ranked = c.rankCandidates()
	}
	return c.ranked
}

func (c *catalog) rankCandidates() []candidate {
	var candidates []candidate
	for _, pkg := range c.packages {
		if pkg.validate() != nil {
			continue
		}
		for _, ch := range pkg.channels {
			for _, e := range ch.entries {
				candidates = append(candidates, candidate{ch, pkg.bundles[e.Name]})
			}
		}
	}
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.bundle.pkg.name, b.bundle.pkg.name),
			compareBundles(b.bundle, a.bundle), compareChannels(a.channel, b.channel))
	})
	return candidates
}

func (o candidate) rank() int {
	rank := 0
	if o.channel.name != o.channel.pkg.defaultChannel {
		rank += 2
	}
	if o.bundle.name != o.channel.head {
		rank++
	}
	return rank
}

// A resolver adds to a choice until its bundles' requirements are met.
type resolver struct {
	*choice
	candidates []candidate
	chosen     []*bundle
	// severity is that of a requirement which the catalog does not meet.
	severity payload.Severity
}

func (ch *choice) followRequirements(unmet payload.Severity) {
	r := &resolver{choice: ch, candidates: ch.catalog.candidates(), severity: unmet}
	done := map[*bundle]bool{}
	for {
		r.chosen = ch.bundles()
		pending := slices.DeleteFunc(slices.Clone(r.chosen), func(b *bundle) bool { return done[b] })
		if len(pending) == 0 {
			return
		}
		for _, b := range pending {
			done[b] = true
			for _, needed := range b.requires {
				r.meet(b, needed)
			}
		}
		leftOut := len(ch.leftOut)
		if ch.connect(); len(ch.leftOut) > leftOut {
			clear(done) // A bundle that met a requirement may be gone.
		}
	}
}

func (r *resolver) meet(b *bundle, needed requirement) {
	if needed.parts != nil {
		for _, part := range needed.parts {
			r.meet(b, part)
		}
		return
	}
	if needed.met == nil {
		r.report(payload.Warning, CodeUnmet, "add the packages that meet the requirement with --package", "%s requires %s, which only OLM can evaluate", b.name, needed.text)
		return
	}
	// One version of a package is installed at a time, so another version of b's own cannot help it.
	helps := func(other *bundle) bool { return (other == b || other.pkg != b.pkg) && needed.met(other) }
	if slices.ContainsFunc(r.chosen, helps) {
		return
	}
	i := slices.IndexFunc(r.candidates, func(o candidate) bool { return helps(o.bundle) && r.mayTake(o.channel, o.bundle.name) })
	if i < 0 {
		r.reportUnmet(b, needed.text, helps)
		return
	}
	taken := r.candidates[i]
	r.keep(taken.channel, taken.bundle.name)
	r.chosen = append(r.chosen, taken.bundle)
	r.report(payload.Note, CodeDependency, "", "taking %s from channel %s: %s requires %s", taken.bundle.name, taken.channel.name, b.name, needed.text)
}
