package olm

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

type entry struct {
	Name      string   `json:"name"`
	Replaces  string   `json:"replaces"`
	Skips     []string `json:"skips"`
	SkipRange string   `json:"skipRange"`
}

type channel struct {
	pkg     *operatorPackage
	name    string
	entries []entry
	// head is the entry that nothing replaces or skips. It need not have the highest version.
	head string
	// strict is set if the channel is valid under the rule of newer opm versions, where a skipped entry ends the replaces
	// chain. The image may then hold such an opm, so the filtered channel must follow that rule too.
	strict bool
}

func compareChannels(a, b *channel) int {
	return cmp.Or(cmp.Compare(a.pkg.name, b.pkg.name), cmp.Compare(a.name, b.name))
}

func sortChannels(kept map[*channel]nameSet) []*channel {
	return slices.SortedFunc(maps.Keys(kept), compareChannels)
}

func (c *channel) validate() error {
	for _, e := range c.entries {
		if c.pkg.bundles[e.Name] == nil {
			return fmt.Errorf("it lists the bundle %q, which the catalog lacks", e.Name)
		}
	}
	chain, err := c.replacesChain(c.entries)
	if err != nil {
		return err
	}
	c.head, c.strict = chain[0].Name, true
	if _, err := c.replacesChain(c.entries); err != nil {
		c.strict = false
	}
	return nil
}

// replacesChain returns the head, what it replaces, and so on. It fails unless entries are a valid
// channel: one head, no cycle, and every entry on the chain or skipped.
func (c *channel) replacesChain(entries []entry) ([]entry, error) {
	byName := map[string]entry{}
	replaced, skipped := nameSet{}, nameSet{}
	for _, e := range entries {
		byName[e.Name], replaced[e.Replaces] = e, true
		for _, name := range e.Skips {
			skipped[name] = true
		}
	}
	heads := slices.DeleteFunc(sortedKeys(byName), func(name string) bool { return replaced[name] || skipped[name] })
	switch {
	case len(heads) == 0:
		return nil, errors.New("it has no head")
	case len(heads) > 1:
		return nil, fmt.Errorf("it has several heads: %s", strings.Join(heads, ", "))
	}
	var chain []entry
	reached := maps.Clone(skipped)
	for e, ok := byName[heads[0]]; ok && (!c.strict || !skipped[e.Name]); e, ok = byName[e.Replaces] {
		if len(chain) == len(entries) {
			return nil, errors.New("its bundles replace each other in a cycle")
		}
		chain, reached[e.Name] = append(chain, e), true
	}
	if i := slices.IndexFunc(entries, func(e entry) bool { return !reached[e.Name] }); i >= 0 {
		return nil, fmt.Errorf("no update leads from %s to its head", entries[i].Name)
	}
	return chain, nil
}

// only returns the entries that kept names.
func (c *channel) only(kept nameSet) []entry {
	return slices.DeleteFunc(slices.Clone(c.entries), func(e entry) bool { return !kept[e.Name] })
}

// linkingBundles returns the entries to add so that kept is a valid channel: the stretch of the replaces
// chain that reaches all of them, or, where there is none, the rest of the channel.
func (c *channel) linkingBundles(kept nameSet) []string {
	if _, err := c.replacesChain(c.only(kept)); err == nil {
		return nil
	}
	chain, _ := c.replacesChain(c.entries) // validate has passed.
	place := map[string]int{}
	for i, e := range chain {
		for _, skipped := range e.Skips {
			place[skipped] = i
		}
	}
	for i, e := range chain {
		place[e.Name] = i
	}
	top, bottom := len(chain), 0
	for name := range kept {
		top, bottom = min(top, place[name]), max(bottom, place[name])
	}
	widened := maps.Clone(kept)
	for _, e := range chain[top : bottom+1] {
		widened[e.Name] = true
	}
	if _, err := c.replacesChain(c.only(widened)); err != nil {
		for _, e := range c.entries {
			widened[e.Name] = true
		}
	}
	return slices.DeleteFunc(sortedKeys(widened), func(name string) bool { return kept[name] })
}

// headOf returns the head of the channel that has only the given entries, or "" if that is no valid channel.
func (c *channel) headOf(entries nameSet) string {
	chain, err := c.replacesChain(c.only(entries))
	if err != nil {
		return ""
	}
	return chain[0].Name
}

// connectedPart returns a valid channel of the entries that mayTake allows: the newest head among kept, those of kept
// that update to it, and the entries that they need for that.
func (c *channel) connectedPart(kept nameSet, mayTake func(string) bool) nameSet {
	newestFirst := slices.DeleteFunc(slices.Clone(c.entries), func(e entry) bool { return !mayTake(e.Name) })
	slices.SortFunc(newestFirst, func(a, b entry) int { return compareBundles(c.pkg.bundles[b.Name], c.pkg.bundles[a.Name]) })
	head := c.newestHead(sortedKeys(kept))
	part := nameSet{head: true}
	for size := 0; size != len(part); {
		size = len(part)
		for _, e := range newestFirst {
			if part[e.Name] {
				continue
			}
			if part[e.Name] = true; c.headOf(part) != head {
				delete(part, e.Name)
			}
		}
	}
	for _, e := range slices.Backward(newestFirst) {
		if !part[e.Name] || kept[e.Name] {
			continue
		}
		if delete(part, e.Name); c.headOf(part) != head {
			part[e.Name] = true
		}
	}
	return part
}

// newestHead returns the highest version among the named bundles that none of the others replaces or skips.
func (c *channel) newestHead(names []string) string {
	superseded := nameSet{}
	for _, e := range c.entries {
		if slices.Contains(names, e.Name) {
			for _, older := range append([]string{e.Replaces}, e.Skips...) {
				superseded[older] = true
			}
		}
	}
	heads := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return superseded[name] })
	if len(heads) == 0 {
		heads = names
	}
	return slices.MaxFunc(heads, func(a, b string) int { return c.pkg.versionOf(a).Compare(c.pkg.versionOf(b)) })
}
