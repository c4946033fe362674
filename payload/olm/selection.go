package olm

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/internal/versions"
)

// A Selection chooses bundles from one catalog. With only Catalog set, it takes the head of every channel.
type Selection struct {
	Catalog payload.Ref
	// Packages are the packages to take; by default, all.
	Packages []Package
	// Full takes every bundle of a channel, not only its head, wherever no range is given.
	Full bool
	// SkipDependencies leaves out the packages and APIs that the chosen bundles require.
	SkipDependencies bool
	// SkipSamples leaves out the images that only a ClusterServiceVersion's annotations name, such as alm-examples.
	SkipSamples bool
}

// A Package chooses bundles of one operator.
type Package struct {
	Name string
	// Channels are the channels to take; by default, all.
	Channels []Channel
	// MinVersion and MaxVersion are inclusive, and apply to each channel with no range of its own.
	// No bundle above MaxVersion is taken, for any reason.
	MinVersion, MaxVersion string
	// DefaultChannel replaces the package's default channel.
	DefaultChannel string
}

// A Channel chooses bundles of one channel.
type Channel struct {
	Name                   string
	MinVersion, MaxVersion string
}

// Validate reports what is wrong with p, without the catalog.
func (p Package) Validate() error {
	if p.Name == "" {
		return errors.New("a package needs a name")
	}
	if _, err := versions.ParseRange(p.MinVersion, p.MaxVersion); err != nil {
		return fmt.Errorf("package %s: %w", p.Name, err)
	}
	for _, c := range p.Channels {
		if c.Name == "" {
			return fmt.Errorf("package %s: a channel needs a name", p.Name)
		}
		if _, err := versions.ParseRange(c.MinVersion, c.MaxVersion); err != nil {
			return fmt.Errorf("package %s, channel %s: %w", p.Name, c.Name, err)
		}
	}
	return nil
}

// A choice is the entries that a filtered catalog keeps.
type choice struct {
	catalog *catalog
	kept    map[*channel]nameSet
	// defaults holds the default channel of each kept package.
	defaults map[string]string
	// ranges are those that the user gave for each channel, and leftOut the entries that could not be kept within them.
	ranges  map[*channel][]versions.Range
	leftOut map[candidate]bool
	// earlier is as in [Options], and updatesFrom as in [payload.CatalogPackage].
	earlier     []payload.Catalog
	updatesFrom map[*channel][]string
	unmet       []unmetRequirement
	problems    payload.Problems
}

type nameSet map[string]bool

func (ch *choice) report(severity payload.Severity, code payload.Code, hint, format string, args ...any) {
	ch.problems = append(ch.problems, payload.Problem{Severity: severity, Code: code, Message: fmt.Sprintf(format, args...), Hint: hint})
}

func newChoice(c *catalog) *choice {
	return &choice{
		catalog: c, kept: map[*channel]nameSet{}, defaults: map[string]string{},
		ranges: map[*channel][]versions.Range{}, leftOut: map[candidate]bool{}, updatesFrom: map[*channel][]string{},
	}
}

func choose(c *catalog, sel Selection, earlier []payload.Catalog) *choice {
	ch := newChoice(c)
	ch.earlier = earlier
	wanted := sel.Packages
	if len(wanted) == 0 {
		for _, name := range sortedKeys(c.packages) {
			wanted = append(wanted, Package{Name: name})
		}
	}
	for _, want := range wanted {
		ch.takePackage(want, sel.Full)
	}
	if ch.problems.Worst() == payload.BadInput {
		return ch
	}
	ch.connect()
	if !sel.SkipDependencies {
		// An unmet dependency in a whole catalog is its publisher's to fix, so it is only a warning.
		unmet := payload.Finding
		if len(sel.Packages) == 0 {
			unmet = payload.Warning
		}
		ch.followRequirements(unmet)
	}
	ch.chooseDefaults(wanted)
	ch.warnOfLostChannels()
	return ch
}

func (ch *choice) takePackage(want Package, full bool) {
	pkg := ch.catalog.packages[want.Name]
	if pkg == nil {
		ch.report(payload.BadInput, CodeUnknownName, suggestNames(want.Name, sortedKeys(ch.catalog.packages)), "it has no package %s", want.Name)
		return
	}
	if err := pkg.validate(); err != nil {
		ch.report(payload.BadInput, CodeInvalidCatalog, "name the other packages with --package", "package %s: %v", pkg.name, err)
		return
	}
	packageRange, _ := versions.ParseRange(want.MinVersion, want.MaxVersion) // Validate has passed.
	if len(want.Channels) == 0 {
		ch.takeChannels(pkg, pkg.sortedChannels(), packageRange, full)
	}
	for _, wantChannel := range want.Channels {
		c := pkg.channels[wantChannel.Name]
		if c == nil {
			ch.report(payload.BadInput, CodeUnknownName, suggestNames(wantChannel.Name, sortedKeys(pkg.channels)),
				"package %s has no channel %s", pkg.name, wantChannel.Name)
			continue
		}
		channelRange, _ := versions.ParseRange(wantChannel.MinVersion, wantChannel.MaxVersion)
		if channelRange.IsZero() {
			channelRange = packageRange
		}
		ch.takeChannels(pkg, []*channel{c}, channelRange, full)
	}
	// Another operator's requirement may add a channel that was not named.
	for _, c := range pkg.channels {
		if ch.ranges[c] == nil {
			ch.ranges[c] = []versions.Range{packageRange}
		}
	}
}

func (ch *choice) takeChannels(pkg *operatorPackage, channels []*channel, wanted versions.Range, full bool) {
	var offered []*bundle
	taken := false
	for _, c := range channels {
		ch.ranges[c] = append(ch.ranges[c], wanted)
		for _, e := range c.entries {
			b := pkg.bundles[e.Name]
			offered = append(offered, b)
			if wanted.Has(b.version) && (full || !wanted.IsZero() || e.Name == c.head) {
				ch.keep(c, e.Name)
				taken = true
			}
		}
	}
	if !taken {
		where := "package " + pkg.name
		if len(channels) == 1 {
			where += ", channel " + channels[0].name + ","
		}
		span := fmt.Sprintf("it has %s to %s", slices.MinFunc(offered, compareBundles).version, slices.MaxFunc(offered, compareBundles).version)
		ch.report(payload.BadInput, CodeUnknownName, span, "%s has no version %s", where, wanted)
	}
}

func (ch *choice) keep(c *channel, name string) {
	if ch.kept[c] == nil {
		ch.kept[c] = nameSet{}
	}
	ch.kept[c][name] = true
}

// channels returns the kept channels, by package and name.
func (ch *choice) channels() []*channel { return sortChannels(ch.kept) }

// bundles returns the kept bundles, each once.
func (ch *choice) bundles() []*bundle {
	var bundles []*bundle
	seen := map[*bundle]bool{}
	for _, c := range ch.channels() {
		for _, name := range sortedKeys(ch.kept[c]) {
			if b := c.pkg.bundles[name]; !seen[b] {
				seen[b] = true
				bundles = append(bundles, b)
			}
		}
	}
	return bundles
}

// mayTake reports whether an entry is within the user's maxVersion, and was not left out because of it.
func (ch *choice) mayTake(c *channel, name string) bool {
	b := c.pkg.bundles[name]
	belowMax := func(r versions.Range) bool { return r.Max == nil || b.version.LTE(*r.Max) }
	return !ch.leftOut[candidate{c, b}] && (ch.ranges[c] == nil || slices.ContainsFunc(ch.ranges[c], belowMax))
}

// connect makes each kept channel a valid one, which operators from earlier runs can update into.
func (ch *choice) connect() {
	for _, c := range ch.channels() {
		ch.joinHeads(c)
		ch.keepUpdatePaths(c)
		ch.joinHeads(c)
	}
}

// joinHeads gives a channel one head. It adds bundles or, where only one above maxVersion would do, leaves some out.
// It never invents a replaces edge, since nobody has tested that update.
func (ch *choice) joinHeads(c *channel) {
	mayTake := func(name string) bool { return ch.mayTake(c, name) }
	linking := c.linkingBundles(ch.kept[c])
	if slices.ContainsFunc(linking, func(name string) bool { return !mayTake(name) }) {
		linking = ch.narrow(c, c.connectedPart(ch.kept[c], mayTake))
	}
	for _, name := range linking {
		ch.keep(c, name)
		ch.report(payload.Warning, CodeWidened, "", "package %s, channel %s: also taking %s, which joins the chosen versions into one update graph",
			c.pkg.name, c.name, name)
	}
}

// narrow leaves out the kept entries that are not in part, and returns those of part that are not kept yet.
func (ch *choice) narrow(c *channel, part nameSet) (added []string) {
	var dropped []string
	for _, name := range sortedKeys(ch.kept[c]) {
		if !part[name] {
			delete(ch.kept[c], name)
			ch.leftOut[candidate{c, c.pkg.bundles[name]}], dropped = true, append(dropped, name)
		}
	}
	if len(dropped) > 0 {
		ch.report(payload.Warning, codeNarrowed, "to have them, raise maxVersion, or lower it to one of them",
			"package %s, channel %s: leaving out %s: a channel has one head, and no update leads from there to %s without passing maxVersion",
			c.pkg.name, c.name, strings.Join(dropped, ", "), c.headOf(part))
	}
	return slices.DeleteFunc(sortedKeys(part), func(name string) bool { return ch.kept[c][name] })
}

// chooseDefaults keeps each default channel if it can, and else takes the channel with the newest bundle.
func (ch *choice) chooseDefaults(wanted []Package) {
	newest := map[*operatorPackage]*bundle{}
	for _, c := range ch.channels() {
		for name := range ch.kept[c] {
			if b := c.pkg.bundles[name]; newest[c.pkg] == nil || b.version.GT(newest[c.pkg].version) {
				newest[c.pkg], ch.defaults[c.pkg.name] = b, c.name
			}
		}
	}
	asked := map[string]string{}
	for _, want := range wanted {
		if want.DefaultChannel != "" {
			asked[want.Name] = want.DefaultChannel
		}
	}
	for _, name := range sortedKeys(ch.defaults) {
		pkg := ch.catalog.packages[name]
		switch want, ok := asked[name]; {
		case ok && ch.kept[pkg.channels[want]] == nil:
			ch.report(payload.BadInput, CodeUnknownName, suggestNames(want, sortedKeys(pkg.channels)),
				"package %s: the default channel %s is not among the chosen channels", name, want)
		case ok:
			ch.defaults[name] = want
		case ch.kept[pkg.channels[pkg.defaultChannel]] != nil:
			ch.defaults[name] = pkg.defaultChannel
		default:
			ch.report(payload.Note, CodeDefaultChannel, "", "package %s: the default channel is now %s, since %s is not chosen",
				name, ch.defaults[name], pkg.defaultChannel)
		}
	}
}
