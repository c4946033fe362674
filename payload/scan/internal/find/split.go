package find

import (
	"cmp"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan/internal/rules"
	"github.com/relmirror/relmirror/payload/scan/internal/shape"
	"github.com/relmirror/relmirror/payload/scan/internal/tree"
)

// A group is the fields of one mapping that may be the parts of one reference.
type group struct {
	fields [shape.PartCount]*tree.Node
	keys   [shape.PartCount]string
	// aboutImage is set when a key, or the mapping's own, says "image".
	aboutImage, machine bool
}

// splitFields finds references that are split over fields, such as repository and tag, and returns those fields' values.
func (w *walker) splitFields(fields iter.Seq2[string, *tree.Node], p place) []*tree.Node {
	var handled []*tree.Node
	for _, g := range w.groups(fields, p) {
		if !g.machine && (g.aboutImage || !p.inVariables) && w.join(g, p) {
			for _, field := range g.fields {
				if field != nil {
					handled = append(handled, field)
				}
			}
		}
	}
	return handled
}

func (w *walker) groups(fields iter.Seq2[string, *tree.Node], p place) []*group {
	// Return early unless some key suggests an image: "name" and "version" alone are in nearly every mapping.
	candidate := p.label.Image
	for key, value := range fields {
		if candidate {
			break
		}
		if value.Kind == tree.Scalar {
			part := w.label(key).Part
			candidate = part == shape.Image || part == shape.Repository || part == shape.Registry
		}
	}
	if !candidate {
		return nil
	}
	var groups []*group
	byStem := map[string]*group{}
	for key, value := range fields {
		l := w.label(key)
		if l.Part == shape.NoPart || value.Kind > tree.Scalar {
			continue
		}
		if l.Stem == "new" {
			l.Stem = "" // Kustomize's newName and newTag
		}
		g := byStem[l.Stem]
		if g == nil {
			g = &group{aboutImage: l.Stem == "" && (p.label.Image || p.evidence >= hinted), machine: l.Stem == "" && p.label.Machine}
			byStem[l.Stem], groups = g, append(groups, g)
		}
		if old := g.fields[l.Part]; !old.HasText() || (value.HasText() && (l.Mentions || strings.HasPrefix(key, "new"))) {
			g.fields[l.Part], g.keys[l.Part] = value, key
		}
		ofContainer := l.Part == shape.Repository && strings.HasSuffix(l.Stem, "container")
		g.aboutImage, g.machine = g.aboutImage || l.Mentions || ofContainer, g.machine || l.Machine
	}
	if own := byStem[""]; own != nil && p.label.Image {
		own.addAmbiguousKeys(fields)
	}
	if own, fallback := byStem[""], byStem["default"]; own != nil && fallback != nil {
		own.fallBackOn(fallback)
	}
	if base := byStem["base"]; base != nil && base.keys[shape.Image] == "baseImage" && base.tag() == nil && w.object.kind != "" {
		w.completeBaseImage(base, byStem[""])
	}
	return groups
}

// completeBaseImage gives an object's baseImage the tag and digest beside it, unless those belong to another
// image, and else the nearest version. beside may be nil.
func (w *walker) completeBaseImage(base, beside *group) {
	for _, parent := range w.parents {
		if version := parent.node.Get("version"); version.HasText() {
			base.fields[shape.Version], base.keys[shape.Version] = version, "version"
		}
	}
	if beside == nil || beside.fields[shape.Image].HasText() || beside.fields[shape.Repository].HasText() {
		return
	}
	for _, part := range []shape.Part{shape.Tag, shape.Digest} {
		base.fields[part], base.keys[part] = beside.fields[part], beside.keys[part]
	}
}

// addAmbiguousKeys fills the parts that g lacks from keys such as "org" and "path". These count only if the mapping also
// has a tag.
func (g *group) addAmbiguousKeys(fields iter.Seq2[string, *tree.Node]) {
	f := &g.fields
	if !f[shape.Tag].HasText() {
		return
	}
	named := f[shape.Repository].HasText() || f[shape.Image].HasText() || f[shape.Name].HasText()
	for key, value := range fields {
		part := shape.PartOfImage(key)
		if part == shape.NoPart || f[part].HasText() || !value.HasText() || !isPrefix(value.Value) {
			continue
		}
		if (part != shape.Registry || startsWithHost(value.Value)) && (part != shape.Repository || !named) {
			f[part], g.keys[part] = value, key
		}
	}
	// With no registry, these say where an image stream is.
	if owner := g.keys[shape.Owner]; (owner == "namespace" || owner == "project") && !f[shape.Registry].HasText() {
		f[shape.Owner], g.keys[shape.Owner] = nil, ""
	}
}

// fallBackOn takes the registry and the tag that g lacks from fields such as defaultImageVersion.
func (g *group) fallBackOn(other *group) {
	if other.fields[shape.Image] != nil || other.fields[shape.Repository] != nil {
		return
	}
	for _, part := range []shape.Part{shape.Registry, shape.Tag, shape.Version} {
		if !g.fields[part].HasText() && other.fields[part].HasText() {
			g.fields[part], g.keys[part] = other.fields[part], other.keys[part]
		}
	}
}

// nameParts returns the fields that make the name, in order.
func (g *group) nameParts(p place) []shape.Part {
	f := &g.fields
	var parts []shape.Part
	for _, part := range []shape.Part{shape.Registry, shape.Owner, shape.Repository} {
		if f[part].HasText() && (isPrefix(f[part].Value) || part == shape.Repository && g.continuesPrefix()) {
			parts = append(parts, part)
		}
	}
	repository := slices.Contains(parts, shape.Repository)
	switch {
	case f[shape.Image].HasText():
		if image := f[shape.Image].Value; repository && strings.Contains(image, "/") && !startsWithHost(f[shape.Repository].Value) {
			parts = parts[:len(parts)-1]
		}
		parts = append(parts, shape.Image)
	case !f[shape.Name].HasText():
	case repository && !p.inList && g.tag().HasText() && f[shape.Name].Value != f[shape.Repository].Value && shape.Cut(f[shape.Repository].Value).IsNamespace():
		parts = append(parts, shape.Name)
	case !p.label.Image && (parts == nil || repository):
	case repository && (p.inList || strings.HasSuffix(f[shape.Repository].Value, "/"+f[shape.Name].Value)):
		// The name only identifies the entry.
	default:
		parts = append(parts, shape.Name)
	}
	// A part that has a host of its own is not joined to another.
	for i, part := range slices.Backward(parts) {
		if shape.Cut(f[part].Value).Host != "" {
			return parts[i:]
		}
	}
	return parts
}

// continuesPrefix reports whether the repository is a path such as "/team/app", to be appended to a registry.
func (g *group) continuesPrefix() bool {
	rest, found := strings.CutPrefix(g.fields[shape.Repository].Value, "/")
	return found && g.aboutImage && g.fields[shape.Tag].HasText() && isPrefix(rest)
}

func isPrefix(text string) bool {
	return isOneWord(strings.TrimSpace(text)) && !strings.Contains(text, "://") && !strings.HasPrefix(text, "/") &&
		!strings.HasPrefix(text, "git@") && text != "true" && text != "false"
}

func startsWithHost(text string) bool {
	first, _, _ := strings.Cut(text, "/")
	return shape.IsHost(first)
}

// join adds the reference that g's fields make, and reports whether they make one.
func (w *walker) join(g *group, p place) bool {
	parts := g.nameParts(p)
	if len(parts) == 0 || parts[len(parts)-1] < shape.Repository {
		if w.tagWithoutName(g, p) {
			return true
		}
		w.registryWithoutName(g, p)
		return false
	}
	last := parts[len(parts)-1]
	if p.name == "global" && last == shape.Repository && !g.aboutImage {
		return true // Defaults for the images beside it.
	}
	nameNode := g.fields[last]
	name := shape.Cut(strings.TrimSpace(nameNode.Value))
	tag, sum := g.tag(), g.fields[shape.Digest]
	if !isOneWord(strings.TrimSpace(nameNode.Value)) || strings.Contains(nameNode.Value, "://") || name.IsFile() && last != shape.Repository {
		return false
	}
	if name.Versioned() {
		tag = nil
	}
	if name.Digest != "" || w.parents[len(w.parents)-1].node.Str("useDigest") == "false" {
		sum = nil
	}
	var nodes []*tree.Node
	for _, part := range parts {
		nodes = append(nodes, g.fields[part])
	}
	whole := len(parts) == 1 && (last == shape.Image || last == shape.Name) && tag == nil && !sum.HasText()
	if whole && (name.Versioned() || p.container || name.Official() || p.inVariables) {
		return false
	}
	if g.aboutImage {
		nodes, tag = w.inherit(g, nodes, tag, parts[0], name.Versioned() || sum.HasText())
	}
	if whole && len(nodes) == 1 && (tag == nil || !strings.Contains(name.Name, "/")) {
		return false
	}
	p.why = "the fields " + g.describe(parts) + " are the parts of one image"
	return w.addJoined(g, nodes, tag, sum, last, p)
}

func (g *group) tag() *tree.Node {
	if tag := g.fields[shape.Tag]; tag.HasText() || !g.fields[shape.Version].HasText() {
		return cmp.Or(tag, g.fields[shape.Version])
	}
	return g.fields[shape.Version]
}

func (g *group) describe(parts []shape.Part) string {
	var keys []string
	for part, key := range g.keys {
		if key != "" && (slices.Contains(parts, shape.Part(part)) || shape.Part(part) >= shape.Tag) {
			keys = append(keys, key)
		}
	}
	return strings.Join(keys, ", ")
}

// joinName returns the segments of a name whose parts are the given fields.
func (w *walker) joinName(nodes []*tree.Node) segments {
	var s segments
	for i, node := range nodes {
		if i > 0 && !strings.HasSuffix(s.String(), "/") && !strings.HasPrefix(node.Value, "/") {
			s = append(s, segment{text: "/"})
		}
		s = append(s, w.field(node)...)
	}
	return s
}

// isPlausible reports whether s, joined from g's fields, looks like an image, and not like unrelated fields that have
// these names.
func (g *group) isPlausible(s segments) bool {
	name := shape.Cut(s.String())
	_, unfilled := s.unfilledName()
	usual := g.fields[shape.Tag].HasText() && g.fields[shape.Repository].HasText()
	name.Tag, name.Digest = "", "" // Any word with a tag is likely, and here the name must stand by itself.
	if g.aboutImage {
		return unfilled || name.Plausible() || (usual && !shape.IsHost(name.Name))
	}
	return !unfilled && shape.Cut(s.String()).Versioned() && name.Plausible() && (name.OnRegistry() || usual)
}

func (w *walker) addJoined(g *group, nodes []*tree.Node, tag, sum *tree.Node, last shape.Part, p place) bool {
	w.path = append(w.path, keyStep(g.keys[last]))
	defer func() { w.path = w.path[:len(w.path)-1] }()
	if rule, ok := w.object.rules().At(w.path[w.object.start:]); ok {
		if p.follow(rule); p.excluded || (rule.Is == payload.IsImage && rule.Join == "") {
			return false
		}
	}
	s := w.appendVersion(w.appendVersion(w.joinName(nodes), tag, ":").withVariant(w.variantFor(nodes[0], p)), sum, "@")
	nameNode := nodes[len(nodes)-1]
	_, unfilled := s.unfilledName()
	untagged := !shape.Cut(s.String()).Versioned() && (!unfilled || tag != nil && !tag.HasText())
	// If the repository and the name are separate fields, the tag is expected in its own field too.
	tagApart := tag != nil || (last == shape.Image && g.fields[shape.Repository].HasText() && len(nodes) > 1) || w.label(g.keys[last]).Base
	p.evidence, p.label = named, shape.Label{}
	switch {
	case last == shape.Repository && g.aboutImage && !unfilled && tag.HasText() && shape.Cut(s.String()).IsNamespace():
		if !p.quiet {
			w.unresolved(nameNode.Span(), nameNode, s.String(), p, "the fields give only a namespace, so a chart or an operator chooses the name", joinHint)
		}
	case last == shape.Repository && w.mayBePrefix(g, tag):
		if !p.quiet {
			w.reportPrefix(g, nameNode, p)
		}
	case strings.HasPrefix(s.String(), "/"), !g.isPlausible(s):
		// Disk images have a name and a version too.
		if !g.aboutImage || !tag.HasText() || (tag == g.fields[shape.Version] && !p.container && p.rule == nil) {
			return g.aboutImage && tag.HasText()
		}
		w.unresolved(nameNode.Span(), nameNode, s.String(), p, "the fields give no registry, so a chart or an operator chooses it", joinHint)
	case untagged && (tagApart || last == shape.Repository):
		if !p.quiet && (tagApart || w.label(p.name).Image) {
			w.base(s, nameNode.Span(), nameNode, p, true, "the fields give no tag, so a chart or an operator chooses it")
		} else if w.mayWarn(p) {
			w.base(s, nameNode.Span(), nameNode, p, false, repositoryOnly)
		}
	default:
		p.sample = p.sample || !g.aboutImage
		w.checkCandidate(s, nameNode.Span(), nameNode, p)
	}
	return true
}

// mayBePrefix reports whether g is an object's imageRepository with its product's version. To kubeadm and MySQL's operator,
// such a field is only the start of several names, and nothing in its text tells it from a whole one.
func (w *walker) mayBePrefix(g *group, tag *tree.Node) bool {
	repository := w.label(g.keys[shape.Repository])
	return w.object.kind != "" && repository.Mentions && repository.Stem == "" &&
		tag.HasText() && tag == g.fields[shape.Version] && g.keys[shape.Version] == "version" &&
		!shape.Cut(g.fields[shape.Repository].Value).Versioned()
}

// reportPrefix leaves it to the user to say what the repository field, which is last in the path, holds.
func (w *walker) reportPrefix(g *group, repository *tree.Node, p place) {
	key, mapping := g.keys[shape.Repository], rules.Format(w.path[w.object.start:len(w.path)-1])
	hint := "name the images that are pulled from there with --image, point the field at the mirror and waive this finding"
	if mapping != "" {
		hint += fmt.Sprintf(`; or, if it is an image's whole name, say so in relmirror.yaml with rules: [{kind: %s, path: %q, join: "{%s}:{version}"}]`, w.object.kind, mapping, key)
	}
	w.unresolved(repository.Span(), repository, repository.Value, p, "the field "+key+" may hold only the start of image names, which an operator completes", hint)
}

const joinHint = "set the missing field, give relmirror the chart itself, or name the image with --image and waive this finding"

// tagWithoutName reports chart values that set an image's tag and leave its name to the chart.
func (w *walker) tagWithoutName(g *group, p place) bool {
	tag := g.fields[shape.Tag]
	if p.name != "image" || !tag.HasText() || p.quiet || w.object.kind == "" {
		return false
	}
	w.unresolved(tag.Span(), tag, ":"+tag.Value, p, "the fields give a tag and no name, so a chart or an operator chooses it", joinHint)
	return true
}

// registryWithoutName reports an object that chooses only the registry and the tag of an operator's images.
// The finding is dropped if some image inherits the registry.
func (w *walker) registryWithoutName(g *group, p place) {
	registry, tag := g.fields[shape.Registry], g.fields[shape.Tag]
	if !registry.HasText() || !tag.HasText() || p.quiet || w.object.kind == "" || !isPrefix(registry.Value) {
		return
	}
	w.path = append(w.path, keyStep(g.keys[shape.Registry]))
	defer func() { w.path = w.path[:len(w.path)-1] }()
	if _, ruled := w.object.rules().At(w.path[w.object.start:]); ruled {
		return
	}
	w.unresolved(registry.Span(), registry, strings.TrimSuffix(registry.Value, "/")+"/*:"+tag.Value, p,
		"the fields give a registry and a tag, and an operator chooses the names",
		"name its images with --image, point the field at the mirror and waive this finding; or add a rule with join to relmirror.yaml, which says how the fields make up an image name")
}

// field returns the segments of one field's value.
func (w *walker) field(n *tree.Node) segments {
	budget := maxSubstitutions
	s := n.Span().Trim()
	if len(n.Value) > maxReference || !strings.ContainsAny(n.Value, "${<(_@%") {
		return segments{written(s)}
	}
	return w.substitute(s, w.scopes()[0], &budget)
}

var hexDigest = regexp.MustCompile(`^[0-9a-f]{64}$`)

// appendVersion joins a tag or a digest on. Operators take either in the same field.
func (w *walker) appendVersion(s segments, n *tree.Node, separator string) segments {
	if !n.HasText() {
		return s
	}
	value := w.field(n)
	switch text := value.String(); {
	case strings.HasPrefix(text, "sha256:") || strings.HasPrefix(text, "sha512:"):
		separator = "@"
	case text != "" && (text[0] == '@' || text[0] == ':'):
		return append(s, value...)
	case separator == "@" && hexDigest.MatchString(text):
		separator = "@sha256:"
	case separator == "@":
		return s // a commit, a switch, or a template's option
	}
	if strings.Contains(s.String(), "@") {
		return s
	}
	return append(append(s, segment{text: separator}), value...)
}
