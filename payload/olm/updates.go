package olm

import (
	"slices"

	"github.com/blang/semver/v4"

	"github.com/relmirror/relmirror/payload"
)

// codeUpdatePath marks what is said of the update from a head that an earlier run offered.
const codeUpdatePath payload.Code = "update-path"

// keepUpdatePaths adds the bundles by which an operator that was installed from an earlier catalog updates to a kept one.
// It does so once for each channel.
func (ch *choice) keepUpdatePaths(c *channel) {
	if _, done := ch.updatesFrom[c]; done {
		return
	}
	ch.updatesFrom[c] = nil
	for _, installed := range ch.earlierHeads(c) {
		steps, found := c.updatePath(installed, ch.kept[c], func(name string) bool { return ch.mayTake(c, name) })
		if !found {
			ch.report(payload.Warning, codeUpdatePath, "an operator that is installed at that version cannot be updated: choose versions or a channel that it can update to, or reinstall it",
				"package %s, channel %s: no update leads from %s, which an earlier run offered, to the chosen versions", c.pkg.name, c.name, installed)
		}
		for _, name := range steps {
			ch.keep(c, name)
			ch.report(payload.Note, codeUpdatePath, "", "package %s, channel %s: also taking %s, which the update from %s passes through", c.pkg.name, c.name, name, installed)
		}
		if len(steps) > 0 {
			ch.updatesFrom[c] = append(ch.updatesFrom[c], installed)
		}
	}
}

// earlierHeads returns the heads that earlier runs offered in a channel. Where such a head is still chosen, it adds those that
// the run kept an update from, so that running again with the same input gives the same catalog.
func (ch *choice) earlierHeads(c *channel) []string {
	heads := nameSet{}
	for _, earlier := range ch.earlier {
		offered := earlier.Packages[c.pkg.name]
		if len(offered.Channels[c.name]) == 0 {
			continue
		}
		head := c.newestHead(offered.Channels[c.name])
		if heads[head] = true; ch.kept[c][head] {
			for _, name := range offered.UpdatesFrom[c.name] {
				heads[name] = true
			}
		}
	}
	return sortedKeys(heads)
}

// updatePath returns the fewest entries between an installed bundle and one of kept. The catalog need not have the
// installed one any more.
func (c *channel) updatePath(installed string, kept nameSet, mayTake func(string) bool) (steps []string, found bool) {
	if kept[installed] {
		return nil, true
	}
	paths := map[string][]string{installed: nil}
	for queue := []string{installed}; len(queue) > 0; queue = queue[1:] {
		from := queue[0]
		for _, e := range c.entries {
			if _, seen := paths[e.Name]; seen || !mayTake(e.Name) || !c.updates(e, from) {
				continue
			}
			if kept[e.Name] {
				return paths[from], true
			}
			paths[e.Name], queue = append(slices.Clone(paths[from]), e.Name), append(queue, e.Name)
		}
	}
	return nil, false
}

// updates reports whether OLM offers an entry as an update to the installed bundle.
func (c *channel) updates(e entry, installed string) bool {
	if e.Replaces == installed || slices.Contains(e.Skips, installed) {
		return true
	}
	version := c.pkg.versionOf(installed)
	inRange, err := semver.ParseRange(e.SkipRange)
	return e.SkipRange != "" && err == nil && inRange(version) && version.LT(c.pkg.versionOf(e.Name))
}

// warnOfLostChannels tells of each channel that an earlier run offered, of a package that is still chosen, and that
// upstream has dropped.
func (ch *choice) warnOfLostChannels() {
	for _, earlier := range ch.earlier {
		for name, offered := range earlier.Packages {
			for channelName := range offered.Channels {
				if _, chosen := ch.defaults[name]; chosen && ch.catalog.packages[name].channels[channelName] == nil {
					ch.report(payload.Warning, codeUpdatePath, "move its Subscriptions to another channel, such as "+ch.defaults[name],
						"package %s: upstream has dropped the channel %s, which an earlier run offered", name, channelName)
				}
			}
		}
	}
}
