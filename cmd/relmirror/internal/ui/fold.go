package ui

import (
	"errors"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
)

const (
	// filesNamed is how many damaged files the closing advice lists by name.
	filesNamed = 10
	// failuresShown is how many images are named of those that a registry refuses for one reason.
	failuresShown = 5
)

// Fold keeps the first of the problems that have one cause, such as an unreachable host or a damaged file of media, and
// says how many more images it affects. With --verbose it keeps them all.
func (c *Console) Fold(problems payload.Problems) (shown payload.Problems) {
	if c.opts.Verbose {
		return problems
	}
	places, more := map[string][]int{}, map[int]int{}
	for _, p := range problems {
		if cause, limit := sharedCause(p); cause != "" {
			if at := places[cause]; len(at) >= limit {
				more[at[len(at)-1]]++
				continue
			}
			places[cause] = append(places[cause], len(shown))
		}
		shown = append(shown, p)
	}
	for i, n := range more {
		shown[i].Message += "; the same goes for " + Count(n, "more image") + ", which --verbose lists"
	}
	return shown
}

// sharedCause returns a key that is equal for the problems of different images that one repair ends, or "", and how
// many of them to show.
func sharedCause(p payload.Problem) (cause string, limit int) {
	switch {
	case p.Image == "":
	case p.Severity == payload.Failure && p.Code == payload.CodeUnreachable:
		return p.Hint, 1 // It names the host.
	case damagedFiles(p) != nil:
		return strings.Join(damagedFiles(p), "\n"), 1
	case p.Code == payload.CodeMissing && len(p.Origins) == 0:
		return p.Message, 1 // It names the delta whose base is incomplete.
	case p.Severity == payload.Failure && p.Code == payload.CodeDenied:
		// The hint may name the repository, though one login is for a whole host.
		host, _, _ := strings.Cut(p.Image, "/")
		return host, failuresShown
	case p.Severity == payload.Failure:
		return p.Hint, failuresShown
	}
	return "", 0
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
