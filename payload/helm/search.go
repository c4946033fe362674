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
	renderer  *renderer
	opts      scan.Options
	values    table // the user's
	effective table
	original  *view
	judge     *judge

	survey *survey
	uses   []*use
	// consents are switches without which the chart refuses other images.
	consents []valuePath
	chosen   edits
}

// bitnamiConsent turns off the check with which Bitnami's charts fail on a changed image.
var bitnamiConsent = valuePath{"global", "security", "allowInsecureImages"}

func (s *search) findUses(to *payload.Renamer) {
	var refs []payload.Ref
	for _, at := range s.original.sortedSites() {
		for i, found := range s.original.sites[at] {
			u := &use{site: at, index: i, source: found.ref, form: found.form}
			if u.aim(to) {
				u.solved = u.stays()
				s.uses, refs = append(s.uses, u), append(refs, u.source)
			}
		}
	}
	s.survey = newSurvey(s.renderer, s.effective, refs)
	if s.survey.words[bitnamiConsent.key()] {
		s.consents = []valuePath{bitnamiConsent}
	}
}

// aim sets the names that u is to get. It reports false for a base that leads to no image in the mirror,
// which the scanner has reported.
func (u *use) aim(to *payload.Renamer) bool {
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
	s.chosen = edits{on: s.consents}
	s.solve(ctx, false)
	if len(s.unsolved()) > 0 {
		// The values that hold the names are not enough. Empty ones may override them.
		s.probeShortNames(ctx)
		s.probeNames(ctx, s.survey.registries, ".invalid")
		s.probeNames(ctx, s.survey.overrides, ".invalid/name")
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

// solve tries the plans of the unsolved uses, a round at a time. Every round settles or uses up at least one.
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

// try renders the attempts together, and keeps or drops each. If the rendering is spoilt, and it is
// not plain by which of them, it tries each half alone.
func (s *search) try(ctx context.Context, attempts []attempt) {
	v, effects, ok := s.trial(ctx, attempts)
	if ok && (len(effects) == 0 || attempts[0].lenient && !slices.ContainsFunc(effects, effect.isFatal)) {
		s.settle(attempts, v, effects)
		return
	}
	suspects := slices.DeleteFunc(slices.Clone(attempts), func(a attempt) bool { return !a.isSuspect(v, effects) })
	switch {
	case len(attempts) == 1 || ctx.Err() != nil:
		drop(attempts, effects)
	case len(suspects) > 0:
		drop(suspects, effects) // The others are tried again in the next round.
	default:
		s.try(ctx, attempts[:len(attempts)/2])
		s.try(ctx, attempts[len(attempts)/2:])
	}
}

// trial reports false if the chart refuses the attempts, or if they spoil a reference.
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
	spoilt := slices.ContainsFunc(s.uses, func(u *use) bool { return u.isSpoiltIn(v) })
	if spoilt || v.isLessReadable(s.original) {
		return v, nil, false
	}
	return v, s.judge.newEffects(v), true
}

// isSuspect reports whether a rendering shows that the attempt missed its aim, or did harm.
func (a attempt) isSuspect(v *view, effects []effect) bool {
	missed := v != nil && !slices.ContainsFunc(a.uses, func(u *use) bool { return a.achieves(u, v) })
	return missed || a.culprit(effects) != nil
}

// culprit returns the slot, if any, whose new text stands in an effect that the plan must not have.
func (p plan) culprit(effects []effect) *slot {
	const telling = 12 // Shorter texts turn up by chance.
	for _, one := range p.changed() {
		text := p.texts[one]
		if _, sum, pinned := strings.Cut(text, "sha256:"); pinned {
			text = sum[:min(len(sum), telling)] // Labels often hold it cut short, or with other punctuation.
		}
		holds := func(e effect) bool { return strings.Contains(e.text, text) && (!p.lenient || e.isFatal()) }
		if len(text) >= telling && slices.ContainsFunc(effects, holds) {
			return one
		}
	}
	return nil
}

func (s *search) settle(attempts []attempt, v *view, effects []effect) {
	for _, a := range attempts {
		for _, u := range a.uses {
			if u.solved = a.achieves(u, v); u.solved {
				s.chosen = s.chosen.with(u.plans[0].edits)
				s.judge.tolerate(effects)
			}
		}
	}
	drop(attempts, nil)
}

// drop uses up the attempts' plans, and with them the later ones that would have the same effects.
func drop(attempts []attempt, effects []effect) {
	for _, a := range attempts {
		culprit := a.culprit(effects)
		for _, u := range a.uses {
			u.plans = slices.DeleteFunc(u.plans[1:], func(p plan) bool { return culprit != nil && p.texts[culprit] == a.texts[culprit] })
		}
	}
}
