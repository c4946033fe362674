package cluster

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/cluster/internal/blockyaml"
	"github.com/relmirror/relmirror/payload/cluster/internal/raw"
	"github.com/relmirror/relmirror/payload/internal/charset"
)

// Objects returns the Kubernetes objects of a YAML or JSON file, with lists taken apart. A document that
// has a kind and does not parse is a problem; other documents are no objects, and are passed over.
func Objects(doc payload.Document) ([]payload.Object, payload.Problems) {
	f := parseFile(doc)
	return f.objects, f.problems
}

// A file is the objects of a document. hasOthers is set if it holds anything else.
type file struct {
	objects   []payload.Object
	problems  payload.Problems
	hasOthers bool
}

func parseFile(doc payload.Document) (f file) {
	text := payload.Text(doc.Data)
	if !bytes.Contains(text, []byte("kind")) {
		if err := charset.Check(string(text)); err != nil {
			f.problems = payload.Problems{{Severity: payload.BadInput, Code: payload.CodeUnreadable, Origins: []payload.Origin{{File: doc.Path}}, Message: err.Error(), Err: err}}
		}
		f.hasOthers = true
		return f
	}
	for _, part := range splitStream(text) {
		values, err := parse(part.text)
		if err != nil && bytes.Contains(part.text, []byte("apiVersion")) {
			f.problems = append(f.problems, unparsable(doc.Path, part.line, err))
		}
		f.hasOthers = f.hasOthers || err != nil
		for _, v := range values {
			var whole bool
			f.objects, whole = appendObjects(f.objects, v, payload.Object{File: doc.Path, Line: part.line})
			f.hasOthers = f.hasOthers || (!whole && string(v) != "null")
		}
	}
	return f
}

// isLive reports whether every document in the file is an object from a cluster, which shows in its having a UID.
func (f file) isLive() bool {
	return len(f.objects) > 0 && !f.hasOthers && !slices.ContainsFunc(f.objects, func(o payload.Object) bool {
		return raw.Value(o.JSON).Get("metadata", "uid").Text() == ""
	})
}

func unparsable(file string, line int, err error) payload.Problem {
	return payload.Problem{
		Severity: payload.BadInput, Code: payload.CodeUnreadable, Origins: []payload.Origin{{File: file, Line: line}},
		Message: "the object that starts here does not parse: " + err.Error(), Err: err,
		Hint: "line numbers in the message count from the object's start; render a template first",
	}
}

// A part is one document of a YAML stream, or one item of a list.
type part struct {
	text []byte
	line int
}

func splitStream(text []byte) []part {
	parts := []part{{line: 1}}
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if rest, found := bytes.CutPrefix(line, []byte("---")); found && (len(rest) == 0 || rest[0] <= ' ') {
			parts, line = append(parts, part{}), bytes.TrimLeft(rest, " ")
		}
		last := &parts[len(parts)-1]
		if len(last.text) == 0 {
			line = bytes.TrimPrefix(line, []byte("\ufeff"))
			if content := bytes.TrimSpace(line); len(content) == 0 || content[0] == '#' || content[0] == '%' {
				continue
			}
			last.line = number
		}
		last.text = append(last.text, line...)
	}
	return parts
}

// parse reads one YAML document, or JSON values that follow each other.
func parse(text []byte) ([]raw.Value, error) {
	var values []raw.Value
	for dec := json.NewDecoder(bytes.NewReader(text)); bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")); {
		var v json.RawMessage
		if dec.Decode(&v) != nil {
			break
		}
		if values = append(values, raw.Value(v)); !dec.More() {
			return values, nil
		}
	}
	v, err := blockyaml.ToJSON(text)
	if err != nil {
		return nil, err
	}
	return []raw.Value{v}, nil
}

// appendObjects adds v, or its items if it is a list. It reports false if something there is no object.
func appendObjects(objects []payload.Object, v raw.Value, like payload.Object) (_ []payload.Object, whole bool) {
	o := identify(v, like)
	kind, isList := strings.CutSuffix(o.Kind, "List")
	if !isList || o.Name != "" {
		if o.Kind == "" || o.APIVersion == "" {
			return objects, false
		}
		return append(objects, o), true
	}
	o.Kind, whole = kind, true
	for item := range v.Get("items").Elements() {
		var ok bool
		objects, ok = appendObjects(objects, item, o)
		whole = whole && ok
	}
	return objects, whole
}

// identify makes an object of v. The file and line come from like. So do the kind and API version if v has none, as with
// the items of an API server's list.
func identify(v raw.Value, like payload.Object) payload.Object {
	o := payload.Object{File: like.File, Line: like.Line, JSON: v}
	named := false
	for key, value := range v.Members() {
		switch string(key) {
		case "apiVersion":
			o.APIVersion = value.Text()
		case "kind":
			o.Kind = value.Text()
		case "metadata":
			o.Name, o.Namespace, named = value.Get("name").Text(), value.Get("namespace").Text(), true
		}
		// Stop early: most of an object comes after these fields.
		hasType, inheritsType := o.Kind != "" && o.APIVersion != "", o.Kind == "" && o.APIVersion == "" && like.Kind != ""
		if named && (hasType || inheritsType) {
			break
		}
	}
	o.APIVersion, o.Kind = cmp.Or(o.APIVersion, like.APIVersion), cmp.Or(o.Kind, like.Kind)
	return o
}

// IsHook reports whether o is a hook of Helm or Argo CD, which runs at an event and may be deleted afterwards.
func IsHook(o payload.Object) bool {
	annotations := raw.Value(o.JSON).Get("metadata", "annotations")
	return annotations.Get("helm.sh/hook") != nil || annotations.Get("argocd.argoproj.io/hook") != nil
}
