package helm

import (
	"context"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan"
)

// A search looks for the values that point a chart's references at the mirror. It probes which values
// each reference is made of, derives plans from that, and keeps those that a rendering confirms.
// Each rendering probes or tries all references at once, so their number does not grow with the chart.
type search struct {
	renderer      *renderer
	opts          scan.Options
	values        table // the user's
	effective     table
	original      *view
	effectChecker *effectChecker

	candidates *candidates
	uses       []*use
	// optIns are the values that must be true before the chart accepts images other than its own.
	optIns []valuePath
	chosen edits
}

// bitnamiOptIn turns off the check with which Bitnami's charts fail on a changed image.
var bitnamiOptIn = valuePath{"global", "security", "allowInsecureImages"}

func (s *search) findUses(to *payload.Renamer) {
	var refs []payload.Ref
	for _, at := range s.original.sortedLocations() {
		for i, found := range s.original.locations[at] {
			u := &use{location: at, index: i, source: found.ref, form: found.form}
			if u.setTargets(to) {
				u.solved = u.stays()
				s.uses, refs = append(s.uses, u), append(refs, u.source)
			}
		}
	}
	s.candidates = findCandidates(s.renderer, s.effective, refs)
	if s.candidates.words[bitnamiOptIn.key()] {
		s.optIns = []valuePath{bitnamiOptIn}
	}
}

// setTargets sets u's names in the mirror. It reports false for a base that has no image in the mirror, which the scanner
// has already reported.
func (u *use) setTargets(to *payload.Renamer) bool {
	if u.source.Tag == "" && u.source.Digest == "" {
		repo, mirrored := to.RenameRepo(u.source.Repo)
		u.want, u.byTag = payload.Ref{Repo: repo}, payload.Ref{Repo: repo}
		return mirrored && to.Mirror().Tag(u.source.Repo, "latest") == "latest"
	}
	u.byTag, _ = to.RenameByTag(u.source)
	if u.want = u.byTag; !u.form.tagOnly {
		u.want, _ = to.Rename(u.source)
	}
	return true
}

func (s *search) unsolved() []*use {
	return slices.DeleteFunc(slices.Clone(s.uses), func(u *use) bool { return u.solved })
}

// run returns the user's values with the best edits that it found.
func (s *search) run(ctx context.Context) table {
	if len(s.unsolved()) == 0 {
		return s.values
	}
	s.probeNames(ctx, nil, "")
	s.probeTags(ctx)
	if slices.ContainsFunc(s.uses, func(u *use) bool { return u.want.Digest != "" || u.source.Digest != "" }) {
		s.probeDigests(ctx, false)
		s.probeDigests(ctx, true)
	}
	s.chosen = edits{on: s.optIns}
	s.solve(ctx, false)
	if len(s.unsolved()) > 0 {
		// The values that hold the names are not enough. Empty ones may override them.
		s.probeShortNames(ctx)
		s.probeNames(ctx, s.candidates.registries, ".invalid")
		s.probeNames(ctx, s.candidates.overrides, ".invalid/name")
		s.solve(ctx, true)
	}
	if len(s.chosen.changed()) == 0 {
		return s.values
	}
	return s.chosen.apply(s.values, s.effective)
}

// An attempt is one plan, and the uses for which it is the next to try.
type attempt struct {
	plan
	uses []*use
}

// solve tries the plans of the unsolved uses in rounds. It ends, because each round solves a use or discards a plan.
func (s *search) solve(ctx context.Context, lastResort bool) {
	for _, u := range s.unsolved() {
		u.plans = s.plansFor(u)
	}
	s.rounds(ctx)
	if !lastResort {
		return
	}
	for _, u := range s.unsolved() {
		u.plans = s.plansFor(u)
		for i := range u.plans {
			u.plans[i].lenient = true
		}
	}
	s.rounds(ctx)
}

func (s *search) rounds(ctx context.Context) {
	for round := s.nextRound(); len(round) > 0 && ctx.Err() == nil; round = s.nextRound() {
		s.try(ctx, round)
	}
}

// nextRound takes the next plan of each unsolved use. One that contradicts another of the round waits.
func (s *search) nextRound() []attempt {
	var round []attempt
	together := newEdits()
	for _, u := range s.unsolved() {
		u.plans = slices.DeleteFunc(u.plans, func(p plan) bool { return !s.chosen.agrees(p.edits) })
		if len(u.plans) == 0 || !together.agrees(u.plans[0].edits) {
			continue
		}
		next := u.plans[0]
		together = together.with(next.edits)
		same := slices.IndexFunc(round, func(a attempt) bool { return a.pins == next.pins && slices.Equal(a.changed(), next.changed()) })
		if same < 0 {
			round = append(round, attempt{next, []*use{u}})
		} else {
			round[same].uses = append(round[same].uses, u)
		}
	}
	return round
}

// try renders the attempts together, and keeps or drops each. If the rendering is wrong and it is unclear which attempt
// caused that, it bisects.
func (s *search) try(ctx context.Context, attempts []attempt) {
	v, effects, ok := s.trial(ctx, attempts)
	if ok && (len(effects) == 0 || attempts[0].lenient && !slices.ContainsFunc(effects, effect.isFatal)) {
		s.keepSuccessful(attempts, v, effects)
		return
	}
	failed := slices.DeleteFunc(slices.Clone(attempts), func(a attempt) bool { return !a.failedIn(v, effects) })
	switch {
	case len(attempts) == 1 || ctx.Err() != nil:
		drop(attempts, effects)
	case len(failed) > 0:
		drop(failed, effects) // The others are tried again in the next round.
	default:
		s.try(ctx, attempts[:len(attempts)/2])
		s.try(ctx, attempts[len(attempts)/2:])
	}
}

// trial renders the attempts. ok is false if the chart refuses them, or if they break another reference.
func (s *search) trial(ctx context.Context, attempts []attempt) (v *view, effects []effect, ok bool) {
	all := s.chosen
	for _, a := range attempts {
		all = all.with(a.edits)
	}
	values := all.apply(s.values, s.effective)
	if s.renderer.validate(values) != nil {
		return nil, nil, false
	}
	v, err := s.renderer.view(ctx, values, s.opts, s.original)
	if err != nil {
		return nil, nil, false
	}
	broken := slices.ContainsFunc(s.uses, func(u *use) bool { return u.isBrokenIn(v) })
	if broken || v.hasMoreErrors(s.original) {
		return v, nil, false
	}
	return v, s.effectChecker.newEffects(v), true
}

// failedIn reports whether the rendering v shows that the attempt renamed nothing, or caused one of effects.
func (a attempt) failedIn(v *view, effects []effect) bool {
	missed := v != nil && !slices.ContainsFunc(a.uses, func(u *use) bool { return a.succeeded(u, v) })
	return missed || a.offendingSlot(effects) != nil
}

// offendingSlot returns the slot whose new text appears in an unacceptable side effect, or nil.
func (p plan) offendingSlot(effects []effect) *slot {
	const minLength = 12 // Shorter texts turn up by chance.
	for _, one := range p.changed() {
		text := p.texts[one]
		if _, sum, pinned := strings.Cut(text, "sha256:"); pinned {
			text = sum[:min(len(sum), minLength)] // Labels often hold it cut short, or with other punctuation.
		}
		holds := func(e effect) bool { return strings.Contains(e.text, text) && (!p.lenient || e.isFatal()) }
		if len(text) >= minLength && slices.ContainsFunc(effects, holds) {
			return one
		}
	}
	return nil
}

func (s *search) keepSuccessful(attempts []attempt, v *view, effects []effect) {
	for _, a := range attempts {
		for _, u := range a.uses {
			if u.solved = a.succeeded(u, v); u.solved {
				s.chosen = s.chosen.with(u.plans[0].edits)
				s.effectChecker.tolerate(effects)
			}
		}
	}
	drop(attempts, nil)
}

// drop discards each attempt's plan, and any later plan that sets the offending slot to the same text.
func drop(attempts []attempt, effects []effect) {
	for _, a := range attempts {
		offendingSlot := a.offendingSlot(effects)
		for _, u := range a.uses {
			u.plans = slices.DeleteFunc(u.plans[1:], func(p plan) bool { return offendingSlot != nil && p.texts[offendingSlot] == a.texts[offendingSlot] })
		}
	}
}
