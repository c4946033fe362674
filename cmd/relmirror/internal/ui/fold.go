package ui

import (
	"errors"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
)

// filesNamed is how many damaged files the closing advice lists by name.
const filesNamed = 10

// Fold keeps the first of the problems that have one cause, such as an unreachable host or a damaged file of media, and
// says how many more images it affects. With --verbose it keeps them all.
func (c *Console) Fold(problems payload.Problems) (shown payload.Problems) {
	if c.opts.Verbose {
		return problems
	}
	first, more := map[string]int{}, map[int]int{}
	for _, p := range problems {
		if cause := sharedCause(p); cause != "" {
			if i, seen := first[cause]; seen {
				more[i]++
				continue
			}
			first[cause] = len(shown)
		}
		shown = append(shown, p)
	}
	for i, n := range more {
		shown[i].Message += "; the same goes for " + Count(n, "more image") + ", which --verbose lists"
	}
	return shown
}

// sharedCause returns a key that is equal for the problems of different images that one repair ends, or "".
func sharedCause(p payload.Problem) string {
	switch {
	case p.Image == "":
		return ""
	case p.Severity == payload.Failure && p.Code == payload.CodeUnreachable:
		return p.Hint // It names the host.
	case damagedFiles(p) != nil:
		return strings.Join(damagedFiles(p), "\n")
	case p.Code == payload.CodeMissing && len(p.Origins) == 0:
		return p.Message // It names the delta whose base is incomplete.
	}
	return ""
}

// A mediaError comes from reading air-gap media.
type mediaError interface {
	error
	DamagedFiles() []string
}

// damagedFiles returns the paths of the damaged or missing files of media that caused p.
func damagedFiles(p payload.Problem) []string {
	if err, ok := errors.AsType[mediaError](p.Err); ok && p.Severity >= payload.Finding {
		return err.DamagedFiles()
	}
	return nil
}

// sayFilesToCopy sums up the damage to media that problems report.
func (c *Console) sayFilesToCopy(problems payload.Problems) {
	var files []string
	for _, p := range problems {
		files = append(files, damagedFiles(p)...)
	}
	slices.Sort(files)
	switch files = slices.Compact(files); {
	case len(files) > filesNamed:
		c.Say("next: copy the %d files named above again, from a good copy of the media", len(files))
	case len(files) > 1:
		c.Say("next: copy these %d files again, from a good copy of the media: %s", len(files), strings.Join(files, ", "))
	case len(files) == 1:
		c.Say("next: copy this file again, from a good copy of the media: %s", files[0])
	}
}
