package compiled

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload/compiled/internal/gostrings"
	"github.com/relmirror/relmirror/payload/internal/dockerhub"
)

const (
	// Strings that make one name are used this close together, in bytes: in a few statements, or in one row of a table.
	nearInCode, nearInData = 256, 64
	// maxNear and maxFar are how many of a program's constants are tried as the tag of one base.
	maxNear, maxFar = 4, 12
	// minList is how many versions in a row are taken for a list of supported ones.
	minList = 3
	maxTag  = 128
)

// A base is a repository to which a program adds the tag at run time.
type base struct {
	name string
	// forms are the ways in which the program may spell the tag. There is at least one.
	forms []tagForm
	// joined is set if the program is seen to put a colon after the name.
	joined bool
	// byRule is set if a rule names the repository, which the program may not.
	byRule bool
	// near and far are the program's constants that may be the tag, likeliest first.
	near, far []string
}

// A tagForm is the text around a version, as in "%s-alpine".
type tagForm struct{ prefix, suffix string }

// ordinaryWords are the Official Images whose names programs mostly use for something else.
var ordinaryWords = map[string]bool{"node": true, "docker": true, "registry": true, "bash": true, "golang": true, "swift": true, "vault": true}

const tagFormPattern = `:(?:([\w.-]*)%[sv]([\w.-]*)|(v?|[\w.]+-))`

var (
	baseString = regexp.MustCompile(`^([a-z0-9-]+|[a-z0-9.-]+[.:][a-z0-9]+(?:/[a-z0-9._-]+)+)(` + tagFormPattern + `)?$`)
	// joiner matches what puts a name and a tag together.
	joiner     = regexp.MustCompile(`^(?:%[sv])?` + tagFormPattern + `$`)
	tagLike    = regexp.MustCompile(`^(latest|stable|main|master|edge|nightly|([a-z0-9][a-z0-9_.-]*)?\d[a-z0-9_.-]*)$`)
	hasVersion = regexp.MustCompile(`^([a-z][\w.-]*-)?v?\d+\.\d+(\.\d+)?([-_][\w.-]+)?$`)
)

// parseBase reads a string that is a repository on a known host, alone or with a colon and the place for a version.
func parseBase(text []byte, known hosts) (base, bool) {
	if len(text) > maxName {
		return base{}, false
	}
	match := baseString.FindStringSubmatch(string(text))
	if match == nil {
		return base{}, false
	}
	// Most names with a host are Go packages, API groups or labels, which are not worth the search for a tag.
	host, _, hasHost := strings.Cut(match[1], "/")
	if hasHost && !slices.Contains(known, host) || !hasHost && !dockerhub.IsOfficial(match[1]) {
		return base{}, false
	}
	return base{name: match[1], joined: match[2] != "", forms: []tagForm{{match[3] + match[5], match[4]}}}, true
}

// constants are the strings of one program, among which the tags of its bases are looked for.
type constants struct {
	uses []gostrings.Use
	// versions are the uses of strings that look like versions. Those that follow each other are one group.
	versions []versionGroup
	// listed has each use of a version, and says whether it is in a list.
	listed map[int]bool
	// counts says how often each version is used.
	counts map[string]int
}

type versionGroup struct {
	first, last int // in uses
	texts       []string
}

func newConstants(uses []gostrings.Use) constants {
	c := constants{uses: uses, listed: map[int]bool{}, counts: map[string]int{}}
	isVersion := func(i int) bool { return len(uses[i].Text) <= maxTag && hasVersion.Match(uses[i].Text) }
	for i := range uses {
		if !isVersion(i) {
			continue
		}
		text := string(uses[i].Text)
		c.counts[text]++
		if n := len(c.versions) - 1; n >= 0 && c.versions[n].last == i-1 && c.isNear(i-1, i) {
			c.versions[n].last, c.versions[n].texts = i, append(c.versions[n].texts, text)
		} else {
			c.versions = append(c.versions, versionGroup{i, i, []string{text}})
		}
	}
	for _, group := range c.versions {
		for i := group.first; i <= group.last; i++ {
			c.listed[i] = len(group.texts) >= minList
		}
		slices.SortFunc(group.texts, c.likelier)
	}
	return c
}

// likelier puts the versions that are used most first, since a default is used outside its list too, and then the newest.
func (c constants) likelier(a, b string) int {
	return cmp.Or(c.counts[b]-c.counts[a], compareVersions(b, a))
}

func (c constants) distance(i, j int) uint64 {
	return max(c.uses[i].Site, c.uses[j].Site) - min(c.uses[i].Site, c.uses[j].Site)
}

func (c constants) isNear(i, j int) bool {
	if c.uses[i].InCode {
		return c.distance(i, j) <= nearInCode
	}
	return c.distance(i, j) <= nearInData
}

// complete adds to a base what the program uses around it. at are the base's own uses.
func (c constants) complete(b base, at []int) base {
	var versions, others []string
	for _, i := range c.neighbours(at) {
		text := c.uses[i].Text
		if match := joiner.FindSubmatch(text); match != nil && !b.joined {
			b.joined, b.forms = true, slices.Compact([]tagForm{{string(match[1]) + string(match[3]), string(match[2])}, {}})
		}
		if listed, isVersion := c.listed[i]; isVersion && !listed {
			versions = append(versions, string(text))
		} else if !isVersion && len(text) <= maxTag && tagLike.Match(text) {
			others = append(others, string(text))
		}
	}
	b.near, b.far = appendNew(nil, maxNear, append(versions, others...)...), c.byDistance(at)
	return b
}

// byDistance returns the versions that are nearest to any of at.
func (c constants) byDistance(at []int) (versions []string) {
	gap := func(g versionGroup) uint64 {
		nearest := ^uint64(0)
		for _, i := range at {
			nearest = min(nearest, c.distance(i, g.first), c.distance(i, g.last))
		}
		return nearest
	}
	nearer := func(a, b versionGroup) int {
		return cmp.Or(cmp.Compare(gap(a), gap(b)), c.likelier(a.texts[0], b.texts[0]))
	}
	for _, group := range slices.SortedFunc(slices.Values(c.versions), nearer) {
		// One long list must not take every place.
		versions = appendNew(versions, maxFar, group.texts[:min(len(group.texts), maxFar/2)]...)
	}
	return versions
}

// neighbours returns the uses that are near any of at: those in code first, then the nearest. A tag more often follows its
// repository than precedes it, so what precedes counts as twice as far.
func (c constants) neighbours(at []int) []int {
	type neighbour struct {
		index int
		rank  uint64
	}
	var found []neighbour
	for _, i := range at {
		var inData uint64
		if !c.uses[i].InCode {
			inData = 2 * nearInCode
		}
		for j := i + 1; j < len(c.uses) && c.isNear(i, j); j++ {
			found = append(found, neighbour{j, inData + c.distance(i, j)})
		}
		for j := i - 1; j >= 0 && c.isNear(i, j); j-- {
			found = append(found, neighbour{j, inData + 2*c.distance(i, j)})
		}
	}
	slices.SortStableFunc(found, func(a, b neighbour) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), compareVersions(string(c.uses[b.index].Text), string(c.uses[a.index].Text)))
	})
	indexes := make([]int, len(found))
	for i, n := range found {
		indexes[i] = n.index
	}
	return indexes
}

// appendNew appends those of items that list lacks, until it has limit elements.
func appendNew[T comparable](list []T, limit int, items ...T) []T {
	for _, item := range items {
		if len(list) < limit && !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

var digits = regexp.MustCompile(`\d+`)

// compareVersions orders tags by the numbers in them.
func compareVersions(a, b string) int {
	byValue := func(x, y string) int { return cmp.Or(len(x)-len(y), cmp.Compare(x, y)) }
	return cmp.Or(slices.CompareFunc(digits.FindAllString(a, -1), digits.FindAllString(b, -1), byValue), cmp.Compare(a, b))
}

// isVersion reports whether tag is a version, or a build of it, as "v16.4-alpine" is of "16" and of "16.4".
func isVersion(tag, version string) bool {
	rest, ok := strings.CutPrefix(strings.TrimPrefix(tag, "v"), strings.TrimPrefix(version, "v"))
	return ok && (rest == "" || strings.ContainsAny(rest[:1], ".-_"))
}
