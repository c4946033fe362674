package operator

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan/internal/rules"
	"github.com/relmirror/relmirror/payload/scan/internal/shape"
)

// A knownImage is an image that the release names, as far as matching it with a resource goes.
type knownImage struct {
	// words are those of its name, and of the setting or field that holds it.
	words []string
	// tag is empty if it has only a digest.
	tag string
	// ofPeer is set if it is named by another resource that has pods of its own, and so may be for those alone.
	ofPeer bool
}

// An apiGroup is what the release holds for the resources of one API group.
type apiGroup struct {
	// operator is nil if it is not in the release.
	operator *workload
	// declared are the images that the operator's settings name.
	declared []knownImage
	// named are those that the group's resources name, by kind. It is filled on first use.
	named map[string][]knownImage
	// judged is set once the operator as a whole has been looked at.
	judged bool
}

func (r *release) group(name string) *apiGroup {
	if r.groups[name] != nil {
		return r.groups[name]
	}
	g, best := &apiGroup{}, 0
	for _, w := range r.workloads {
		if rating := w.claim(name); rating > best {
			g.operator, best = w, rating
		}
	}
	if g.operator != nil {
		g.declared = r.declaredBy(g.operator, name)
	}
	r.groups[name] = g
	return g
}

// declaredBy returns the images that are named in w's flags, its variables and its ConfigMaps.
func (r *release) declaredBy(w *workload, group string) (declared []knownImage) {
	mentions := r.mentions[placeOf(w.object.Origin)]
	for _, at := range r.configMaps {
		name := at.object[strings.LastIndexAny(at.object, " /")+1:]
		if slices.Contains(w.configMaps, name) || resemble(wordsOf(name), wordsOf(w.name)) || w.hasSetting(name) {
			mentions = slices.Concat(mentions, r.mentions[at])
		}
	}
	for _, m := range mentions {
		role := m.Origin.Role
		if (m.Ref.Tag == "" && m.Ref.Digest == "") || role == payload.RoleContainer || role == payload.RoleInitContainer || role == payload.RoleAnnotation {
			continue
		}
		name, setting := path.Base(m.Ref.Repo.Path), w.settingFor(m)
		if m.Ref.Repo == w.images[0].Repo {
			if name = ""; setting == "" || strings.Contains(strings.ToLower(setting), "operator") {
				continue // It only tells the operator its own image.
			}
		}
		if setting != "" && len(wordsOf(setting)) == 0 {
			setting = group // A setting such as DEFAULT_IMAGE is for what the operator is all about.
		}
		declared = append(declared, knownImage{words: wordsOf(name + " " + setting), tag: m.Ref.Tag})
	}
	return declared
}

func (w *workload) hasSetting(value string) bool {
	for _, have := range w.settings {
		if have == value {
			return true
		}
	}
	return false
}

// settingFor returns the name of the key, flag or variable that holds the image, or "".
func (w *workload) settingFor(m Mention) string {
	if m.Origin.Role == payload.RoleConfig {
		return lastKey(m.Origin.Field)
	}
	name, first := path.Base(m.Ref.Repo.Path)+":"+m.Ref.Tag, ""
	if m.Ref.Tag == "" {
		name = m.Ref.Digest.String()
	}
	for setting, value := range w.settings {
		if strings.Contains(value, name) && (first == "" || setting < first) {
			first = setting
		}
	}
	return first
}

func lastKey(field string) string { return field[strings.LastIndexByte(field, '.')+1:] }

// namedBy returns the images that o names, and its operands.
func (r *release) namedBy(o *Object) (named []knownImage) {
	for _, m := range r.mentions[placeOf(o.Origin)] {
		field := m.Origin.Field
		if strings.Contains(o.kind, "Config") && len(wordsOf(lastKey(field))) == 0 {
			field += " " + o.group // The operator's settings may be a resource too.
		}
		isBase := m.Ref.Repo != payload.Repo{} && m.Ref.Tag == "" && m.Ref.Digest == ""
		if m.Origin.Role != payload.RoleAnnotation && !isBase {
			named = append(named, knownImage{words: wordsOf(path.Base(m.Ref.Repo.Path) + " " + field), tag: m.Ref.Tag})
		}
	}
	for _, operand := range o.Operands {
		ref := shape.Cut(operand.String())
		named = append(named, knownImage{words: wordsOf(path.Base(ref.Name) + " " + rules.Format(operand.Block)), tag: ref.Tag})
	}
	return named
}

// available returns the images that o's operator could take from elsewhere than o: from its own settings, and from its
// resources of other kinds, such as a catalog of versions.
func (r *release) available(o *Object) []knownImage {
	g := r.group(o.group)
	if g.named == nil {
		g.named = map[string][]knownImage{}
		seen := map[string]bool{}
		for _, peer := range r.resources[o.group] {
			if hasForm(peer.rules) {
				continue // A rule says that its images are for its own pods.
			}
			hasPods := !strings.Contains(peer.kind, "Config") && podSetting(r.root(peer).get("spec")) != ""
			for _, image := range r.namedBy(peer) {
				image.ofPeer = hasPods
				if key := fmt.Sprint(peer.kind, image); !seen[key] {
					seen[key], g.named[peer.kind] = true, append(g.named[peer.kind], image)
				}
			}
		}
	}
	images := slices.Clone(g.declared)
	for kind, named := range g.named {
		if kind != o.kind {
			images = append(images, named...)
		}
	}
	return images
}
