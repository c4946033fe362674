package find

import (
	"cmp"
	"fmt"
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

// A Match is one image or base, and the source text that it was read from.
type Match struct {
	Ref    payload.Ref
	Origin payload.Origin

	segments segments
	// tagOnly is set when there is no room for a digest.
	tagOnly bool
	// assumedLatest is set, to the field's label, when the name has no tag and was read as :latest. See reviewAssumedTags.
	assumedLatest *shape.Label
	// node is the value that the match was found at.
	node *tree.Node
}

// TagOnly reports whether the place has no room for a digest.
func (m *Match) TagOnly() bool { return m.tagOnly }

// Values counts the values that the name and the tag are joined from.
func (m *Match) Values() int {
	count := 0
	for _, p := range m.segments {
		if strings.HasPrefix(p.text, "@") {
			break
		}
		if p.at.Text != nil {
			count++
		}
	}
	return count
}

func (m *Match) releaseNodes() {
	m.node = nil
	for i := range m.segments {
		m.segments[i].defines = nil
	}
}

// A segment is a stretch of a reference that comes from one value, such as its registry or its tag.
type segment struct {
	text string
	// at is where the segment is written. It is zero for text that a chart or an operator adds, such as a "/", which
	// cannot be edited.
	at splice.Span
	// shared is set when other things than images use the value, so that it must stay as it is.
	shared bool
	// before and after surround the text in a field that has yet to be added.
	before, after string
	// unfilled marks a placeholder that nothing fills, and names it.
	unfilled string
	// defines are the parameters and variables through which a placeholder got this text.
	defines []*tree.Node
}

func written(at splice.Span) segment { return segment{text: at.String(), at: at} }

func (p segment) fixed() bool { return p.at.Text == nil || p.shared }

// segments, joined in order, are one reference.
type segments []segment

func (s segments) String() string {
	if len(s) == 1 {
		return s[0].text
	}
	var b strings.Builder
	for _, p := range s {
		b.WriteString(p.text)
	}
	return b.String()
}

// unfilledName returns the name of the first placeholder that nothing fills.
func (s segments) unfilledName() (string, bool) {
	if i := slices.IndexFunc(s, func(p segment) bool { return p.unfilled != "" }); i >= 0 {
		return s[i].unfilled, true
	}
	return "", false
}

// reference checks whether the word s is an image, and reports whether it is. n is the node whose whole value is s, or
// nil.
func (w *walker) reference(s splice.Span, n *tree.Node, p place) bool {
	text := s.String()
	if len(text) > maxReference && p.evidence < required {
		return false
	}
	for _, scheme := range []string{"docker://", "oci://"} {
		if strings.HasPrefix(text, scheme) {
			s, text = s.From(len(scheme)), text[len(scheme):]
			if pinned := shape.Cut(text).Versioned(); pinned || scheme == "docker://" {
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
	for _, filled := range w.expand(s, p) {
		found = w.checkCandidate(filled, s, n, p) || found
	}
	return found
}

// checkCandidate records s as a match or as a problem, or ignores it if it is no image.
func (w *walker) checkCandidate(s segments, at splice.Span, n *tree.Node, p place) bool {
	text := s.String()
	name := shape.Cut(text)
	if placeholder, unfilled := s.unfilledName(); unfilled {
		evident := name.OnRegistry() && name.Versioned() && !strings.Contains(text, "://") && !strings.Contains(text, "*")
		if (evident && !w.object.isWorkflow()) || w.requiresImage(p) {
			w.unresolved(at, n, text, p, "the image reference has a placeholder with no value", "give its value with --var "+placeholder+"=VALUE")
		}
		return false
	}
	certain, plausible := classify(name, p)
	if !plausible && n != nil && p.evidence == named && isBareWord(text) && !name.IsMachineImage() && (p.name == "image" || strings.HasPrefix(p.name, "RELATED_IMAGE_")) {
		w.warnSkipped(at, n, p, "it is a single word with no registry or tag, in a field that is not a container's image")
	}
	plausible = plausible && (certain || name.Versioned() || len(s) == 1)
	if (!name.Versioned() && w.handleBaseOrPrefix(s, at, n, p, plausible)) || !plausible {
		return false
	}
	if strings.HasPrefix(text, "ko://") || shape.IsPlaceholderTag(name.Tag) {
		if certain {
			w.unresolved(at, n, text, p, "this image reference is a stand-in that a build tool replaces", "run the build first, and give relmirror the manifests that it writes")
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
		if w.requiresImage(p) && p.evidence == required {
			w.unresolved(at, n, text, p, "the image reference is a template expression that has not been rendered", "render the template first, and give relmirror the rendered manifests")
		}
	case p.evidence == required && !p.lenient && p.role != payload.RoleListed && strings.Contains(text, " ") && !strings.ContainsAny(text, "/:@"):
		w.unresolved(at, n, text, p, "the field has a phrase instead of an image reference", "name the image, or waive the finding if something fills it in")
	case strings.Contains(text, "*") && strings.Contains(w.object.group, "."):
		// A custom resource's pattern for the containers that it applies to.
	case p.evidence == required && !p.lenient, p.evidence >= named && !p.quiet && shape.IsMalformedRef(text):
		w.invalid(at, n, text, p, err)
	}
}

// requiresImage reports whether the value at p must be an image, so that a placeholder there is a finding.
func (w *walker) requiresImage(p place) bool {
	return !p.quiet && (p.evidence == required || (p.evidence == named && !w.object.isWorkflow()))
}

// classify combines what a name looks like with where it stands. plausible says that it should be mirrored, and certain
// that it is more than a guess.
func classify(name shape.RawRef, p place) (certain, plausible bool) {
	slashed := strings.Contains(name.Name, "/")
	switch {
	case p.label.Stream && name.Host == "" && p.evidence < required:
		return false, false
	case p.evidence == required:
		return true, !p.lenient || !name.IsFile()
	case p.evidence == named && p.inText && !name.Versioned():
		return false, name.Plausible() && (name.Host != "" || !strings.Contains(name.Name, "."))
	case p.evidence == named:
		return true, name.Plausible()
	case p.evidence == hinted && name.Versioned():
		return true, name.LooksLikeImage() || (name.Plausible() && (slashed || name.Official()) && !p.inText)
	case name.Versioned():
		return false, name.LooksLikeImage() || (!p.inText && name.OnHub())
	}
	// A name without a tag is often only a prefix. It counts as an image if it has a full path and its key is not named as
	// a prefix.
	whole := name.OnRegistry() && !name.IsFile() &&
		(strings.Count(name.Name, "/") > 1 || p.evidence == hinted || shape.Cut(path.Base(name.Name)).Official())
	whole = whole || (p.amongImages && name.Host == "" && slashed && name.Plausible())
	return false, whole && (!p.inText || p.pulls) && !p.label.Prefix && !strings.Contains(name.Name, "/v2/")
}

func (w *walker) add(ref payload.Ref, s segments, at splice.Span, n *tree.Node, p place, certain bool) {
	for _, segment := range s {
		for _, node := range segment.defines {
			w.document.defining[node] = true
			w.document.guessed[ref] = w.document.guessed[ref] || !certain || p.sample
		}
	}
	w.reserve(at, 2*ReferenceCost) // The match itself takes as much again.
	why := p.explain()
	if longest := slices.MaxFunc(s, func(a, b segment) int { return cmp.Compare(len(a.text), len(b.text)) }); longest.defines != nil {
		why += ", through " + at.String()
		at = longest.at
	}
	origin := w.origin(at, p)
	origin.Guess, origin.Why = !certain || p.sample, why
	if w.optional != "" {
		makeOptional(&origin, w.optional)
	}
	// A reference of several segments gets no digest, which would end up in a value that other things may use.
	w.out.Matches = append(w.out.Matches, Match{Ref: ref, Origin: origin, segments: s, tagOnly: p.tagOnly || len(s) > 1, node: n})
}

func (w *walker) addWithSuffixes(ref payload.Ref, s segments, at splice.Span, n *tree.Node, p place) bool {
	if len(p.rule.TagSuffixes) == 0 {
		w.unresolved(at, n, s.String(), p, cmp.Or(p.rule.Why, "an operator adds a suffix to the tag, and the suffix is not known"),
			fmt.Sprintf("name the suffixes in relmirror.yaml: rules: [{kind: %s, path: %q, tagSuffixes: [SUFFIX]}]", w.object.kind, p.rule.Path))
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
		if !shape.Cut(s.String()).Versioned() {
			suffix = ":" + ref.Tag + suffix
		}
		w.add(suffixed, append(slices.Clone(s), segment{text: suffix}), at, n, p, true)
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

// mayWarn reports whether a doubtful value at p deserves a warning: it does in a Kubernetes object, outside samples and
// free text.
func (w *walker) mayWarn(p place) bool { return !p.quiet && !p.sample && w.object.kind != "" }

// warnSkipped warns that a value might name an image, but was not taken for one.
func (w *walker) warnSkipped(at splice.Span, n *tree.Node, p place, why string) {
	if !w.mayWarn(p) {
		return
	}
	w.report(at, n, p, payload.Problem{
		Severity: payload.Warning, Code: CodeNotScanned, Image: at.String(), Message: "not treated as an image: " + why,
		Hint: "if something pulls it, write the whole reference or add a rule to relmirror.yaml; " + notImageHint,
	})
}

func (w *walker) invalid(at splice.Span, n *tree.Node, text string, p place, err error) {
	message := "not a valid image reference"
	if _, reason, found := strings.Cut(err.Error(), " is not an image reference: "); found {
		message += ": " + reason
	}
	hint := "correct it; " + notImageHint
	if w.file.form == formList {
		hint = "correct it; if the line names no image, delete it or start it with #"
	}
	w.report(at, n, p, payload.Problem{Severity: payload.BadInput, Code: payload.CodeInvalid, Image: text, Message: message, Err: err, Hint: hint})
}

func (w *walker) report(at splice.Span, n *tree.Node, p place, problem payload.Problem) {
	if !w.reserve(at, ReferenceCost) {
		return
	}
	switch {
	case p.sample, w.optional != "" && !w.runTime:
		problem.Severity = payload.Note
	case w.runTime && shape.IsTemplate(problem.Image):
		problem.Severity, problem.Message = payload.Warning, "a controller fills in this template at run time"
		problem.Hint = "check that the controller's settings name an image that is mirrored"
		if w.optional != "" {
			problem.Severity = payload.Note
		}
	}
	problem.Image = strings.Clone(problem.Image[:min(len(problem.Image), maxReference)])
	problem.Origins = []payload.Origin{w.origin(at, p)}
	problem.Origins[0].Why = p.explain()
	if n == nil {
		w.out.Problems = append(w.out.Problems, problem)
		return
	}
	w.document.problems = append(w.document.problems, pending{problem, n, w.runTime})
}
