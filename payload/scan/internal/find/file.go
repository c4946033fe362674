// Package find walks documents and returns the images that they name, each with the source text to edit when it is
// renamed.
package find

import (
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"
	"unsafe"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan/internal/operator"
	"github.com/relmirror/relmirror/payload/scan/internal/rules"
	"github.com/relmirror/relmirror/payload/scan/internal/splice"
	"github.com/relmirror/relmirror/payload/scan/internal/tree"
)

// The codes of this package's own problems.
const (
	CodeNotScanned    payload.Code = "not-scanned"
	CodeNotRewritable payload.Code = "not-rewritable"
)

// A Config is what all the documents of a scan share.
type Config struct {
	// Rules returns the rules, and is called only when a field needs them. Loading the built-in ones takes longer than
	// scanning a list of images.
	Rules  func() *rules.Set
	Vars   map[string]string
	Limits payload.Limits
	// LastKeyWins passes over the values of repeated keys, except the last.
	LastKeyWins bool
	// Listed are the images of the set's image lists.
	Listed []payload.Ref
	// CollectObjects fills [Findings.Objects]. Workloads are many, and are among them only with CollectWorkloads.
	CollectObjects, CollectWorkloads bool
}

type form uint8

const (
	formText form = iota
	formList
	formJSON
	formJSONValues   // valid values, cut from a longer file
	formJSONEnvelope // what surrounds those, and holds no image
	formYAML
	formTemplate
)

// A File is a document that has been recognised and cut into parts.
type File struct {
	Path string
	// Parts together are the whole text, and can be scanned at the same time. A file that is not read has none.
	Parts []Part
	// Problems says why the file is not read.
	Problems payload.Problems

	text   string
	encode func(string) string
	form   form
	// strict is set when the file is clearly YAML or JSON, so that a syntax error is reported. Other files are then read
	// as plain text.
	strict bool
}

// A Part is some whole YAML documents or list items of a file, or all of any other file.
type Part struct {
	Text string
	// Operands are the images that operators start for its objects, by the numbers in [Findings.Objects].
	Operands map[int][]operator.Operand

	line int
	form form
}

// partSize keeps the work of one task small, and many small documents in one task.
const partSize = 64 << 10

var (
	documentation = regexp.MustCompile(`(?i)\.(md|markdown|mdx|rst|adoc|asciidoc|html?)$|(^|/)(readme|licen[cs]e|notice|copying|changelog|authors)(\.txt)?$`)
	program       = regexp.MustCompile(`(?i)\.(sh|bash|ps1|py|rb|go|js|ts|java|rs|tf|mk|bats|jsonnet|libsonnet|cue|patch|diff)$|(^|/)makefile$`)
	templateName  = regexp.MustCompile(`(?i)\.(erb|j2|jinja2?|tpl|tmpl|gotmpl)(\.|$)`)
)

// Open recognises a document. It keeps doc.Data, which must not change while the file is in use.
func Open(doc payload.Document) *File {
	f := &File{Path: doc.Path}
	extension := strings.ToLower(path.Ext(doc.Path))
	namedYAML := extension == ".yaml" || extension == ".yml"
	var err error
	// A copy of the input would double the memory that a scan needs.
	f.text, f.encode, err = splice.Decode(unsafe.String(unsafe.SliceData(doc.Data), len(doc.Data)))
	switch binary := errors.Is(err, splice.ErrBinary); {
	case binary && (namedYAML || extension == ".json"):
		f.refuse(payload.BadInput, payload.CodeUnreadable, "is not text", "save it as UTF-8 or UTF-16")
	case binary:
		f.refuse(payload.Note, CodeNotScanned, "not scanned: "+err.Error(), "")
	case documentation.MatchString(doc.Path) && !startsAsManifest(f.text):
		f.refuse(payload.Note, CodeNotScanned, "not scanned: it is documentation", "")
	case err != nil:
		f.refuse(payload.BadInput, payload.CodeUnreadable, err.Error(), "")
	default:
		f.recognise(namedYAML, extension == ".json")
		f.cut()
	}
	return f
}

func (f *File) refuse(severity payload.Severity, code payload.Code, message, hint string) {
	f.Problems = payload.Problems{{Severity: severity, Code: code, Origins: []payload.Origin{{File: f.Path}}, Message: message, Hint: hint}}
}

func (f *File) recognise(namedYAML, namedJSON bool) {
	text := strings.TrimPrefix(f.text, bom)
	// The extension in the name of standard input is made up, so only the content counts.
	namedYAML = namedYAML && (!isStdin(f.Path) || looksLikeYAML(text) || looksLikeJSON(text))
	switch {
	case program.MatchString(f.Path) || (strings.HasPrefix(text, "#!") && !namedYAML):
		f.form = formText
	case isImageList(f.Path, text):
		f.form = formList
	case looksLikeJSON(text) && !strings.Contains(text, "\n---"):
		f.form = formJSON
		f.strict = namedYAML || strings.Contains(text, `"apiVersion"`) || (namedJSON && strings.Contains(text, `"image`))
	case namedYAML || hasLine(text, "apiVersion:") && hasLine(text, "kind:"):
		f.form, f.strict = formYAML, true
	case looksLikeYAML(text) || looksLikeJSON(text):
		f.form = formYAML
	}
	if f.form == formYAML && templateName.MatchString(f.Path) {
		f.form = formTemplate
	}
}

func isStdin(file string) bool {
	base := strings.ToLower(path.Base(file))
	return base == "-" || strings.HasPrefix(base, "stdin")
}

func (f *File) cut() {
	line := 1
	add := func(form form, texts ...string) {
		for _, text := range texts {
			f.Parts = append(f.Parts, Part{Text: text, line: line, form: form})
			line += strings.Count(text, "\n") + strings.Count(text, "\r") - strings.Count(text, "\r\n")
		}
	}
	if f.form == formYAML {
		add(formYAML, tree.Cut(f.text, partSize)...)
		return
	}
	if f.form == formJSON {
		if head, texts, tail := tree.CutJSON(f.text, partSize); texts != nil {
			add(formJSONEnvelope, head)
			add(formJSONValues, texts...)
			add(formJSONEnvelope, tail)
			return
		}
	}
	add(f.form, f.text)
}

// Encode returns the bytes of a file like f whose parts have the given texts.
func (f *File) Encode(parts []string) []byte {
	text := strings.Join(parts, "")
	if f.encode != nil {
		text = f.encode(text)
	}
	return []byte(text)
}

// Findings are what one part holds.
type Findings struct {
	Matches  []Match
	Problems payload.Problems
	// Secrets are the places of Secrets that hold data.
	Secrets []payload.Origin
	// NeedsList is set when the result depends on [Config.Listed].
	NeedsList bool
	// Objects are those that bear on operators, by their number within the part.
	Objects map[int]*operator.Object
	// OmitsWorkloads is set when Objects lacks some for want of [Config.CollectWorkloads].
	OmitsWorkloads bool

	root    *splice.Text
	isLarge bool
}

// Scan reads one part. The error is ctx's, or a [payload.Problem] for a limit. Release the findings even then.
func (f *File) Scan(ctx context.Context, part Part, cfg *Config) (*Findings, error) {
	w := newWalker(ctx, f, cfg)
	w.part = part
	w.out.root = splice.Root(part.Text, part.line)
	all := withoutBOM(w.out.root.All())
	switch part.form {
	case formJSONEnvelope:
	case formJSONValues:
		if w.reserve(all, tree.JSONCost(all.String())) {
			w.topLevel(tree.ValidJSON(all))
		}
	case formText:
		w.text(all, place{role: payload.RoleConfig})
	case formList:
		w.imageList(all)
	case formJSON:
		w.jsonFile(all)
	case formYAML, formTemplate:
		for doc := range tree.Documents(all) {
			w.briefly(func() { w.yamlDocument(doc) })
		}
	}
	w.reviewAssumedTags(w.out.Matches) // Those of plain text, which has no documents.
	return w.out, w.err
}

// LimitProblem returns the error for input that is past a limit.
func LimitProblem(at payload.Origin, what string, limit int64, flag string) payload.Problem {
	return payload.Problem{
		Severity: payload.BadInput, Code: payload.CodeLimit, Origins: []payload.Origin{at},
		Message: fmt.Sprintf("%s than the limit of %d (%s)", what, limit, flag),
		Hint:    "if the file is correct, raise the limit with " + flag,
	}
}
