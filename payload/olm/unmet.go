package olm

import (
	"fmt"
	"slices"

	"github.com/relmirror/relmirror/payload"
)

// An unmetRequirement is one that its own catalog does not meet.
type unmetRequirement struct {
	// text says which bundle requires what, and message is that of its problem.
	text, message string
	helps         func(*bundle) bool
}

func (r *resolver) reportUnmet(b *bundle, needed string, helps func(*bundle) bool) {
	u := unmetRequirement{text: b.name + " requires " + needed, helps: helps}
	u.message = u.text + ", which the catalog does not offer"
	hint := "name a catalog that offers it in the same run; if clusters have it already, add to relmirror.yaml: waive: [{code: " + string(CodeUnmet) + "}]"
	if offered := r.catalog.offering(helps); offered != nil {
		u.message = u.text + ", which the maxVersion of package " + offered.pkg.name + " rules out"
		hint = "change that maxVersion so that " + offered.name + " can be taken, or choose another version of " + b.pkg.name
	}
	r.unmet = append(r.unmet, u)
	r.report(r.severity, CodeUnmet, hint, "%s", u.message)
}

// offering returns the bundle that OLM would prefer among those that help, or nil.
func (c *catalog) offering(helps func(*bundle) bool) *bundle {
	for _, o := range c.candidates() {
		if helps(o.bundle) {
			return o.bundle
		}
	}
	return nil
}

// MeetAcross revises the problems of catalogs that go to the same cluster, where OLM resolves a requirement from any of
// them. One that a bundle chosen from another catalog meets becomes a note. Where another catalog only offers such a
// bundle, the hint names its package.
func MeetAcross(results ...*Result) {
	for _, r := range results {
		if r.choice == nil {
			continue
		}
		others := slices.DeleteFunc(slices.Clone(results), func(other *Result) bool { return other == r || other.choice == nil })
		for _, u := range r.choice.unmet {
			if i := slices.IndexFunc(r.Problems, func(p payload.Problem) bool { return p.Message == u.message }); i >= 0 {
				r.Problems[i] = u.revise(r.Problems[i], others)
			}
		}
	}
}

func (u unmetRequirement) revise(p payload.Problem, others []*Result) payload.Problem {
	for _, other := range others {
		chosen := other.choice.bundles()
		if i := slices.IndexFunc(chosen, u.helps); i >= 0 {
			p.Severity, p.Code, p.Hint = payload.Note, CodeDependency, ""
			p.Message = fmt.Sprintf("%s, and %s from %s meets that", u.text, chosen[i].name, other.Catalog.Source)
			return p
		}
	}
	for _, other := range others {
		if b := other.choice.catalog.offering(u.helps); b != nil {
			p.Hint = fmt.Sprintf("%s offers it: take version %s of the package %s from there", other.Catalog.Source, b.version, b.pkg.name)
			break
		}
	}
	return p
}
