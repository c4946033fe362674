package ui

import (
	"context"
	"log/slog"
	"slices"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/rewrite"
)

// How many notes about places, and how many hints, a code gets without --verbose.
const (
	notesShown = 3
	hintsShown = 10
)

var severities = map[payload.Severity]struct {
	label string
	level slog.Level
}{
	payload.Note:     {"note", slog.LevelInfo},
	payload.Warning:  {"warning", slog.LevelWarn},
	payload.Finding:  {"finding", slog.LevelError},
	payload.Failure:  {"error", slog.LevelError},
	payload.BadInput: {"error", slog.LevelError},
}

// Problems prints problems in their order. A hint that a run of them shares is printed once, after the last.
func (c *Console) Problems(problems payload.Problems) {
	problems = WithoutPasswords(problems)
	if c.opts.JSON {
		for _, p := range problems {
			c.Log.Log(context.Background(), severities[p.Severity].level, p.Message,
				"severity", p.Severity, "code", p.Code, "image", p.Image, "origins", p.Origins, "hint", p.Hint)
		}
		return
	}
	problems = c.Fold(c.limitNotes(problems))
	hints, hidden := map[payload.Code]int{}, 0
	for i, p := range problems {
		c.line(severities[p.Severity].label, p.Error())
		switch {
		case p.Hint == "" || (i+1 < len(problems) && problems[i+1].Hint == p.Hint):
		case !c.opts.Verbose && hints[p.Code] >= hintsShown:
			hidden++
		default:
			hints[p.Code]++
			c.line("hint", p.Hint)
		}
	}
	if hidden > 0 {
		c.line("hint", Count(hidden, "more hint")+" like the first ones; --verbose shows all")
	}
	c.sayFilesToCopy(problems)
}

// WithoutPasswords returns problems fit to print. Many quote what the user typed, which may be a URL with a password.
func WithoutPasswords(problems payload.Problems) payload.Problems {
	problems = slices.Clone(problems)
	for i := range problems {
		p := &problems[i]
		p.Image, p.Message = payload.HidePasswords(p.Image), payload.HidePasswords(p.Message)
		p.Origins = slices.Clone(p.Origins)
		for o := range p.Origins {
			p.Origins[o].File = payload.HidePasswords(p.Origins[o].File)
		}
	}
	return problems
}

// onRuntime reports whether p concerns only those whose nodes run one container runtime or distribution.
func onRuntime(p payload.Problem) bool {
	return p.Image == "" && slices.Contains([]payload.Code{rewrite.CodeFormatOmitted, rewrite.CodeFallback, rewrite.CodeNodeSetup}, p.Code)
}

// limitNotes keeps the first few notes of each code, so that they do not hide the problems that need action.
func (c *Console) limitNotes(problems payload.Problems) payload.Problems {
	var notes, others payload.Problems
	counts, hidden := map[payload.Code]int{}, 0
	for _, p := range problems {
		switch {
		case p.Severity != payload.Note:
			others = append(others, p)
		case c.opts.Quiet, onRuntime(p) && !c.opts.NodeNotes && !c.opts.Verbose:
		case !c.opts.Verbose && len(p.Origins) > 0 && counts[p.Code] >= notesShown:
			hidden++
		default:
			counts[p.Code]++
			notes = append(notes, p)
		}
	}
	if hidden > 0 {
		notes = append(notes, payload.Problem{Message: Count(hidden, "more note") + "; --verbose shows all"})
	}
	return append(notes, others...)
}
