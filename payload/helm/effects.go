package helm

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
)

// An effect is a side effect of new values: a rendered line that changed and is not part of a reference.
type effect struct {
	origin payload.Origin
	text   string // the new line, or nothing if lines were lost
}

var (
	// versionLabel matches a line that puts a version into a label, and gives the value.
	versionLabel = regexp.MustCompile(`^\s*"?(?:[\w.-]+/)?(?:[\w.-]*[vV]ersion|[\w.-]*[tT]ag)"?:\s*["']?(.*?)["']?\s*$`)
	labelValue   = regexp.MustCompile(`^[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$`)
	// checksum matches the hashes that charts put on pods, to restart them when their configuration changes.
	checksum = regexp.MustCompile(`(?i)(checksum|hash|sha|digest|revision)[^:]*: ["']?[0-9a-f]{6,}["']?$`)
	// nesting matches a line that only opens or closes a mapping. What the mapping holds has lines of its own.
	nesting = regexp.MustCompile(`^\s*("[^"]+": \{|[\w.-]+:|\{|\},?)\s*$`)
	// partOfReference matches a line of a reference that is split over several.
	partOfReference = regexp.MustCompile(`(?i)^[\s-]*"?\w*(tag|digest|sha|sha256|registry|repository|image)"?:`)
)

// isFatal reports whether the effect is too serious for a warning: lines are gone, or the API server would refuse the
// object.
func (e effect) isFatal() bool {
	label := versionLabel.FindStringSubmatch(e.text)
	return e.text == "" || strings.Contains(e.text, "@sha256") || (label != nil && !labelValue.MatchString(label[1]))
}

// An effectChecker separates the changes that renaming the references explains from side effects.
type effectChecker struct {
	original *view
	// rewritten is the original rendering as the scanner itself rewrites it.
	rewritten map[string][]string
	mirror    string
	tolerated map[effect]bool
}

// effects returns the lines of v that renaming does not explain.
func (j *effectChecker) effects(v *view) []effect {
	var effects []effect
	files := maps.Clone(j.original.lines)
	maps.Copy(files, v.lines)
	for _, file := range slices.Sorted(maps.Keys(files)) {
		if !slices.Equal(j.original.lines[file], v.lines[file]) {
			effects = append(effects, j.effectsIn(file, v)...)
		}
	}
	return effects
}

func (j *effectChecker) effectsIn(file string, v *view) []effect {
	before, after := j.original.lines[file], v.lines[file]
	references := j.referenceLines(file, v)
	var effects []effect
	for _, i := range linesNotIn(after, before) {
		line := after[i]
		explained := slices.Contains(references, i) || strings.Contains(line, j.mirror) || checksum.MatchString(line) ||
			slices.Contains(j.rewritten[file], line) || (partOfReference.MatchString(line) && isNear(i, references)) ||
			nesting.MatchString(line) || strings.TrimSpace(line) == "" || strings.HasPrefix(strings.TrimSpace(line), "#")
		if !explained {
			effects = append(effects, effect{payload.Origin{File: file, Line: i + 1}, line})
		}
	}
	// A reference split over several lines may lose one.
	if len(after) < len(before)-len(references) {
		effects = append(effects, effect{origin: payload.Origin{File: file}})
	}
	return effects
}

// linesNotIn returns the indexes of the lines that others does not have, or has less often.
// A comma at the end does not count, since in JSON it depends on the next line.
func linesNotIn(lines, others []string) []int {
	left := map[string]int{}
	for _, line := range others {
		left[strings.TrimSuffix(line, ",")]++
	}
	var indexes []int
	for i, line := range lines {
		line = strings.TrimSuffix(line, ",")
		if left[line]--; left[line] < 0 {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// referenceLines returns where the references that file had now stand in v. One that is new is an effect.
func (j *effectChecker) referenceLines(file string, v *view) []int {
	var indexes []int
	for at, occurrences := range v.locations {
		for _, s := range occurrences {
			if at.file == file && len(j.original.locations[at]) > 0 {
				indexes = append(indexes, s.origin.Line-1)
			}
		}
	}
	return indexes
}

func isNear(index int, references []int) bool {
	const reach = 5
	return slices.ContainsFunc(references, func(at int) bool { return at-reach <= index && index <= at+reach })
}

// newEffects is effects without those that an earlier plan was allowed.
func (j *effectChecker) newEffects(v *view) []effect {
	return slices.DeleteFunc(j.effects(v), func(e effect) bool { return j.tolerated[e.withoutLine()] })
}

func (j *effectChecker) tolerate(effects []effect) {
	for _, e := range effects {
		j.tolerated[e.withoutLine()] = true
	}
}

// withoutLine drops the line number, which later edits can shift.
func (e effect) withoutLine() effect {
	e.origin.Line = 0
	return e
}
