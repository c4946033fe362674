package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/payload"
)

// A probe is a rendering in which each slot of one kind holds a marker of its own. The markers that
// come out in a reference show which slots it is made of, and what the template puts between them.
// Markers leave names, tags and versions valid, so that the chart's checks and the scanner accept them.
var marker = regexp.MustCompile(`qj(\d+)zq`)

func markerOf(i int) string { return fmt.Sprintf("qj%dzq", i) }

// A namePattern is how a template joins slots into a name: literals[0], slots[0], literals[1], and so on.
type namePattern struct {
	slots    []*slot
	literals []string
}

// A tagSlot gives a reference its tag, between a prefix and a suffix from elsewhere.
type tagSlot struct {
	*slot
	prefix, suffix string
}

// A digestSlot gives a reference its digest.
type digestSlot struct {
	*slot
	bare     bool // It takes the digits alone: the template adds "sha256:".
	switches []valuePath
}

var errSwitchedOff = errors.New("an object with a reference is no longer rendered")

// probe renders with the i-th slot set to mark(i, slot), and calls learn with each use and its reference in that
// rendering. A slot is left out if its marker makes the chart fail, or makes an object disappear.
func (s *search) probe(ctx context.Context, slots []*slot, on []valuePath, mark func(int, *slot) string, learn func(*use, payload.Ref)) {
	render := func(some []*slot) (*view, error) {
		marks := edits{texts: map[*slot]string{}, on: slices.Concat(s.optIns, on)}
		for _, one := range some {
			marks.texts[one] = mark(slices.Index(slots, one), one)
		}
		v, err := s.renderer.view(ctx, marks.apply(s.values, s.effective), s.opts, s.original)
		if err == nil && slices.ContainsFunc(s.uses, func(u *use) bool { return v.objects(u.location.file) < s.original.objects(u.location.file) }) {
			return nil, errSwitchedOff
		}
		return v, err
	}
	if len(slots) == 0 {
		return
	}
	probed, err := withoutRefused(slots, render)
	if err != nil {
		return
	}
	for _, u := range s.uses {
		if ref, found := u.counterpart(s.original, probed); found {
			learn(u, ref)
		}
	}
}

// objects counts the objects that a file is rendered to.
func (v *view) objects(file string) int {
	count := 0
	for _, line := range v.lines[file] {
		if strings.HasPrefix(line, "kind:") {
			count++
		}
	}
	return count
}

// counterpart returns what stands in probed where u's reference stood in original.
func (u *use) counterpart(original, probed *view) (payload.Ref, bool) {
	now := probed.locations[u.location]
	if len(now) == len(original.locations[u.location]) {
		return now[u.index].ref, true
	}
	for _, s := range now {
		if marker.ReplaceAllString(s.ref.Repo.String(), "") == u.source.Repo.String() {
			return s.ref, true
		}
	}
	return payload.Ref{}, false
}

// probeNames learns a name pattern for each use from the slots that hold names, and from the empty slots in extra.
func (s *search) probeNames(ctx context.Context, extra []*slot, filler string) {
	slots := slices.Concat(s.candidates.names, extra)
	textOf := func(one *slot) string {
		if one.text == "" {
			return filler
		}
		return one.text
	}
	mark := func(i int, one *slot) string { return markerOf(i) + textOf(one) }
	s.probe(ctx, slots, nil, mark, func(u *use, ref payload.Ref) { u.learn(parseNamePattern(ref.Repo, slots, filler)) })
}

// probeShortNames probes values such as "redis" outside a container. The scanner recognises those by their exact name, so
// the marker goes before the name as a namespace: "MARKER/redis".
func (s *search) probeShortNames(ctx context.Context) {
	slots := slices.DeleteFunc(slices.Clone(s.candidates.names), func(one *slot) bool { return strings.ContainsAny(one.text, "/.:") })
	mark := func(i int, one *slot) string { return markerOf(i) + "/" + one.text }
	s.probe(ctx, slots, nil, mark, func(u *use, ref payload.Ref) {
		if len(u.names) == 0 {
			ref.Repo.Path = strings.Replace(ref.Repo.Path, "/", "", 1)
			u.learn(parseNamePattern(ref.Repo, slots, ""))
		}
	})
}

func (u *use) learn(f namePattern) {
	known := slices.ContainsFunc(u.names, func(have namePattern) bool { return slices.Equal(have.slots, f.slots) })
	if len(f.slots) > 0 && !known {
		u.names = append(u.names, f)
	}
}

func parseNamePattern(repo payload.Repo, slots []*slot, filler string) namePattern {
	text := repo.String()
	if repo.Host == payload.DockerHub { // Most likely not written, but implied.
		text = strings.TrimPrefix(repo.Path, "library/")
	}
	f := namePattern{literals: marker.Split(text, -1)}
	for i, found := range marker.FindAllStringSubmatch(text, -1) {
		index, err := strconv.Atoi(found[1])
		if err != nil || index >= len(slots) {
			return namePattern{}
		}
		name, _ := slots[index].nameAndVersion()
		name = cmp.Or(name, filler)
		literal, intact := strings.CutPrefix(f.literals[i+1], strings.ToLower(strings.TrimSuffix(name, "/")))
		if !intact {
			return namePattern{}
		}
		f.slots, f.literals[i+1] = append(f.slots, slots[index]), literal
	}
	return f
}

// mayUse reports whether finding the slot's marker in u proves that the slot is read. It does not for a guessed key that
// the chart copies into an operator's settings, since the operator ignores keys that it does not know.
func (u *use) mayUse(one *slot) bool { return !one.guessed || !u.isJoined() }

func (s *search) probeTags(ctx context.Context) {
	mark := func(i int, one *slot) string {
		tag, _, _ := strings.Cut(one.text, "@")
		tag = cmp.Or(tag, "99.0.0")
		return tag + "-" + markerOf(i)
	}
	s.probe(ctx, s.candidates.tags, nil, mark, func(u *use, ref payload.Ref) {
		for i, one := range s.candidates.tags {
			if before, suffix, found := strings.Cut(ref.Tag, markerOf(i)); found && u.mayUse(one) {
				prefix, intact := strings.CutSuffix(before+markerOf(i), mark(i, one))
				if !intact {
					prefix = ""
				}
				u.tag = &tagSlot{slot: one, prefix: prefix, suffix: suffix}
				return
			}
		}
	})
}

// probeDigests tries digests with their algorithm or without. The wrong form gives no valid reference.
func (s *search) probeDigests(ctx context.Context, bare bool) {
	slots := slices.DeleteFunc(slices.Clone(s.candidates.digests), func(one *slot) bool {
		return slices.ContainsFunc(s.uses, func(u *use) bool { return u.digest != nil && u.digest.slot == one })
	})
	mark := func(i int, _ *slot) string { return formatDigest(digest.FromString(markerOf(i)), bare) }
	s.probe(ctx, slots, s.candidates.switches, mark, func(u *use, ref payload.Ref) {
		for i, one := range slots {
			if ref.Digest == digest.FromString(markerOf(i)) && u.mayUse(one) {
				u.digest = &digestSlot{slot: one, bare: bare, switches: s.candidates.switchesFor(one)}
			}
		}
	})
}

func formatDigest(d digest.Digest, bare bool) string {
	if bare && d != "" {
		return d.Encoded()
	}
	return d.String()
}
