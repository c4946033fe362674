package helm

import (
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

// A formula is how a template joins slots into a name: literals[0], slots[0], literals[1], and so on.
type formula struct {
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

// probe renders with the i-th slot set to mark(i, slot), and passes each use what became of its reference.
// Slots whose markers the chart refuses, or that switch an object off, are left out.
func (s *search) probe(ctx context.Context, slots []*slot, on []valuePath, mark func(int, *slot) string, learn func(*use, payload.Ref)) {
	render := func(some []*slot) (*view, error) {
		marks := edits{texts: map[*slot]string{}, on: slices.Concat(s.consents, on)}
		for _, one := range some {
			marks.texts[one] = mark(slices.Index(slots, one), one)
		}
		v, err := s.renderer.view(ctx, marks.apply(s.values, s.effective), s.opts, s.original)
		if err == nil && slices.ContainsFunc(s.uses, func(u *use) bool { return v.objects(u.site.file) < s.original.objects(u.site.file) }) {
			return nil, errSwitchedOff
		}
		return v, err
	}
	if len(slots) == 0 {
		return
	}
	probed, err := render(slots)
	if err != nil {
		harmless := withoutRefused(slots, func(some []*slot) bool {
			_, err := render(some)
			return err == nil || ctx.Err() != nil
		})
		if probed, err = render(harmless); err != nil {
			return
		}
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

// withoutRefused finds, by halving, the slots that are accepted when all of them together are not.
func withoutRefused(slots []*slot, accepted func([]*slot) bool) []*slot {
	if len(slots) < 2 {
		return nil
	}
	first, second := slots[:len(slots)/2], slots[len(slots)/2:]
	if accepted(first) {
		return slices.Concat(first, withoutRefused(second, accepted))
	}
	if !accepted(second) {
		second = withoutRefused(second, accepted)
	}
	return slices.Concat(withoutRefused(first, accepted), second)
}

// counterpart returns what stands in probed where u's reference stood in original.
func (u *use) counterpart(original, probed *view) (payload.Ref, bool) {
	now := probed.sites[u.site]
	if len(now) == len(original.sites[u.site]) {
		return now[u.index].ref, true
	}
	for _, s := range now {
		if marker.ReplaceAllString(s.ref.Repo.String(), "") == u.source.Repo.String() {
			return s.ref, true
		}
	}
	return payload.Ref{}, false
}

// probeNames learns a formula for each use from the slots that hold names, and from the empty slots in extra.
func (s *search) probeNames(ctx context.Context, extra []*slot, filler string) {
	slots := slices.Concat(s.survey.names, extra)
	textOf := func(one *slot) string {
		if one.text == "" {
			return filler
		}
		return one.text
	}
	mark := func(i int, one *slot) string { return markerOf(i) + textOf(one) }
	s.probe(ctx, slots, nil, mark, func(u *use, ref payload.Ref) { u.learn(readFormula(ref.Repo, slots, filler)) })
}

// probeShortNames is for values such as "redis" outside a container. The scanner knows them by name, and
// loses sight of one that a marker is glued to, so here the marker goes before it as an owner.
func (s *search) probeShortNames(ctx context.Context) {
	slots := slices.DeleteFunc(slices.Clone(s.survey.names), func(one *slot) bool { return strings.ContainsAny(one.text, "/.:") })
	mark := func(i int, one *slot) string { return markerOf(i) + "/" + one.text }
	s.probe(ctx, slots, nil, mark, func(u *use, ref payload.Ref) {
		if len(u.names) == 0 {
			ref.Repo.Path = strings.Replace(ref.Repo.Path, "/", "", 1)
			u.learn(readFormula(ref.Repo, slots, ""))
		}
	})
}

func (u *use) learn(f formula) {
	known := slices.ContainsFunc(u.names, func(have formula) bool { return slices.Equal(have.slots, f.slots) })
	if len(f.slots) > 0 && !known {
		u.names = append(u.names, f)
	}
}

func readFormula(repo payload.Repo, slots []*slot, filler string) formula {
	text := repo.String()
	if repo.Host == payload.DockerHub { // Most likely not written, but implied.
		text = strings.TrimPrefix(repo.Path, "library/")
	}
	f := formula{literals: marker.Split(text, -1)}
	for i, found := range marker.FindAllStringSubmatch(text, -1) {
		index, err := strconv.Atoi(found[1])
		if err != nil || index >= len(slots) {
			return formula{}
		}
		name, _ := slots[index].nameAndVersion()
		if name == "" {
			name = filler
		}
		literal, intact := strings.CutPrefix(f.literals[i+1], strings.ToLower(strings.TrimSuffix(name, "/")))
		if !intact {
			return formula{}
		}
		f.slots, f.literals[i+1] = append(f.slots, slots[index]), literal
	}
	return f
}

// mayUse reports whether a marker's arrival in u proves that the slot is read. A chart that copies a table
// into an operator's settings passes on any key, and the operator ignores those that it does not know.
func (u *use) mayUse(one *slot) bool { return !one.guessed || !u.isJoined() }

func (s *search) probeTags(ctx context.Context) {
	mark := func(i int, one *slot) string {
		tag, _, _ := strings.Cut(one.text, "@")
		if tag == "" {
			tag = "99.0.0"
		}
		return tag + "-" + markerOf(i)
	}
	s.probe(ctx, s.survey.tags, nil, mark, func(u *use, ref payload.Ref) {
		for i, one := range s.survey.tags {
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
	slots := slices.DeleteFunc(slices.Clone(s.survey.digests), func(one *slot) bool {
		return slices.ContainsFunc(s.uses, func(u *use) bool { return u.digest != nil && u.digest.slot == one })
	})
	mark := func(i int, _ *slot) string { return spellDigest(digest.FromString(markerOf(i)), bare) }
	s.probe(ctx, slots, s.survey.switches, mark, func(u *use, ref payload.Ref) {
		for i, one := range slots {
			if ref.Digest == digest.FromString(markerOf(i)) && u.mayUse(one) {
				u.digest = &digestSlot{slot: one, bare: bare, switches: s.survey.switchesFor(one)}
			}
		}
	})
}

func spellDigest(d digest.Digest, bare bool) string {
	if bare && d != "" {
		return d.Encoded()
	}
	return d.String()
}
