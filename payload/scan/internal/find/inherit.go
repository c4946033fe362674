package find

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload/scan/internal/shape"
	"github.com/relmirror/relmirror/payload/scan/internal/tree"
)

// defaults are the parts that a mapping gives to the images below it.
type defaults struct {
	// override wins even over an image's own registry, as Helm's global.imageRegistry does.
	override, registry, repository, tag *tree.Node
	istio                               istioDefaults
}

// The fields that hold defaults, the more telling first.
var (
	registryKeys = keyPaths(`imageRegistry image_registry registry hub defaultRegistry defaultImageRegistry systemDefaultRegistry
		dockerRegistry containerRegistry baseRegistry baseRepo cattle.systemDefaultRegistry image.registry images.registry
		registry.address registry.url registry.host registry.server`)
	repositoryKeys = keyPaths("imageRepository image_repository repository defaultImageRepository imageRepo imagePrefix imageBase images.repository")
	ambiguousKeys  = keyPaths("repo base")
	tagKeys        = keyPaths("imageTag image_tag tag defaultImageTag image.tag images.tag")
)

func keyPaths(dotted string) [][]string {
	var paths [][]string
	for path := range strings.FieldsSeq(dotted) {
		paths = append(paths, strings.Split(path, "."))
	}
	return paths
}

func defaultsOf(n *tree.Node) *defaults {
	first := func(paths [][]string, valid func(string) bool) *tree.Node {
		for _, holder := range []*tree.Node{n, n.Get("global"), n.Get("defaults")} {
			for _, keys := range paths {
				// The parts under a sibling "image" belong to that image, if it has a name.
				sibling := holder == n && keys[0] == "image" && (n.Get("image", "repository") != nil || n.Get("image", "name") != nil)
				if value := holder.Get(keys...); value.HasText() && valid(value.Value) && !sibling {
					return value
				}
			}
		}
		return nil
	}
	isRegistry := func(text string) bool { return isPrefix(text) && startsWithHost(text) }
	d := &defaults{registry: first(registryKeys, isRegistry), tag: first(tagKeys, isOneWord), istio: istioDefaultsOf(n)}
	if global := n.Get("global", "imageRegistry"); global.HasText() && isRegistry(global.Value) {
		d.override = global
	}
	// An ambiguous key may also hold a whole image, a web site or a Git repository.
	startsName := func(text string) bool {
		name := shape.Cut(text + "/name")
		if !strings.Contains(text, "/") {
			return name.OnRegistry()
		}
		return isRegistry(text) && name.Plausible() && !shape.Cut(text).Versioned()
	}
	if repository := cmp.Or(first(repositoryKeys, isRegistry), first(ambiguousKeys, startsName)); repository != nil {
		d.repository, d.tag = repository, cmp.Or(d.tag, first([][]string{{"version"}}, isOneWord))
	}
	return d
}

// inherit completes the fields of a name, and its tag, from the nearest parents or global block that have them.
func (w *walker) inherit(g *group, name []*tree.Node, tag *tree.Node, first shape.Part, pinned bool) ([]*tree.Node, *tree.Node) {
	var found defaults
	for i := range slices.Backward(w.parents) {
		if w.parents[i].defaults == nil {
			w.parents[i].defaults = defaultsOf(w.parents[i].node)
		}
		d := w.parents[i].defaults
		found.override, found.tag = cmp.Or(found.override, d.override), cmp.Or(found.tag, d.tag)
		found.registry, found.repository = cmp.Or(found.registry, d.registry), cmp.Or(found.repository, d.repository)
	}
	own, text := name[0], name[0].Value
	switch {
	case first == shape.Registry && found.override != nil:
		name[0] = found.override
	case first == shape.Registry || startsWithHost(text) || len(shape.Placeholders(text)) > 0:
	case shape.Cut(text).Official() && tag.HasText() && (found.registry == nil || strings.Contains(found.registry.Value, "/")):
		// An official image with its own tag, such as a bundled database, is not in the project's namespace.
	case found.repository != nil && found.repository != own && g.lacksRepository(first):
		name = slices.Insert(name, 0, found.repository)
	case found.registry != nil:
		name = slices.Insert(name, 0, cmp.Or(found.override, found.registry))
	}
	if name[0] != own {
		w.document.inherited[name[0]] = true
	}
	if !tag.HasText() && !pinned {
		tag = cmp.Or(found.tag, tag)
	}
	return name, tag
}

// lacksRepository reports whether the name, which starts with the part first, needs an inherited repository before it.
func (g *group) lacksRepository(first shape.Part) bool {
	text := g.fields[first].Value
	leftEmpty := g.fields[shape.Repository] != nil && !g.fields[shape.Repository].HasText()
	return strings.HasPrefix(text, "/") || (first > shape.Repository && (leftEmpty || !strings.Contains(text, "/")))
}

var joinField = regexp.MustCompile(`([^{]*)\{([^}]+)\}`)

// withoutPlus spells a version such as v1.30.2+k3s1 as the tag that operators make of it, and leaves its field alone.
func withoutPlus(s segments) segments {
	if n := len(s); n > 0 && strings.Contains(s[n-1].text, "+") && s[n-1].unfilled == "" {
		s[n-1].text, s[n-1].shared = strings.ReplaceAll(s[n-1].text, "+", "-"), true
	}
	return s
}

// joinByRule adds the reference that a rule's form makes of the fields of n, and returns those fields.
// It returns nil if the name's last field is absent, since then the object names its image in another way.
func (w *walker) joinByRule(n *tree.Node, p place) []*tree.Node {
	var s segments
	var handled []*tree.Node
	var nameNode *tree.Node
	missing, form := "", p.rule.Join
	for _, m := range joinField.FindAllStringSubmatch(form, -1) {
		literal, holder, keys := m[1], n, m[2]
		if rest, absolute := strings.CutPrefix(keys, "$."); absolute {
			holder, keys = w.object.node, rest
		}
		field := holder.Get(strings.Split(keys, ".")...)
		isVersion := strings.HasSuffix(literal, ":") || strings.HasSuffix(literal, "@")
		if isVersion {
			s, literal = s.extend(segment{text: literal[:len(literal)-1]}), literal[len(literal)-1:]
		}
		switch {
		case isVersion && field.HasText() && literal == ":" && shape.Cut(s.String()).Versioned():
		case isVersion:
			s = withoutPlus(w.appendVersion(s, field, literal))
			if literal == ":" && !field.HasText() {
				missing = m[2]
			}
		case !field.HasText():
			return nil
		default:
			s, nameNode = append(s.extend(segment{text: literal}), w.field(field)...), field
		}
		handled = append(handled, field)
	}
	if nameNode == nil {
		return nil
	}
	s = s.extend(segment{text: form[strings.LastIndexByte(form, '}')+1:]})
	if rest, found := strings.CutPrefix(s[0].text, "oci://"); found && s[0].at.Text != nil && s[0].at.String() == s[0].text {
		s[0].text, s[0].at = rest, s[0].at.From(len("oci://"))
	}
	p.evidence, p.why = required, cmp.Or(p.rule.Why, "a rule joins the fields as "+form)
	p.tagOnly = true
	if missing != "" && !shape.Cut(s.String()).Versioned() {
		w.base(s, nameNode.Span(), nameNode, p, true, "the field "+missing+" gives no tag")
	} else {
		w.checkCandidate(s, nameNode.Span(), nameNode, p)
	}
	return handled
}
