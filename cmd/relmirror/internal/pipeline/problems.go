package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/payload"
)

// Problems returns all that the run has to tell, mildest first, with files named as the user named them.
// failure is the error that its command returned.
func (r *Run) Problems(failure error) payload.Problems {
	all := slices.Concat(r.problems, payload.AsProblems(failure, payload.Failure, CodeFailed))
	for i := range all {
		p := &all[i]
		p.Origins = r.asGiven(p.Origins)
		gradeDamage(p)
		if h, ok := errors.AsType[mirror.Hinter](p.Err); ok && p.Hint == "" {
			p.Hint = h.Hint()
		}
	}
	return withoutEchoes(all).Sorted()
}

// withoutEchoes drops each note about an image on a line for which there is more than a note to tell.
func withoutEchoes(problems payload.Problems) payload.Problems {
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

func (r *Run) asGiven(origins []payload.Origin) []payload.Origin {
	origins = slices.Clone(origins)
	for i := range origins {
		origins[i].File = cmp.Or(r.given[origins[i].File], origins[i].File)
	}
	return origins
}

// report records problems. A finding that the user has waived becomes a waiver instead.
func (r *Run) report(problems ...payload.Problem) {
	for _, p := range problems {
		if reason, waived := r.waiverFor(p); waived {
			r.waive(p.Code, p.Image, p.Origins, reason)
		} else {
			r.problems = append(r.problems, p)
		}
	}
}

func (r *Run) waiverFor(p payload.Problem) (reason string, waived bool) {
	for _, rule := range r.Waive {
		if rule.Covers(p) {
			return cmp.Or(rule.Reason, "waived in the configuration"), true
		}
	}
	if p.Code != payload.CodeUnresolved && p.Code != payload.CodeInvalid {
		return "", false
	}
	for _, pattern := range r.Exclude {
		if pattern.MatchText(p.Image) {
			return excludedBy(pattern), true
		}
	}
	return "--allow-unresolved", r.AllowUnresolved && p.Code == payload.CodeUnresolved
}

func excludedBy(pattern payload.Pattern) string { return fmt.Sprintf("--exclude %s", pattern) }

func (r *Run) waive(code payload.Code, image string, origins []payload.Origin, reason string) {
	r.waivers = append(r.waivers, payload.Waiver{Code: code, Image: image, Origins: origins, Reason: reason})
}

// sortedWaivers returns the waivers so far in a stable order, each once.
func (r *Run) sortedWaivers() []payload.Waiver {
	compare := func(a, b payload.Waiver) int {
		return cmp.Or(cmp.Compare(a.Image, b.Image), cmp.Compare(a.Code, b.Code), cmp.Compare(fmt.Sprint(a.Origins), fmt.Sprint(b.Origins)))
	}
	sorted := slices.SortedStableFunc(slices.Values(r.waivers), compare)
	return slices.CompactFunc(sorted, func(a, b payload.Waiver) bool { return compare(a, b) == 0 })
}

// reportAt records a problem about a file or a flag.
func (r *Run) reportAt(place string, severity payload.Severity, code payload.Code, message, hint string) {
	r.report(payload.Problem{Severity: severity, Code: code, Origins: []payload.Origin{{File: place}}, Message: message, Hint: hint})
}

// reportSource records why a source could not be read.
func (r *Run) reportSource(place string, err error) {
	for _, p := range unreadable(err) {
		if len(p.Origins) == 0 {
			p.Origins = []payload.Origin{{File: place}}
		}
		r.report(p)
	}
}

// unreadable sorts an error in reading input. What a server failed to give may come next time; anything else is bad input.
func unreadable(err error) payload.Problems {
	switch {
	case errors.Is(err, payload.ErrNotFound):
		return payload.AsProblems(err, payload.Failure, payload.CodeNotFound)
	case errors.Is(err, payload.ErrDenied):
		return payload.AsProblems(err, payload.Failure, payload.CodeDenied)
	case errors.Is(err, payload.ErrUnreachable):
		return payload.AsProblems(err, payload.Failure, payload.CodeUnreachable)
	case errors.Is(err, payload.ErrCorrupt):
		return payload.AsProblems(err, payload.Failure, payload.CodeDamaged)
	}
	return payload.AsProblems(err, payload.BadInput, payload.CodeUnreadable)
}

// has reports whether a problem of at least that severity was recorded.
func (r *Run) has(severity payload.Severity) bool { return r.problems.Worst() >= severity }
