package find

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan/internal/rules"
	"github.com/relmirror/relmirror/payload/scan/internal/shape"
	"github.com/relmirror/relmirror/payload/scan/internal/splice"
	"github.com/relmirror/relmirror/payload/scan/internal/tree"
)

// A walker reads one part of a file.
type walker struct {
	ctx    context.Context
	file   *File
	part   Part
	cfg    *Config
	out    *Findings
	err    error
	labels map[string]shape.Label
	// ruleSets holds the rules of each API version and kind met.
	ruleSets map[[2]string]func() *rules.Set

	// path leads from the outermost object to the current value, through any embedding.
	path []rules.Step
	// parents are the mappings around the current value, outermost first.
	parents []parent
	object  *object
	// objects counts the calls of installedObject.
	objects int
	// depth counts embeddings, and inflated the bytes decompressed within the outermost one.
	depth    int
	inflated int64
	// reserved estimates the bytes of memory that the part takes.
	reserved int64
	// inTemplate is set when the top-level document is a template. runTime is set within a Go template
	// that a finished manifest carries for a controller to render, as Istio's injector does.
	inTemplate, runTime bool
	// optional, unless it is empty, says why nothing pulls from the current place.
	optional string

	document documentState
}

// documentState lasts for one top-level document.
type documentState struct {
	// visited holds the nodes that several aliases lead to, so that each is walked once for each key name.
	visited map[visit]bool
	// defining holds the parameters and variables that filled a placeholder in some reference.
	defining map[*tree.Node]bool
	// inherited holds the registries and repositories that images in other mappings inherited.
	inherited map[*tree.Node]bool
	// guessed holds the images that were found through a placeholder, in a place that is only a guess.
	guessed map[payload.Ref]bool
	// versionSettings holds the names of the flags and variables that give a tag or a version, by their stem.
	versionSettings map[string]string
	// problems are held until the document ends, because a value that is wrong by itself may turn out to be part of a
	// reference elsewhere.
	problems []pending
	json     map[splice.Span][]*tree.Node
}

type visit struct {
	node *tree.Node
	name string
}

type pending struct {
	payload.Problem
	node *tree.Node
	// runTime is set if it is in a template that a controller renders.
	runTime bool
}

type parent struct {
	node     *tree.Node
	defaults *defaults
}

func newWalker(ctx context.Context, f *File, cfg *Config) *walker {
	w := &walker{ctx: ctx, file: f, cfg: cfg, out: &Findings{}, labels: map[string]shape.Label{}, ruleSets: map[[2]string]func() *rules.Set{}}
	w.object = &object{rules: w.rulesFor("", "")}
	w.document = documentState{
		visited: map[visit]bool{}, defining: map[*tree.Node]bool{}, inherited: map[*tree.Node]bool{},
		guessed: map[payload.Ref]bool{}, json: map[splice.Span][]*tree.Node{}, versionSettings: map[string]string{},
	}
	return w
}

func (w *walker) stopped() bool {
	if w.err == nil {
		w.err = w.ctx.Err()
	}
	return w.err != nil
}

func (w *walker) exceed(at splice.Span, what string, limit int64, flag string) {
	if w.err == nil {
		w.err = LimitProblem(w.origin(at, place{}), what, limit, flag)
	}
}

func (w *walker) label(name string) shape.Label {
	l, known := w.labels[name]
	if !known {
		l = shape.Classify(name)
		w.labels[name] = l
		w.reserve(w.out.root.All(), labelCost)
	}
	return l
}

// topLevel walks the roots of one document of the file. A value that turns out to be part of a
// reference elsewhere is not a reference by itself.
func (w *walker) topLevel(roots []*tree.Node) {
	d := &w.document
	for _, root := range roots {
		// In a template, the repeats of a key are branches, and any of them may be the one that counts.
		if w.cfg.LastKeyWins && !w.inTemplate {
			root.DropOverridden()
		}
		first := len(w.out.Matches)
		w.root(root, place{role: payload.RoleField})
		kept := slices.DeleteFunc(w.out.Matches[first:], func(m Match) bool {
			return (d.defining[m.node] && (m.Origin.Guess || !d.guessed[m.Ref])) || (d.inherited[m.node] && m.Origin.Guess)
		})
		w.reviewAssumedTags(kept)
		for i := range kept {
			kept[i].releaseNodes()
		}
		w.out.Matches = w.out.Matches[:first+len(kept)]
		for _, p := range withoutFilledIn(d.problems, kept) {
			if !d.defining[p.node] && !d.inherited[p.node] {
				w.out.Problems = append(w.out.Problems, p.Problem)
			}
		}
		d.problems = nil
		clear(d.visited)
		clear(d.defining)
		clear(d.inherited)
		clear(d.guessed)
		clear(d.versionSettings)
		clear(d.json)
	}
}

// root walks a document, which may be embedded in another.
func (w *walker) root(n *tree.Node, p place) {
	p.isRoot = true
	if n.Kind == tree.Scalar {
		w.text(n.Span(), p)
		return
	}
	w.walk(n, p)
}

func (w *walker) walk(n *tree.Node, p place) {
	if w.err != nil {
		return
	}
	if n.Shared && (n.Kind != tree.Scalar || len(n.Value) > maxReference) {
		if w.document.visited[visit{n, p.name}] {
			return
		}
		w.document.visited[visit{n, p.name}] = true
	}
	switch n.Kind {
	case tree.Scalar:
		w.scalar(n, p)
	case tree.Sequence:
		w.sequence(n, p)
	case tree.Mapping:
		w.mapping(n, p)
	}
}

// enter walks the value that one step leads to, unless a rule says that it holds no image.
func (w *walker) enter(step rules.Step, n *tree.Node, p place) {
	w.path = append(w.path, step)
	inObject := w.path[w.object.start:]
	if rule, ok := w.object.rules().At(inObject); ok {
		p.follow(rule)
	} else if p.noun == "variable" && p.evidence == named {
		// A rule may select the value of a {name, value} pair by that name, as in env.AGENT_IMAGE.
		if rule, ok := w.object.rules().At(append(slices.Clone(inObject[:len(inObject)-1]), keyStep(p.name))); ok {
			p.follow(rule)
		}
	}
	// A user's rule may name an image inside what the built-in ones pass over.
	if !p.excluded || w.object.rules().NamesBelow(inObject) && n.Kind != tree.Scalar {
		w.walk(n, p)
	}
	w.path = w.path[:len(w.path)-1]
}

func keyStep(key string) rules.Step { return rules.Step{Key: key, Index: -1} }

func (w *walker) mapping(n *tree.Node, p place) {
	if outer := w.object; w.enterObject(n, &p) {
		defer w.leaveObject(outer, w.path)
		if outer.title == "" || outer.isList {
			w.path, w.object.start = nil, 0
			if w.depth == 0 && !w.inTemplate && !p.sample && !p.excluded {
				defer w.installedObject(n)
			}
		}
	}
	w.parents = append(w.parents, parent{node: n})
	outer := w.optional
	defer func() { w.optional = outer }()
	own := cmp.Or(outer, w.disabledBecause(n))
	w.optional = own
	var handled []*tree.Node
	if !p.excluded {
		handled = w.multiFieldRefs(n, p)
	}
	for key, value := range n.Pairs() {
		switch {
		case value.Kind == tree.Null || slices.Contains(handled, value):
		case key == "openAPIV3Schema" || key == "openAPISchema":
			w.schema(key, value, "")
		default:
			w.optional = cmp.Or(own, w.optInBecause(n, key))
			w.enter(keyStep(key), value, w.fieldPlace(n, key, value, p))
		}
	}
	w.parents = w.parents[:len(w.parents)-1]
}

// multiFieldRefs finds the references that several fields of n make together, and returns those fields' values.
func (w *walker) multiFieldRefs(n *tree.Node, p place) []*tree.Node {
	if n == w.object.node && w.object.isKubeadm() {
		return w.kubeadm(n)
	}
	if source := n.Get("source"); source.HasText() && w.ignitionResource(n, source, p) {
		return []*tree.Node{source}
	}
	if p.rule != nil && p.rule.Join != "" {
		if handled := w.joinByRule(n, p); handled != nil {
			return handled
		}
	}
	return w.splitFields(n.Pairs(), p)
}

func (w *walker) sequence(n *tree.Node, p place) {
	var handled []*tree.Node
	if !p.excluded && len(w.parents) > 0 && (p.name == "env" || (p.name == "parameters" && p.parentName == "helm")) {
		handled = w.splitFields(namedValues(n), place{role: p.role, sample: p.sample, inVariables: true})
	}
	p.isRoot, p.inList, p.handled = false, true, handled
	flag := ""
	for i, item := range n.Content {
		itemPlace := p
		if flag != "" && item.Kind == tree.Scalar && !strings.HasPrefix(item.Value, "-") {
			itemPlace = w.named(flag, "flag", p)
			itemPlace.role = payload.RoleArg
		}
		w.enter(rules.Step{Index: i}, item, itemPlace)
		if flag = ""; strings.HasPrefix(item.Value, "-") && !strings.ContainsAny(item.Value, "= \n") {
			flag = item.Value
		}
	}
}

// schema scans the defaults of an OpenAPI schema. Nothing else in a schema is ever pulled.
func (w *walker) schema(key string, n *tree.Node, property string) {
	if n.Shared && w.document.visited[visit{n, key}] {
		return
	}
	if n.Shared {
		w.document.visited[visit{n, key}] = true
	}
	w.path = append(w.path, keyStep(key))
	for name, value := range n.Pairs() {
		switch {
		case key == "properties" && property == "" && w.isBaseDefault(name, value, n):
		case key == "properties" && property == "":
			w.schema(name, value, name)
		case name == "properties":
			w.schema(name, value, "")
		case name == "items" || name == "additionalProperties":
			w.schema(name, value, property)
		case name == "default":
			p := w.named(property, "schema default of", place{role: payload.RoleField})
			p.evidence, p.quiet = min(p.evidence, hinted), true
			w.enter(keyStep(name), value, p)
		}
	}
	w.path = w.path[:len(w.path)-1]
}

func (w *walker) origin(at splice.Span, p place) payload.Origin {
	return payload.Origin{File: w.file.Path, Line: at.Line(), Object: w.object.title, Field: rules.Format(w.path), Role: p.role}
}
