// Package report collects what a run has to tell its user. Stages add to a [Report] and go on, so that one
// run shows every problem. Nothing that was added is changed or removed.
package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/relmirror/relmirror/payload"
)

// A Report holds a run's problems, and the findings that the user has waived. It is not safe for concurrent use.
type Report struct {
	rules     payload.Options
	problems  payload.Problems
	advice    payload.Problems
	waivers   []payload.Waiver
	names     map[string]string
	downgrade bool
}

// New returns an empty report that accepts the findings which rules waive.
func New(rules payload.Options) *Report { return &Report{rules: rules} }

// UseRules replaces the rules for the problems still to come, once a stored release has brought its own.
func (r *Report) UseRules(rules payload.Options) { r.rules = rules }

// DowngradeFindings reports findings as warnings, for a verb that only lists images.
func (r *Report) DowngradeFindings() { r.downgrade = true }

// UseNames maps the paths of documents to the paths that the user gave, for display.
func (r *Report) UseNames(names map[string]string) { r.names = names }

// Add records problems. A finding that the user has waived is recorded as a waiver instead.
func (r *Report) Add(problems ...payload.Problem) {
	for _, p := range problems {
		if reason, waived := r.Waives(p); waived {
			r.AddWaivers(payload.Waiver{Code: p.Code, Image: p.Image, Origins: p.Origins, Reason: reason})
		} else {
			r.problems = append(r.problems, p)
		}
	}
}

// AddAdvice records notes on how to use the output. They are left out if the report blocks, since they would
// only distract from what has to be fixed first.
func (r *Report) AddAdvice(notes ...payload.Problem) { r.advice = append(r.advice, notes...) }

// AddWaivers records findings that the user has accepted, and images that were left out.
func (r *Report) AddWaivers(waivers ...payload.Waiver) { r.waivers = append(r.waivers, waivers...) }

// Waives reports whether the user has accepted p, and by which setting.
func (r *Report) Waives(p payload.Problem) (reason string, waived bool) {
	for _, rule := range r.rules.Waive {
		if rule.Covers(p) {
			return cmp.Or(rule.Reason, "waived in the configuration"), true
		}
	}
	if p.Code != payload.CodeUnresolved && p.Code != payload.CodeInvalid {
		return "", false
	}
	for _, pattern := range r.rules.Exclude {
		if pattern.MatchText(p.Image) {
			return excludedBy(pattern), true
		}
	}
	return "--allow-unresolved", r.rules.AllowUnresolved && p.Code == payload.CodeUnresolved
}

// Excludes reports whether the user has excluded an image, and if so records that as a waiver.
func (r *Report) Excludes(ref payload.Ref, origins ...payload.Origin) bool {
	pattern, excluded := payload.MatchAny(r.rules.Exclude, ref)
	if excluded {
		r.AddWaivers(payload.Waiver{Code: payload.CodeExcluded, Image: ref.String(), Origins: origins, Reason: excludedBy(pattern)})
	}
	return excluded
}

func excludedBy(pattern payload.Pattern) string { return fmt.Sprintf("--exclude %s", pattern) }

// Waivers returns the waivers so far in a stable order, each once.
func (r *Report) Waivers() []payload.Waiver {
	compare := func(a, b payload.Waiver) int {
		return cmp.Or(cmp.Compare(a.Image, b.Image), cmp.Compare(a.Code, b.Code), cmp.Compare(fmt.Sprint(a.Origins), fmt.Sprint(b.Origins)))
	}
	sorted := slices.SortedStableFunc(slices.Values(r.waivers), compare)
	return slices.CompactFunc(sorted, func(a, b payload.Waiver) bool { return compare(a, b) == 0 })
}

// Worst returns the greatest severity so far.
func (r *Report) Worst() payload.Severity { return r.problems.Worst() }

// Blocks reports whether there is a finding or worse, so that the run cannot promise a release that installs.
func (r *Report) Blocks() bool { return r.Worst() >= payload.Finding }

// Problems returns a copy of all the problems, with files named as the user named them. fatal are the
// problems that ended the run, which no waiver covers.
func (r *Report) Problems(fatal ...payload.Problem) payload.Problems {
	all := slices.Clone(r.problems)
	for i, p := range all {
		if r.downgrade && p.Severity == payload.Finding {
			all[i].Severity = payload.Warning
		}
	}
	if all = append(all, fatal...); all.Worst() < payload.Finding {
		all = append(all, r.advice...)
	}
	for i := range all {
		all[i].Origins = r.WithUserPaths(all[i].Origins)
	}
	return withoutRedundantNotes(all)
}

// WithUserPaths returns a copy of origins with files named as the user named them.
func (r *Report) WithUserPaths(origins []payload.Origin) []payload.Origin {
	origins = slices.Clone(origins)
	for i := range origins {
		origins[i].File = cmp.Or(r.names[origins[i].File], origins[i].File)
	}
	return origins
}

// withoutRedundantNotes drops a note if something more severe is said of the same image on the same line.
func withoutRedundantNotes(problems payload.Problems) payload.Problems {
	type subject struct{ image, place string }
	told := map[subject]bool{}
	for _, p := range problems {
		for _, o := range p.Origins {
			if p.Severity > payload.Note && p.Image != "" {
				told[subject{p.Image, o.String()}] = true
			}
		}
	}
	return slices.DeleteFunc(problems, func(p payload.Problem) bool {
		return p.Severity == payload.Note && len(p.Origins) == 1 && told[subject{p.Image, p.Origins[0].String()}]
	})
}
