package payload

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A Severity says what a problem does to a run. Greater is worse.
type Severity int

// The severities, mildest first.
const (
	Note     Severity = iota // worth knowing; the promise holds
	Warning                  // probably unintended; the promise holds
	Finding                  // the work ran, and its result cannot be promised
	Failure                  // the work failed; running it again continues
	BadInput                 // the work cannot start
)

var severityNames = [...]string{"note", "warning", "finding", "failure", "bad-input"}

func (s Severity) String() string { return severityNames[s] }

// MarshalText writes the severity's name.
func (s Severity) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads a severity's name.
func (s *Severity) UnmarshalText(text []byte) error {
	i := slices.Index(severityNames[:], string(text))
	if i < 0 {
		return fmt.Errorf("%q is not a severity", text)
	}
	*s = Severity(i)
	return nil
}

// A Code identifies a kind of problem to programs and to waivers.
type Code string

// Codes that several packages report. Packages add their own, in the same style.
const (
	CodeUnreadable  Code = "unreadable"
	CodeLimit       Code = "limit"
	CodeInvalid     Code = "invalid-reference"
	CodeUnresolved  Code = "unresolved"
	CodeConflict    Code = "conflicting-edits"
	CodeUpstream    Code = "upstream"
	CodeForeign     Code = "foreign"
	CodeCollision   Code = "name-collision"
	CodeNotLocked   Code = "not-locked"
	CodeNotFound    Code = "not-found"
	CodeDenied      Code = "denied"
	CodeUnreachable Code = "unreachable"
	CodeRefused     Code = "refused"
	CodeMissing     Code = "missing"
	CodeDamaged     Code = "damaged"
)

// A Problem is one thing to tell the user: what, where, and the fix.
type Problem struct {
	Severity Severity `json:"severity"`
	Code     Code     `json:"code"`
	// Image is the reference concerned, or the text that stands in its place.
	Image   string   `json:"image,omitempty"`
	Origins []Origin `json:"origins,omitempty"`
	// Message says what is wrong, in lower case, without repeating Image or the place.
	Message string `json:"message"`
	Hint    string `json:"hint,omitempty"`
	// Err is the cause, if there is one. Message already includes its text.
	Err error `json:"-"`
}

// Error gives "file:line: image: message".
func (p Problem) Error() string {
	var parts []string
	switch n := len(p.Origins); {
	case n == 1:
		parts = append(parts, p.Origins[0].String())
	case n > 1:
		parts = append(parts, fmt.Sprintf("%s (and %d more)", p.Origins[0], n-1))
	}
	if p.Image != "" {
		parts = append(parts, p.Image)
	}
	return strings.Join(append(parts, p.Message), ": ")
}

func (p Problem) Unwrap() error { return p.Err }

// Problems are all the problems of one step, so that a user learns of them in one run.
type Problems []Problem

func (ps Problems) Error() string { return lines(ps.Unwrap()) }

// Unwrap lets errors.Is and errors.As see each problem and its cause.
func (ps Problems) Unwrap() []error {
	errs := make([]error, len(ps))
	for i, p := range ps {
		errs[i] = p
	}
	return errs
}

// Worst returns the greatest severity, or Note if there are no problems.
func (ps Problems) Worst() Severity {
	worst := Note
	for _, p := range ps {
		worst = max(worst, p.Severity)
	}
	return worst
}

// Sorted returns the problems mildest first, then by place, without repeats.
func (ps Problems) Sorted() Problems {
	first := func(p Problem) Origin {
		if len(p.Origins) == 0 {
			return Origin{}
		}
		return p.Origins[0]
	}
	compare := func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Severity, b.Severity), compareOrigins(first(a), first(b)),
			cmp.Compare(a.Image, b.Image), cmp.Compare(a.Message, b.Message))
	}
	sorted := slices.SortedStableFunc(slices.Values(ps), compare)
	return slices.CompactFunc(sorted, func(a, b Problem) bool { return compare(a, b) == 0 })
}
