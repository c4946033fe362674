package object

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"math"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/mirror/release/internal/yamledit"
	"github.com/relmirror/relmirror/payload"
)

// A Manifest is a stream of objects: a file of the repository, or what Kustomize or Helm made. It parses only
// the objects that are asked for. Its fields must not change once it is in use.
type Manifest struct {
	// Document has the path under which the manifest is scanned.
	payload.Document
	// File is its name in the repository, if it is a file there.
	File string
	// Applied is set for a controller's copy of File, which counts even when the file as it stands does not.
	Applied bool
	// Entry is the folder of the repository in which following began. It tells one cluster from another.
	Entry string
	// Trace, for a build, says where each of its documents is written. It is called at most once.
	Trace func() []Written
	// Patches, if set, is a list of Kustomize patches that apply to the manifest, and that may be added to.
	Patches Value

	limit     atomic.Int64
	refused   atomic.Pointer[error]
	traceOnce sync.Once
	traced    []Written
	objects   work.Memo[[2]string, []Object]
}

// Bound sets the most memory that parsing one object may take. A larger one is left out, and [Manifest.Err] says so.
func (m *Manifest) Bound(memory int64) { m.limit.Store(memory) }

// Err returns the error for an object that was asked for, and is too large.
func (m *Manifest) Err() error {
	if err := m.refused.Load(); err != nil {
		return *err
	}
	return nil
}

// An Object is a Kubernetes object.
type Object struct {
	Value
	Kind, Namespace, Name string
	// Entry is that of its manifest.
	Entry string
	// Err is set if the object does not parse, as in a template. Then only its kind and its origin are known.
	Err error

	manifest *Manifest
	path     yamledit.Path
}

var (
	// notManifest matches the files whose objects are examples.
	notManifest = regexp.MustCompile(`(?i)\.(md|markdown|mdx|rst|adoc|asciidoc|html?)$`)
	topKind     = regexp.MustCompile(`(?m)^kind:[ \t]*["']?(\w+)`)
)

// Objects returns the objects of a kind, also those in a List. group is empty for the core kinds.
func (m *Manifest) Objects(group, kind string) []Object {
	objects, _ := m.objects.Do([2]string{group, kind}, func() (found []Object, _ error) {
		if !m.mentions(group, kind) {
			return nil, nil
		}
		for i, doc := range yamledit.Split(string(payload.Text(m.Data))) {
			found = append(found, m.objectsIn(i, doc, group, kind)...)
		}
		return found, nil
	})
	return objects
}

// mentions reports whether the manifest may have an object of a kind, without decoding it.
func (m *Manifest) mentions(group, kind string) bool {
	isUTF16 := bytes.IndexByte(m.Data[:min(len(m.Data), 4)], 0) >= 0
	return (isUTF16 || (bytes.Contains(m.Data, []byte(group)) && bytes.Contains(m.Data, []byte(kind)))) && !notManifest.MatchString(m.Path)
}

func mentions(text, group, kind string) bool {
	return strings.Contains(text, group) && strings.Contains(text, kind)
}

func isList(kind string) bool { return strings.HasSuffix(kind, "List") }

func groupOf(apiVersion string) string { return payload.Object{APIVersion: apiVersion}.Group() }

// is reports whether the value is an object of a kind.
func (v Value) is(group, kind string) bool {
	return v.Get("kind").String() == kind && groupOf(v.Get("apiVersion").String()) == group
}

func (m *Manifest) objectsIn(index int, doc yamledit.Document, group, kind string) []Object {
	if !mentions(doc.Text, group, kind) {
		return nil
	}
	top := topKind.FindStringSubmatch(doc.Text)
	if top != nil && top[1] != kind && !isList(top[1]) {
		return nil
	}
	if err := doc.CheckSize(m.Path, cmp.Or(m.limit.Load(), math.MaxInt64)); err != nil {
		m.refused.CompareAndSwap(nil, &err)
		return nil
	}
	data, err := decode(doc.Text)
	root := Value{data: data, doc: &document{origin: payload.Origin{File: cmp.Or(m.File, m.Path), Line: doc.Line, Object: kind}}}
	at := yamledit.Path{strconv.Itoa(index)}
	if version := topAPIVersion.FindStringSubmatch(doc.Text); err != nil && top != nil && top[1] == kind && version != nil && groupOf(version[1]) == group {
		return []Object{{Value: root, Kind: kind, Entry: m.Entry, Err: err, manifest: m, path: at}}
	}
	matches := func(v Value) bool { return v.is(group, kind) }
	if !matches(root) && !slices.ContainsFunc(root.Get("items").Items(), matches) {
		return nil
	}
	if root.places = m.placesOf(index, doc); matches(root) {
		return []Object{m.object(root, at)}
	}
	var found []Object
	for i, item := range root.Get("items").Items() {
		if matches(item) {
			found = append(found, m.object(item, at.Child("items", strconv.Itoa(i))))
		}
	}
	return found
}

func (m *Manifest) placesOf(index int, doc yamledit.Document) []place {
	if m.File != "" {
		node, _ := doc.Parse() // Without a node, the object cannot be edited.
		return []place{{file: m.File, path: yamledit.Path{strconv.Itoa(index)}, node: node, firstLine: doc.Line - 1}}
	}
	m.traceOnce.Do(func() {
		if m.Trace != nil {
			m.traced = m.Trace()
		}
	})
	if index < len(m.traced) {
		return m.traced[index].places
	}
	return nil
}

func (m *Manifest) object(v Value, at yamledit.Path) Object {
	metadata := v.Get("metadata")
	o := Object{
		Kind: v.Get("kind").String(), Namespace: metadata.Get("namespace").String(), Name: metadata.Get("name").String(),
		Entry: m.Entry, manifest: m, path: at,
	}
	// A patch selects an object by the name that its file gives it.
	target := map[string]any{"kind": o.Kind, "name": o.Name}
	for _, key := range []string{"name", "namespace"} {
		if places := metadata.Get(key).places; len(places) > 0 && places[0].isWritten() {
			target[key] = strings.ReplaceAll(regexp.QuoteMeta(places[0].node.Value), `\.`, ".")
		}
	}
	origin := v.Origin()
	origin.Object = o.Kind + " " + path.Join(o.Namespace, o.Name)
	o.Value = Value{data: v.data, places: v.places, doc: &document{data: v.data, origin: origin, patches: m.Patches, target: target}}
	return o
}

// Keys returns a short text that is equal for two objects which mean the same, and are edited in the same places.
func Keys(objects ...Object) string {
	var values []Value
	for _, o := range objects {
		values = append(values, o.Value, Of(o.Entry))
	}
	return Key(values...)
}

// DataEntry returns the value under a key of a ConfigMap or a Secret, and its text.
func (o Object) DataEntry(key string) (written, text Value) {
	if plain := o.Get("stringData", key); plain.Exists() {
		return plain, plain
	}
	written = o.Get("data", key)
	if decoded, err := base64.StdEncoding.DecodeString(written.String()); err == nil && o.Kind == "Secret" && written.Exists() {
		return written, Of(string(decoded))
	}
	return written, written
}

// Beside reports whether two objects are in one manifest.
func (o Object) Beside(other Object) bool { return o.manifest == other.manifest }

// A Span is some lines of a document that is scanned, or all of it.
type Span struct {
	Path string
	// First and Last are zero for the whole document.
	First, Last int
}

// Span returns the lines of its manifest that hold the object, or its part under keys. It is the zero Span if
// those lines hold anything else.
func (o Object) Span(keys ...string) Span {
	if first, last, ok := yamledit.Lines(string(payload.Text(o.manifest.Data)), o.path.Child(keys...)); ok {
		return Span{o.manifest.Path, first, last}
	}
	return Span{}
}
