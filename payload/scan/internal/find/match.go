package find

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan/internal/shape"
	"github.com/relmirror/relmirror/payload/scan/internal/splice"
	"github.com/relmirror/relmirror/payload/scan/internal/tree"
)

// maxReference is more than the longest valid name, tag and digest together.
const maxReference = 1024

// A Match is one image or base, and the pieces of source that spell it.
type Match struct {
	Ref    payload.Ref
	Origin payload.Origin

	spelling spelling
	// tagOnly is set when there is no room for a digest.
	tagOnly bool
	// assumedLatest is the label of a place that has no tag and may yet prove to hold a base.
	assumedLatest *shape.Label
	// node is the value that the match was found at.
	node *tree.Node
}

// TagOnly reports whether the place has no room for a digest.
func (m *Match) TagOnly() bool { return m.tagOnly }

// Values counts the values that the name and the tag are joined from.
func (m *Match) Values() int {
	count := 0
	for _, p := range m.spelling {
		if strings.HasPrefix(p.text, "@") {
			break
		}
		if p.at.Text != nil {
			count++
		}
	}
	return count
}

func (m *Match) forgetNodes() {
	m.node = nil
	for i := range m.spelling {
		m.spelling[i].defines = nil
	}
}

// A piece is a stretch of a reference that comes from one place.
type piece struct {
	text string
	// at is where the piece is written. A piece with no place is fixed: its owner supplies it.
	at splice.Span
	// shared is set when other things than images use the value, so that it must stay as it is.
	shared bool
	// before and after surround the text in a field that has yet to be added.
	before, after string
	// open marks a placeholder that nothing fills, and names it.
	open string
	// defines are the values that were followed from a placeholder to get here.
	defines []*tree.Node
}

func written(at splice.Span) piece { return piece{text: at.String(), at: at} }

func (p piece) fixed() bool { return p.at.Text == nil || p.shared }

// A spelling is the pieces that together are a reference.
type spelling []piece

func (s spelling) String() string {
	if len(s) == 1 {
		return s[0].text
	}
	var b strings.Builder
	for _, p := range s {
		b.WriteString(p.text)
	}
	return b.String()
}

// openName returns the name of the first placeholder that nothing fills.
func (s spelling) openName() (string, bool) {
	if i := slices.IndexFunc(s, func(p piece) bool { return p.open != "" }); i >= 0 {
		return s[i].open, true
	}
	return "", false
}

// reference considers one word as an image, and reports whether it was one. n is its node, if it has one to itself.
func (w *walker) reference(s splice.Span, n *tree.Node, p place) bool {
	text := s.String()
	if len(text) > maxReference && p.evidence < required {
		return false
	}
	for _, scheme := range []string{"docker://", "oci://"} {
		if strings.HasPrefix(text, scheme) {
			s, text = s.From(len(scheme)), text[len(scheme):]
			if pinned := shape.Cut(text).Pinned(); pinned || scheme == "docker://" {
				p.evidence, p.why = max(p.evidence, named), "it has the scheme "+scheme
			}
			// Helm and Flux take an artifact's tag apart from its address, and not all take a digest with it.
			p.tagOnly = p.tagOnly || scheme == "oci://" || p.inText
		}
	}
	if strings.Contains(text, "${component}") {
		return w.componentPattern(s, p)
	}
	if p.evidence == shapeOnly && !strings.ContainsAny(text, ":@/${") {
		return false
	}
	found := false
	for _, spelled := range w.expand(s, p) {
		found = w.consider(spelled, s, n, p) || found
	}
	return found
}

// consider adds a match or a problem for a spelling that stands at a place, or neither if it is no image.
func (w *walker) consider(s spelling, at splice.Span, n *tree.Node, p place) bool {
	text := s.String()
	name := shape.Cut(text)
	if placeholder, open := s.openName(); open {
		evident := name.OnRegistry() && name.Pinned() && !strings.Contains(text, "://") && !strings.Contains(text, "*")
		if (evident && !w.object.isWorkflow()) || w.expects(p) {
			w.unresolved(at, n, text, p, "a placeholder stands where an image should", "give its value with --var "+placeholder+"=VALUE")
		}
		return false
	}
	certain, plausible := judge(name, p)
	if !plausible && n != nil && p.evidence == named && isBareWord(text) && !name.IsMachineImage() && (p.name == "image" || strings.HasPrefix(p.name, "RELATED_IMAGE_")) {
		w.passedOver(at, n, p, "it is a bare word outside a container")
	}
	plausible = plausible && (certain || name.Pinned() || len(s) == 1)
	if (!name.Pinned() && w.startOfName(s, at, n, p, plausible)) || !plausible {
		return false
	}
	if strings.HasPrefix(text, "ko://") || shape.StandsIn(name.Tag) {
		if certain {
			w.unresolved(at, n, text, p, "a build has yet to put the image here", "scan the manifests that the build writes")
		}
		return false
	}
	ref, err := payload.ParseRef(strings.Clone(text))
	if err != nil {
		w.unparsable(at, n, text, p, err)
		return false
	}
	if p.rule != nil && ref.Digest == "" && (p.rule.NeedsTagSuffix || p.rule.TagSuffixes != nil) {
		return w.addWithSuffixes(ref, s, at, n, p)
	}
	mayGainTag := w.mayGainTag(name, p)
	p.tagOnly = p.tagOnly || mayGainTag
	w.add(ref, s, at, n, p, certain)
	if mayGainTag && !w.object.isWorkflow() {
		w.out.Matches[len(w.out.Matches)-1].assumedLatest = new(p.label)
	}
	return true
}

// unparsable reports text that is no reference, if it was meant as one.
func (w *walker) unparsable(at splice.Span, n *tree.Node, text string, p place, err error) {
	switch {
	case shape.IsTemplate(text) || strings.Contains(text, "$"):
		if w.expects(p) && p.evidence == required {
			w.unresolved(at, n, text, p, "a template expression stands where an image should", "scan the rendered manifests")
		}
	case p.evidence == required && !p.lenient && p.role != payload.RoleListed && strings.Contains(text, " ") && !strings.ContainsAny(text, "/:@"):
		w.unresolved(at, n, text, p, "a phrase stands where an image should", "name the image, or waive the finding if something fills it in")
	case strings.Contains(text, "*") && strings.Contains(w.object.group, "."):
		// A custom resource's pattern for the containers that it applies to.
	case p.evidence == required && !p.lenient, p.evidence >= named && !p.quiet && shape.Attempted(text):
		w.invalid(at, n, text, p, err)
	}
}

// expects reports whether a place is of no use unless it holds an image.
func (w *walker) expects(p place) bool {
	return !p.quiet && (p.evidence == required || (p.evidence == named && !w.object.isWorkflow()))
}

// judge weighs a name's looks with its place.
func judge(name shape.Written, p place) (certain, plausible bool) {
	slashed := strings.Contains(name.Name, "/")
	switch {
	case p.label.Stream && name.Host == "" && p.evidence < required:
		return false, false
	case p.evidence == required:
		return true, !p.lenient || !name.IsFile()
	case p.evidence == named && p.inText && !name.Pinned():
		return false, name.Likely() && (name.Host != "" || !strings.Contains(name.Name, "."))
	case p.evidence == named:
		return true, name.Likely()
	case p.evidence == hinted && name.Pinned():
		return true, name.Evident() || (name.Likely() && (slashed || name.Official()) && !p.inText)
	case name.Pinned():
		return false, name.Evident() || (!p.inText && name.OnHub())
	}
	// With no tag, a name may be only a prefix, unless it is long enough and nothing calls it one.
	whole := name.OnRegistry() && !name.IsFile() &&
		(strings.Count(name.Name, "/") > 1 || p.evidence == hinted || shape.Cut(path.Base(name.Name)).Official())
	whole = whole || (p.amongImages && name.Host == "" && slashed && name.Likely())
	return false, whole && (!p.inText || p.pulls) && !p.label.Prefix && !strings.Contains(name.Name, "/v2/")
}

func (w *walker) add(ref payload.Ref, s spelling, at splice.Span, n *tree.Node, p place, certain bool) {
	for _, piece := range s {
		for _, node := range piece.defines {
			w.document.defining[node] = true
			w.document.guessed[ref] = w.document.guessed[ref] || !certain || p.sample
		}
	}
	why := p.explain()
	if longest := slices.MaxFunc(s, func(a, b piece) int { return cmp.Compare(len(a.text), len(b.text)) }); longest.defines != nil {
		why += ", through " + at.String()
		at = longest.at
	}
	origin := w.origin(at, p)
	origin.Guess, origin.Why = !certain || p.sample, why
	// In a reference of several pieces, a digest would land in a value that other things use too.
	w.out.Matches = append(w.out.Matches, Match{Ref: ref, Origin: origin, spelling: s, tagOnly: p.tagOnly || len(s) > 1, node: n})
}

func (w *walker) addWithSuffixes(ref payload.Ref, s spelling, at splice.Span, n *tree.Node, p place) bool {
	if len(p.rule.TagSuffixes) == 0 {
		w.unresolved(at, n, s.String(), p, cmp.Or(p.rule.Why, "an operator appends to the tag"),
			"name the suffixes in relmirror.yaml: rules: [{kind: "+w.object.kind+", path: "+p.rule.Path+", tagSuffixes: [SUFFIX]}]")
		return false
	}
	for _, suffix := range p.rule.TagSuffixes {
		if shape.IsAlnum(suffix[0]) {
			suffix = "-" + suffix
		}
		suffixed, err := payload.ParseRef(ref.String() + suffix)
		if err != nil {
			w.invalid(at, n, ref.String()+suffix, p, err)
			continue
		}
		if !shape.Cut(s.String()).Pinned() {
			suffix = ":" + ref.Tag + suffix
		}
		w.add(suffixed, append(slices.Clone(s), piece{text: suffix}), at, n, p, true)
	}
	return true
}

func (w *walker) unresolved(at splice.Span, n *tree.Node, text string, p place, message, hint string) {
	w.report(at, n, p, payload.Problem{Severity: payload.Finding, Code: payload.CodeUnresolved, Image: text, Message: message, Hint: hint})
}

func isBareWord(text string) bool {
	_, err := payload.ParseRef(text)
	return err == nil && !strings.ContainsAny(text, "/:.") && text != "true" && text != "false"
}

// mayWarn reports whether a value that is too little to go by is worth a warning at its place.
func (w *walker) mayWarn(p place) bool { return !p.quiet && !p.sample && w.object.kind != "" }

// passedOver warns of a value in an object that may name an image, and is too little to go by.
func (w *walker) passedOver(at splice.Span, n *tree.Node, p place, why string) {
	if !w.mayWarn(p) {
		return
	}
	w.report(at, n, p, payload.Problem{
		Severity: payload.Warning, Code: CodeNotScanned, Image: at.String(), Message: "not taken for an image: " + why,
		Hint: "if something pulls it, write the whole reference or add a rule to relmirror.yaml; a notImage rule ends this warning",
	})
}

func (w *walker) invalid(at splice.Span, n *tree.Node, text string, p place, err error) {
	message := "not a valid image reference"
	if _, reason, found := strings.Cut(err.Error(), " is not an image reference: "); found {
		message += ": " + reason
	}
	w.report(at, n, p, payload.Problem{
		Severity: payload.BadInput, Code: payload.CodeInvalid, Image: text, Message: message, Err: err,
		Hint: "correct it; if the field holds no image, say so in relmirror.yaml with a rule that has is: notImage",
	})
}

func (w *walker) report(at splice.Span, n *tree.Node, p place, problem payload.Problem) {
	switch {
	case p.sample:
		problem.Severity = payload.Note
	case w.runTime && shape.IsTemplate(problem.Image):
		problem.Severity, problem.Message = payload.Warning, "a controller fills in this template at run time"
		problem.Hint = "check that its settings name a mirrored image"
	}
	problem.Image = strings.Clone(problem.Image[:min(len(problem.Image), maxReference)])
	problem.Origins = []payload.Origin{w.origin(at, p)}
	problem.Origins[0].Why = p.explain()
	if n == nil {
		w.out.Problems = append(w.out.Problems, problem)
		return
	}
	w.document.problems = append(w.document.problems, pending{problem, n})
}
