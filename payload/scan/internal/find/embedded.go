package find

import (
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan/internal/secret"
	"github.com/relmirror/relmirror/payload/scan/internal/shape"
	"github.com/relmirror/relmirror/payload/scan/internal/splice"
	"github.com/relmirror/relmirror/payload/scan/internal/tree"
)

// minBase64 is the length from which a value that nothing declares as base64 is tried as such.
const minBase64 = 24

// scalar reads a string: one reference, an encoded or embedded document, or free text.
func (w *walker) scalar(n *tree.Node, p place) {
	text := strings.TrimSpace(n.Value)
	if what := w.secretIn(text, p); what != "" {
		w.foundSecret(n.Start(), what)
	}
	switch {
	case text == "":
		if p.evidence == required && p.rule == nil {
			w.unresolved(n.Span(), n, "", p, "the image field is empty", "name the image, or waive the finding if something fills it in")
		}
		return
	case p.evidence == shapeOnly && len(text) < minBase64 && !p.base64 && !strings.ContainsAny(text, ":@/$={"):
		return
	case p.label.Prose && p.evidence < required && (strings.Contains(text, " ") || p.name == "description"):
		return
	}
	value := n.Span().Trim()
	switch {
	case strings.HasPrefix(text, "data:") && w.dataURL(value, nil, p):
	case (p.base64 || isBase64(text)) && w.base64(value, p):
	case isOneWord(text) || (p.evidence == required && p.rule == nil):
		w.reference(value, n, p)
	default:
		w.content(n.Span(), p)
	}
}

func isBase64(text string) bool {
	return len(text) >= minBase64 && !strings.ContainsFunc(text, func(r rune) bool {
		return r >= utf8.RuneSelf || !shape.IsAlnum(byte(r)) && r != '+' && r != '/' && r != '=' && r != '\n'
	})
}

// embed runs read one level of embedding deeper.
func (w *walker) embed(at splice.Span, read func()) {
	if w.depth >= w.cfg.Limits.Depth {
		w.exceed(at, "a value is embedded more levels deep", int64(w.cfg.Limits.Depth), "--max-depth")
	}
	if w.stopped() {
		return
	}
	if w.depth == 0 {
		w.inflated = 0
	}
	w.depth++
	w.briefly(read)
	w.depth--
}

// content reads text that may be a document of its own.
func (w *walker) content(s splice.Span, p place) {
	s = withoutBOM(s)
	text := s.String()
	inner := place{name: p.name, label: p.label, role: p.role, sample: p.sample, evidence: min(p.evidence, hinted), noun: p.noun, container: p.container}
	if roots := w.parseJSON(s); roots != nil {
		w.embed(s, func() { w.roots(roots, inner) })
		return
	}
	oneLine := !strings.Contains(strings.TrimSpace(text), "\n")
	if !looksLikeYAML(text) || (oneLine && !strings.Contains(text, "mage")) {
		w.text(s, p)
		return
	}
	w.embed(s, func() {
		for doc := range tree.Documents(s) {
			if w.stopped() {
				return
			}
			w.briefly(func() { w.embeddedYAML(doc, p, inner) })
		}
	})
}

// embeddedYAML reads doc as a tree at inner or, if it does not parse, as text at outer.
func (w *walker) embeddedYAML(doc splice.Span, outer, inner place) {
	roots, outlined, failure := w.parseYAML(doc)
	if failure != nil {
		w.text(doc, outer)
		return
	}
	runTime := w.runTime
	w.runTime = runTime || (outlined && !w.inTemplate && strings.Contains(doc.String(), "{{ ."))
	w.roots(roots, inner)
	w.runTime = runTime
}

func (w *walker) roots(roots []*tree.Node, p place) {
	for _, root := range roots {
		w.root(root, p)
	}
}

// parseJSON gives the same nodes each time, because a workflow's loop reads its items too.
func (w *walker) parseJSON(s splice.Span) []*tree.Node {
	if !looksLikeJSON(s.String()) {
		return nil
	}
	s = s.Trim()
	roots, known := w.document.json[s]
	if !known && w.reserve(s, tree.JSONCost(s.String())) {
		roots, _ = tree.JSON(s) // What is no JSON is read as YAML or as text.
		w.document.json[s] = roots
	}
	return roots
}

func (w *walker) base64(s splice.Span, p place) bool {
	decoded, ok := s.Base64()
	if !ok || (!p.base64 && !splice.IsGzip(decoded.Data) && !utf8.ValidString(decoded.Data)) {
		return false
	}
	w.decoded(decoded, nil, p)
	return true
}

// decoded reads bytes that came out of an encoding. hash, if not nil, is Ignition's checksum of them.
func (w *walker) decoded(t *splice.Text, hash *tree.Node, p place) {
	w.embed(t.All(), func() {
		if t = w.inflate(t, p); t == nil || !w.reserve(t.All(), int64(len(t.Data))) { // For the copy that a rewrite makes.
			return
		}
		if hash.HasText() {
			t.OnChange = renewHash(hash.Span().Trim())
		}
		text, encode, err := splice.Decode(t.Data)
		if err != nil {
			if !errors.Is(err, splice.ErrBinary) {
				w.notScanned(t.All(), p, err.Error())
			}
			return
		}
		if encode != nil {
			t = t.All().Opaque(text, encode)
		}
		if what, _ := secret.InText(text); what != "" {
			w.foundSecret(t.All(), what)
		}
		p.base64 = false
		switch value := t.All().Trim(); {
		case isBase64(value.String()) && w.base64(value, p):
		case isOneWord(value.String()):
			w.reference(value, nil, p)
		default:
			w.content(t.All(), p)
		}
	})
}

// inflate undoes gzip, if t is compressed. It returns nil for what it cannot read, and has then said why.
func (w *walker) inflate(t *splice.Text, p place) *splice.Text {
	limit := w.cfg.Limits.DecodedSize
	for layers := w.depth; splice.IsGzip(t.Data); layers++ {
		if layers > w.cfg.Limits.Depth {
			w.exceed(t.All(), "a value is embedded more levels deep", int64(w.cfg.Limits.Depth), "--max-depth")
			return nil
		}
		inner, err := t.All().Gunzip(limit-w.inflated, func(size int64) bool { return w.reserve(t.All(), size) })
		switch {
		case errors.Is(err, splice.ErrTooLarge):
			w.exceed(t.All(), "an embedded value decodes to more bytes", limit, "--max-decoded-size")
			return nil
		case err != nil:
			w.notScanned(t.All(), p, "its gzip data is damaged: "+err.Error())
			return nil
		}
		t, w.inflated = inner, w.inflated+int64(len(inner.Data))
	}
	if int64(len(t.Data)) > limit {
		w.exceed(t.All(), "an embedded value decodes to more bytes", limit, "--max-decoded-size")
		return nil
	}
	return t
}

func renewHash(hash splice.Span) func(string) []splice.Edit {
	name, _, _ := strings.Cut(hash.String(), "-")
	algorithm := digest.Algorithm(name)
	if !algorithm.Available() {
		return nil
	}
	return func(data string) []splice.Edit {
		return []splice.Edit{{Span: hash, New: name + "-" + algorithm.FromString(data).Encoded()}}
	}
}

// dataURL reads s if it is one.
func (w *walker) dataURL(s splice.Span, hash *tree.Node, p place) bool {
	header, _, found := strings.Cut(s.String(), ",")
	if !found || strings.ContainsAny(header, "\n{[") || strings.HasPrefix(header, "data: ") {
		return false
	}
	if strings.HasPrefix(header, "data:image/") {
		return true
	}
	t, ok := decodePayload(s.From(len(header)+1), strings.HasSuffix(header, ";base64"))
	if !ok {
		w.notScanned(s, p, "the data URL does not decode")
		return true
	}
	w.decoded(t, hash, place{role: payload.RoleConfig, sample: p.sample})
	return true
}

func decodePayload(s splice.Span, inBase64 bool) (*splice.Text, bool) {
	// Base64 that has no escapes gets none.
	if inBase64 && !strings.Contains(s.String(), "%") {
		return s.Base64()
	}
	t, err := s.Percent()
	if err == nil && inBase64 {
		return t.All().Base64()
	}
	return t, err == nil
}

// ignitionResource reads the source of a file's contents or of a nested config, and reports whether n is such.
func (w *walker) ignitionResource(n, source *tree.Node, p place) bool {
	w.path = append(w.path, keyStep("source"))
	defer func() { w.path = w.path[:len(w.path)-1] }()
	url := source.Span().Trim()
	if strings.HasPrefix(url.String(), "data:") {
		return w.dataURL(url, n.Get("verification", "hash"), p)
	}
	inIgnition := (p.name == "contents" && p.parentName == "files") || (p.parentName == "config" && (p.name == "merge" || p.name == "append" || p.name == "replace"))
	if scheme, _, remote := strings.Cut(url.String(), "://"); remote && inIgnition {
		w.notScanned(url, p, "Ignition fetches this content over "+scheme+" when the machine starts")
		return true
	}
	return false
}

func (w *walker) notScanned(at splice.Span, p place, why string) {
	w.reserve(at, ReferenceCost)
	w.out.Problems = append(w.out.Problems, payload.Problem{
		Severity: payload.Warning, Code: CodeNotScanned, Origins: []payload.Origin{w.origin(at, p)},
		Message: "not scanned: " + why, Hint: "name any image that it holds with --image",
	})
}
