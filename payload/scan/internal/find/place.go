package find

import (
	"cmp"
	"iter"
	"path"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan/internal/shape"
	"github.com/relmirror/relmirror/payload/scan/internal/tree"
)

// evidence is how strongly a place says that its value is an image.
type evidence uint8

const (
	shapeOnly evidence = iota // nothing but the value's looks
	hinted                    // a name nearby mentions images
	named                     // the key, variable or flag is named as an image
	required                  // a container's image, a list, or a rule: whatever is there must be one
)

// A place describes where a value stands: its key, its parents, and what they suggest about it.
type place struct {
	name, parentName string
	label            shape.Label
	// noun says what name is: a key, a variable, a flag.
	noun     string
	role     payload.Role
	evidence evidence
	// why overrides the explanation that noun and name give.
	why  string
	rule *payload.Rule
	// handled are the values below that are already part of a split reference.
	handled []*tree.Node

	isRoot, inList, inVariables bool
	container                   bool // the mapping is a container, or the sequence holds some
	base64                      bool // the values of the mapping are encoded
	excluded                    bool // a rule says that there is no image here
	sample                      bool // an example: its images are guesses
	quiet                       bool // a placeholder or an invalid name here is no problem
	inText                      bool // a word of free text
	pulls                       bool // the text has a command that pulls images
	amongImages                 bool // a value of a mapping named "images"
	lenient                     bool // only the look of the mapping says that it is a container
	tagOnly                     bool
}

var containerRoles = map[string]payload.Role{
	"containers": payload.RoleContainer, "initContainers": payload.RoleInitContainer,
	"ephemeralContainers": payload.RoleEphemeralContainer,
}

// Other things that hold a container's fields, in Tekton, Argo and many charts.
var containerKeys = []string{"container", "script", "steps", "sidecars", "stepTemplate", "extraContainers", "extraInitContainers", "sidecarContainers"}

var roles = map[string]payload.Role{
	"env": payload.RoleEnv, "environment": payload.RoleEnv, "args": payload.RoleArg, "command": payload.RoleArg,
	"annotations": payload.RoleAnnotation, "relatedImages": payload.RoleRelatedImage, "volumes": payload.RoleVolume,
	"params": payload.RoleParameter, "parameters": payload.RoleParameter,
	"data": payload.RoleConfig, "stringData": payload.RoleConfig, "binaryData": payload.RoleConfig,
}

// named returns the place of a value that has a name, within outer.
func (w *walker) named(name, noun string, outer place) place {
	p := place{
		name: name, parentName: outer.name, label: w.label(name), noun: noun, role: outer.role,
		sample: outer.sample, quiet: outer.quiet, inText: outer.inText, pulls: outer.pulls, excluded: outer.excluded,
	}
	switch l := p.label; {
	case l.Machine:
	case l.Image && !l.Loose:
		p.evidence = named
	case l.Image:
		p.evidence = hinted
	case outer.label.Image && !outer.label.Machine && !l.Prefix && l.Part < shape.Tag:
		p.evidence, p.why = hinted, "it is under "+outer.name
		p.amongImages = outer.label.Plural && noun == "key" && l.Part == shape.NoPart && !outer.inList
	}
	if noun != "key" && (p.label.Part == shape.Tag || p.label.Part == shape.Version) {
		w.document.versionSettings[p.label.Stem] = name
	}
	if p.label.Pause && (p.label.Image || outer.name == "pinned_images") {
		p.role, p.evidence = payload.RolePause, named
	}
	return p
}

// fieldPlace returns the place of the value of one key of the mapping n, which is at outer.
func (w *walker) fieldPlace(n *tree.Node, key string, value *tree.Node, outer place) place {
	if key == "value" || key == "default" {
		if name := cmp.Or(n.Str("name"), patchedField(n)); name != "" {
			return w.variablePlace(name, value, outer)
		}
	}
	p := w.named(key, "key", outer)
	p.base64 = outer.base64 && value.Kind == tree.Scalar
	if value.Kind != tree.Scalar {
		w.describeCollection(&p, n, outer)
		return p
	}
	switch {
	case key == "image" && (outer.container || looksLikeContainer(n)):
		w.describeContainerImage(&p, n, value, outer)
	case key == "reference" && outer.name == "image":
		p.evidence, p.why = required, "it is an image volume's reference"
	case key == "name" && n.Str("kind") == "DockerImage":
		p.evidence, p.role, p.why = required, payload.RoleImageStream, "it is named with kind DockerImage"
	case key == "name" && strings.HasPrefix(n.Str("kind"), "ImageStream"), key == "name" && outer.role == payload.RoleRelatedImage:
		p.excluded = true
	case key == "containerImage" && w.object.kind == "ClusterServiceVersion":
		p.label.NameOnly = true // It describes the operator, and without a tag it does not mean :latest.
	case key == "alm-examples" || key == "operatorframework.io/initialization-resource":
		p.sample = true
	}
	return p
}

// patchedField returns the field that n sets, if it is an operation of a JSON patch.
func patchedField(n *tree.Node) string {
	if n.Get("op") == nil {
		return ""
	}
	return path.Base(n.Str("path"))
}

func (w *walker) describeCollection(p *place, n *tree.Node, outer place) {
	if role, ok := containerRoles[p.name]; ok {
		p.role, p.container = role, true
	} else if role, ok := roles[p.name]; ok {
		p.role = role
	}
	p.container = p.container || slices.Contains(containerKeys, p.name) || (outer.name == "services" && w.object.kind == "")
	p.base64 = n == w.object.node && (p.name == "binaryData" || (p.name == "data" && w.object.kind == "Secret"))
}

func looksLikeContainer(n *tree.Node) bool {
	return n.Get("command") != nil || n.Get("args") != nil || n.Get("volumeMounts") != nil
}

func (w *walker) describeContainerImage(p *place, container, image *tree.Node, outer place) {
	p.evidence, p.why = required, "it is a container's image"
	_, inPod := containerRoles[outer.name]
	p.lenient = !inPod
	if !inPod && outer.container {
		p.role = payload.RoleContainer
	}
	// Istio's injector replaces "auto". An image stream's trigger replaces anything, but a full name may be pulled first.
	filledIn := image.Value == "auto" || (shape.Cut(image.Value).Host == "" && w.object.triggered(container.Str("name")))
	p.excluded = p.excluded || filledIn || (!inPod && !image.HasText())
}

// variablePlace is for the value of a {name, value} pair: an environment variable or a parameter.
func (w *walker) variablePlace(name string, value *tree.Node, outer place) place {
	p := w.named(name, "variable", outer)
	p.excluded = p.excluded || slices.Contains(outer.handled, value)
	if p.role == payload.RoleParameter {
		p.noun = "parameter"
		// A pipeline's parameter named "image" is as often the one that it builds.
		if w.object.isWorkflow() {
			p.evidence, p.sample = min(p.evidence, hinted), true
		}
	}
	return p
}

// namedValues yields the {name, value} pairs of a sequence as if they were a mapping.
func namedValues(n *tree.Node) iter.Seq2[string, *tree.Node] {
	return func(yield func(string, *tree.Node) bool) {
		for _, item := range n.Items() {
			if value := item.Get("value"); value != nil && !yield(item.Str("name"), value) {
				return
			}
		}
	}
}

// follow applies what the rules say about the place.
func (p *place) follow(rule payload.Rule) {
	p.rule, p.tagOnly = &rule, rule.TagOnly
	switch {
	case rule.Is == payload.IsNotImage:
		p.excluded = true
	case rule.Is == payload.IsImage:
		p.excluded, p.evidence, p.why = false, required, cmp.Or(rule.Why, "a rule says that "+rule.Path+" is an image")
	case rule.Join != "":
		p.excluded = false
	}
}

func (p place) explain() string {
	switch {
	case p.why != "":
		return p.why
	case p.evidence == shapeOnly:
		return "it has the shape of an image reference"
	}
	return "the " + p.noun + " " + p.name + " is named as an image"
}
