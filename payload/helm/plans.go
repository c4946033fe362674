package helm

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
)

// A use is one reference in the rendering, and what probing has shown about the values that it is made of.
type use struct {
	location location
	index    int // among the references at the location
	source   payload.Ref
	form     form
	// want is its name in the mirror, and byTag that name for a chart with no room for a digest.
	want, byTag payload.Ref

	names  []namePattern
	tag    *tagSlot
	digest *digestSlot

	plans  []plan // left to try, best first
	solved bool
}

// stays reports whether the reference is to be left as it is.
func (u *use) stays() bool { return u.want == u.source }

// isJoined reports whether something other than the chart puts the reference together from several values.
func (u *use) isJoined() bool { return u.form.values > 1 }

// isBrokenIn reports whether v undoes u's renaming, or changes a form that u must keep even if it is not renamed.
func (u *use) isBrokenIn(v *view) bool {
	if u.solved {
		return !v.shows(u, u.accepts)
	}
	return u.form.tagOnly && !v.shows(u, func(got payload.Ref) bool { return (got.Digest == "") == (u.source.Digest == "") })
}

// accepts reports whether got pulls the right image from the mirror. Beside a digest, the tag is not read.
func (u *use) accepts(got payload.Ref) bool {
	if got.Digest != "" {
		return got.Repo == u.want.Repo && got.Digest == u.want.Digest
	}
	return got == u.byTag
}

// A plan is one set of edits to the values that might point a reference at the mirror.
type plan struct {
	edits
	// pins is set if the plan is meant to give the reference its digest.
	pins bool
	// lenient plans may also change other things. They are the last resort.
	lenient bool
}

func (p plan) succeeded(u *use, v *view) bool {
	return v.shows(u, func(got payload.Ref) bool { return u.accepts(got) && (!p.pins || got.Digest != "") })
}

// An assignment gives a text to each slot of a name pattern. The last slot can take a tag and a digest as well.
type assignment struct {
	namePattern
	texts []string
}

// plansFor returns the ways to rename u: those that keep the digest first.
func (s *search) plansFor(u *use) []plan {
	var plans []plan
	for _, n := range s.assignmentsFor(u) {
		for _, p := range s.versionsFor(u, n) {
			repeated := slices.ContainsFunc(plans, func(have plan) bool { return have.pins == p.pins && maps.Equal(have.texts, p.texts) })
			if !repeated {
				plans = append(plans, p)
			}
		}
	}
	pinning := slices.DeleteFunc(slices.Clone(plans), func(p plan) bool { return !p.pins })
	return append(pinning, slices.DeleteFunc(plans, func(p plan) bool { return p.pins })...)
}

// assignmentsFor returns the ways to write u's repository in the mirror into the slots of its name patterns.
func (s *search) assignmentsFor(u *use) []assignment {
	var assignments []assignment
	for _, f := range u.names {
		options := f.assignments(u.want.Repo.String())
		// A first slot that other images share, such as a global registry, gets the text that suits most of them.
		slices.SortStableFunc(options, func(a, b assignment) int {
			return cmp.Or(cmp.Compare(s.compatibleUses(b), s.compatibleUses(a)), cmp.Compare(a.changes(), b.changes()))
		})
		assignments = append(assignments, options[:min(len(options), 3)]...)
		if last := len(f.slots) - 1; last > 0 && f.literals[last+1] == "" {
			// Some templates leave out the other parts if the last has a slash, or if they are empty.
			whole := u.want.Repo.String()
			if len(options) > 0 {
				assignments = append(assignments, assignment{f, append(slices.Clone(options[0].texts[:last]), whole)})
			}
			assignments = append(assignments, assignment{namePattern{slots: f.slots[last:]}, []string{whole}}, assignment{f, append(make([]string, last), whole)})
		}
	}
	return assignments
}

// assignments returns every way to fill f's slots so that it gives name, cutting name only at f's literals.
func (f namePattern) assignments(name string) []assignment {
	var assignments []assignment
	var fill func(rest string, texts []string)
	fill = func(rest string, texts []string) {
		rest, fits := strings.CutPrefix(rest, f.literals[len(texts)])
		if !fits || len(texts) == len(f.slots) {
			if fits && rest == "" {
				assignments = append(assignments, assignment{f, texts})
			}
			return
		}
		for end := 1; end <= len(rest); end++ {
			if end == len(rest) || strings.ContainsRune("/-", rune(rest[end])) {
				fill(rest[end:], append(slices.Clip(texts), rest[:end]))
			}
		}
	}
	fill(name, nil)
	return assignments
}

func (n assignment) changes() int {
	count := 0
	for i, one := range n.slots {
		if name, _ := one.nameAndVersion(); strings.TrimSuffix(name, "/") != n.texts[i] {
			count++
		}
	}
	return count
}

// compatibleUses counts the uses whose name starts with n's first slot, and whose name in the mirror starts with n's text
// for it.
func (s *search) compatibleUses(n assignment) int {
	count := 0
	for _, u := range s.uses {
		shares := slices.ContainsFunc(u.names, func(f namePattern) bool { return f.slots[0] == n.slots[0] })
		if shares && strings.HasPrefix(u.want.Repo.String(), n.texts[0]+"/") {
			count++
		}
	}
	return count
}

// edits returns the assignment as edits, with version appended to its last slot.
func (n assignment) edits(version string) edits {
	e := newEdits()
	for i, one := range n.slots {
		e.texts[one] = n.texts[i]
		if strings.HasSuffix(one.text, "/") && n.texts[i] != "" {
			e.texts[one] += "/"
		}
	}
	e.texts[n.slots[len(n.slots)-1]] += version
	return e
}

func versionOf(ref payload.Ref) string { return strings.TrimPrefix(ref.String(), ref.Repo.String()) }

// versionsFor returns a plan for each way to add u's tag and digest to the assignment n.
func (s *search) versionsFor(u *use, n assignment) []plan {
	last := n.slots[len(n.slots)-1]
	inline := []plan{
		{edits: n.edits(versionOf(u.want)), pins: u.want.Digest != ""},
		{edits: n.edits(versionOf(u.byTag)), pins: u.byTag.Digest != ""},
	}
	if _, version := last.nameAndVersion(); version != "" {
		if u.digest != nil && u.want.Digest != "" {
			tagAlone := versionOf(payload.Ref{Repo: u.byTag.Repo, Tag: u.byTag.Tag})
			inline = slices.Insert(inline, 0, plan{edits: n.edits(tagAlone).with(u.digest.edits(u.want)), pins: true})
		}
		return inline
	}
	var plans []plan
	for _, p := range s.splitVersions(u) {
		p.edits = n.edits("").with(p.edits)
		plans = append(plans, p)
	}
	switch {
	case last.text == "" && !strings.HasPrefix(strings.ToLower(last.path.key()), "repo"):
		return append(inline, plans...) // An override usually replaces the version too.
	case u.tag == nil, len(u.names[0].slots) > 1 && n.texts[len(n.texts)-1] == u.want.Repo.String():
		return append(plans, inline...)
	}
	return plans
}

// splitVersions returns the ways to give u its tag and digest through slots of their own.
func (s *search) splitVersions(u *use) []plan {
	var plans []plan
	tagged := newEdits()
	if s.ownsTag(u, mirrorTagOf) {
		tagged = u.tagEdits("")
	}
	if u.want.Digest != "" {
		if u.digest != nil && s.ownsDigest(u) {
			pinned := u.digest.edits(u.want)
			plans = append(plans, plan{edits: pinned.with(tagged), pins: true}, plan{edits: pinned, pins: true})
		}
		if u.source.Digest == u.want.Digest {
			plans = append(plans, plan{edits: newEdits(), pins: true})
		}
		if u.tag != nil && u.tag.suffix == "" && s.ownsTag(u, digestOf) {
			plans = append(plans, plan{edits: u.tagEdits("@" + u.want.Digest.String()), pins: true})
		}
	}
	if u.digest != nil && u.source.Digest != "" {
		tagged = tagged.with(u.digest.edits(u.byTag))
	}
	return append(plans, plan{edits: tagged, pins: u.byTag.Digest != ""})
}

// ownsTag reports whether u can change its tag slot: every use that shares the slot wants the same text in it.
func (s *search) ownsTag(u *use, wanted func(*use) string) bool {
	return u.tag != nil && !slices.ContainsFunc(s.uses, func(other *use) bool {
		return other.tag != nil && other.tag.slot == u.tag.slot && wanted(other) != wanted(u)
	})
}

func (s *search) ownsDigest(u *use) bool {
	return !slices.ContainsFunc(s.uses, func(other *use) bool {
		return other.digest != nil && other.digest.slot == u.digest.slot && other.want.Digest != u.want.Digest
	})
}

func digestOf(u *use) string { return u.want.Digest.String() }

func mirrorTagOf(u *use) string { return u.tagEdits("").texts[u.tag.slot] }

// tagEdits gives u its tag in the mirror, followed by after.
func (u *use) tagEdits(after string) edits {
	e := newEdits()
	switch tag := cmp.Or(u.byTag.Tag, u.source.Tag); {
	case u.tag == nil || tag == "":
	case tag == u.source.Tag && after == "" && !strings.Contains(u.tag.text, "@"):
		e.texts[u.tag.slot] = u.tag.text
	default:
		e.texts[u.tag.slot] = strings.TrimSuffix(strings.TrimPrefix(tag, u.tag.prefix), u.tag.suffix) + after
	}
	return e
}

func (d *digestSlot) edits(ref payload.Ref) edits {
	e := newEdits()
	e.texts[d.slot] = formatDigest(ref.Digest, d.bare)
	if ref.Digest != "" {
		e.on = d.switches
	}
	return e
}
