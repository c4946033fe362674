package find

import (
	"regexp"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload/scan/internal/splice"
	"github.com/relmirror/relmirror/payload/scan/internal/tree"
)

// listDocument reads a YAML or JSON document that is a list of images, plainly or in another mirroring tool's form. It
// reports false for any other document.
func (w *walker) listDocument(root *tree.Node) bool {
	switch {
	case w.inTemplate || root.Get("kind") != nil:
		return false
	case root.Kind == tree.Sequence:
		return w.plainList(root)
	}
	return w.skopeoSync(root) || w.regsync(root) || w.imageSyncer(root) || w.sinker(root)
}

func (w *walker) plainList(list *tree.Node) bool {
	var count tally
	for _, item := range list.Content {
		if item.Kind > tree.Scalar {
			return false
		}
		if item.HasText() {
			count.addEntry(lineEntries(item.Span())[0])
		}
	}
	// Any list of words is valid YAML, so one that is not all names is left to the usual reading.
	if count.valid < count.total || !count.isList(namedAsList(w.file.Path) && !isStdin(w.file.Path)) {
		return false
	}
	for _, item := range list.Content {
		if item.HasText() {
			w.entries(lineEntries(item.Span())...)
		}
	}
	return true
}

// skopeoSync reads the source file of "skopeo sync --src yaml", which maps each registry to its repositories' tags.
func (w *walker) skopeoSync(root *tree.Node) bool {
	selectors := []string{"images", "images-by-tag-regex", "images-by-semver"}
	if root.Kind != tree.Mapping || len(root.Content) == 0 {
		return false
	}
	for registry, settings := range root.Pairs() {
		selects := func(key string) bool { return settings.Get(key) != nil && settings.Get(key).Kind == tree.Mapping }
		if !startsWithHost(registry) || !slices.ContainsFunc(selectors, selects) {
			return false
		}
	}
	for registry := range slices.Chunk(root.Content, 2) {
		for key, repositories := range registry[1].Pairs() {
			if slices.Contains(selectors, key) && repositories.Kind == tree.Mapping {
				w.skopeoRepositories(registry[0], repositories)
			}
		}
	}
	return true
}

func (w *walker) skopeoRepositories(registry, repositories *tree.Node) {
	for repository := range slices.Chunk(repositories.Content, 2) {
		e, tags := entry{registry: registry.Span(), name: repository[0].Span()}, repository[1]
		if tags.Kind != tree.Sequence || len(tags.Content) == 0 {
			w.severalTags(e)
			continue
		}
		for _, tag := range tags.Content {
			e.tag = tag.Span()
			w.entry(e)
		}
	}
}

// regsync reads the sources of regsync's configuration, and passes over their targets.
func (w *walker) regsync(root *tree.Node) bool {
	steps := root.Get("sync")
	isOther := func(step *tree.Node) bool {
		return !step.Get("source").HasText() || !step.Get("target").HasText() || !step.Get("type").HasText()
	}
	if steps == nil || steps.Kind != tree.Sequence || len(steps.Content) == 0 || slices.ContainsFunc(steps.Content, isOther) {
		return false
	}
	for _, step := range steps.Content {
		e := entry{name: step.Get("source").Span()}
		if step.Str("type") == "image" {
			w.entry(e)
		} else {
			w.severalTags(e)
		}
	}
	return true
}

// imageSyncer reads the rules of image-syncer, which map each source to one or more targets in another registry.
func (w *walker) imageSyncer(root *tree.Node) bool {
	if root.Kind != tree.Mapping || len(root.Content) == 0 {
		return false
	}
	for source, targets := range root.Pairs() {
		if !isCopyRule(source, targets) {
			return false
		}
	}
	for rule := range slices.Chunk(root.Content, 2) {
		w.syncerSource(rule[0].Span())
	}
	return true
}

func isCopyRule(source string, targets *tree.Node) bool {
	all := []*tree.Node{targets}
	if targets.Kind == tree.Sequence {
		all = targets.Content
	}
	isNoTarget := func(target *tree.Node) bool {
		if !target.HasText() {
			return true
		}
		name := target.Span().String()
		host, _, hasPath := strings.Cut(name, "/")
		return !hasPath || !startsWithHost(name) || strings.Contains(name, "@") || host == "docker.io" || strings.HasPrefix(source, host+"/")
	}
	// Keys such as "example.com/image" are annotations, so a source without a tag needs a longer path.
	isImage := syncerName.MatchString(source) && (strings.Contains(source, ":") || (startsWithHost(source) && strings.Count(source, "/") > 1))
	return isImage && len(all) > 0 && !slices.ContainsFunc(all, isNoTarget)
}

// syncerName matches a source of image-syncer, and gives its tags: a list with commas, a pattern in slashes, or a digest.
var syncerName = regexp.MustCompile(`^(?:[\w.-]+:\d+/)?[a-z0-9][\w./-]*(?:([:@])(\S+))?$`)

func (w *walker) syncerSource(source splice.Span) {
	text := source.String()
	at := syncerName.FindStringSubmatchIndex(text)
	switch {
	case at[2] < 0:
		w.severalTags(entry{name: source})
	case text[at[4]] == '/':
		w.severalTags(entry{name: source.Slice(0, at[2])})
	case !strings.Contains(text, ","):
		w.entry(entry{name: source})
	default:
		start := at[4]
		for tag := range strings.SplitSeq(text[start:], ",") {
			w.entry(entry{name: source.Slice(0, at[2]), tag: source.Slice(start, start+len(tag))})
			start += len(tag) + 1
		}
	}
}

// sinker reads the sources of sinker's manifest, if all have tags.
func (w *walker) sinker(root *tree.Node) bool {
	sources := root.Get("sources")
	isOther := func(source *tree.Node) bool {
		return !source.Get("repository").HasText() || !source.Get("tag").HasText()
	}
	if root.Get("target") == nil || sources == nil || sources.Kind != tree.Sequence || len(sources.Content) == 0 || slices.ContainsFunc(sources.Content, isOther) {
		return false
	}
	for _, source := range sources.Content {
		e := entry{name: source.Get("repository").Span(), tag: source.Get("tag").Span()}
		if host := source.Get("host"); host.HasText() {
			e.registry = host.Span()
		}
		w.entry(e)
	}
	return true
}

// severalTags reports an entry that stands for all of a repository's tags, or for those that match a pattern.
func (w *walker) severalTags(e entry) {
	w.unresolved(e.name, nil, e.segments().String(), listed, "the list selects this repository's tags by a pattern, or all of them, so the exact images are not known",
		"name the tags with --image; or add the repository under follow in relmirror.yaml, and waive this finding")
}
