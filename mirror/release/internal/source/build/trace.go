package build

import (
	"bytes"
	"context"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/yamledit"
)

// Kustomize does not say which patches it applied to an object. So the build is run a second time, with a numbered
// annotation in each resource and each patch. The annotations that an object ends up with say what went into it.

const markPrefix = "relmirror-trace-"

var markNumber = regexp.MustCompile(markPrefix + `(\d+)`)

// A tracer adds the marks. Their numbers rise in the order in which Kustomize applies things.
type tracer struct {
	*files
	// marks has, for each number, the function that adds its source to what is known of an object.
	marks  []func(*object.Written)
	marked map[string]bool
}

// trace returns where each document of the build is written. It is empty if the marks keep the tree from building,
// and then the objects can be changed only through new patches.
func (l *loader) trace(ctx context.Context, top *kustomization) (written []object.Written) {
	copied := *l.files
	copied.made, copied.read = maps.Clone(copied.made), map[string][]byte{}
	t := &tracer{files: &copied, marked: map[string]bool{}}
	for _, k := range l.loaded {
		t.kustomization(k)
	}
	built, err := l.kustomize(ctx, top, t.files)
	if err != nil {
		return nil
	}
	for _, doc := range yamledit.Split(string(built)) {
		written = append(written, t.sourcesOf(doc.Text))
	}
	return written
}

func (t *tracer) sourcesOf(text string) (w object.Written) {
	var numbers []int
	for _, found := range markNumber.FindAllStringSubmatch(text, -1) {
		if n, err := strconv.Atoi(found[1]); err == nil && n < len(t.marks) {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	for _, n := range slices.Compact(numbers) {
		t.marks[n](&w)
	}
	return w
}

func (t *tracer) newMark(add func(*object.Written)) string {
	t.marks = append(t.marks, add)
	return markPrefix + strconv.Itoa(len(t.marks)-1)
}

func (t *tracer) kustomization(original *kustomization) {
	k := *original
	if !k.changed && !k.value.Exists() {
		return
	}
	k.data, _ = object.Of(k.data).Data().(map[string]any)
	for _, file := range object.Of(k.list("resources")).Strings() {
		t.file(path.Join(k.dir, file))
	}
	for _, field := range []string{"configMapGenerator", "secretGenerator"} {
		for i, generator := range k.value.Get(field).Items() {
			t.generator(k.dir, generator, k.list(field)[i])
		}
	}
	for i, patch := range k.value.Get("patchesStrategicMerge").Items() {
		if file := path.Join(k.dir, patch.String()); t.Exists(file) {
			t.file(file)
		} else if docs, err := patch.Documents(); err == nil {
			k.list("patchesStrategicMerge")[i] = string(t.documents(docs))
		}
	}
	for i, patch := range k.patches {
		t.patch(k.dir, patch, k.list("patches")[i])
	}
	for i, patch := range k.value.Get("patchesJson6902").Items() {
		t.patch(k.dir, patch, k.list("patchesJson6902")[i])
	}
	t.made[k.file] = object.Of(k.data).JSON()
}

// patch marks an entry of a list of patches. data is the entry as Kustomize gets it.
func (t *tracer) patch(dir string, entry object.Value, data any) {
	fields, isMapping := data.(map[string]any)
	if file := entry.Get("path"); file.Exists() {
		t.file(path.Join(dir, file.String()))
	} else if docs, err := entry.Get("patch").Documents(); err == nil && isMapping {
		fields["patch"] = string(t.documents(docs))
	}
}

func (t *tracer) generator(dir string, entry object.Value, data any) {
	annotate(data, "options", t.newMark(func(w *object.Written) {
		for _, item := range entry.Get("files").Strings() {
			key, file, named := strings.Cut(item, "=")
			if !named {
				key, file = path.Base(item), item
			}
			if content, err := t.ReadFile(path.Join(dir, file)); err == nil {
				w.AddFile(t.name(path.Join(dir, file)), content, "data", key)
			}
		}
	}))
}

// file marks the resources or the patches in a file.
func (t *tracer) file(file string) {
	file, isDir, err := t.resolve(file)
	if err != nil || isDir || t.marked[file] {
		return
	}
	name := ""
	if t.marked[file] = true; t.made[file] == nil {
		name = t.name(file)
	}
	text, _ := t.ReadFile(file) // The build has read it before.
	if docs, err := object.Parse(name, text); err == nil {
		t.made[file] = t.documents(docs)
	}
}

func (t *tracer) documents(docs []object.Value) []byte {
	var texts [][]byte
	for _, doc := range docs {
		if items := doc.Get("items"); items.Exists() && strings.HasSuffix(doc.Get("kind").String(), "List") {
			texts = append(texts, t.documents(items.Items()))
		} else if doc.Exists() {
			texts = append(texts, object.Of(t.mark(doc)).JSON())
		}
	}
	return append(bytes.Join(texts, []byte("\n---\n")), '\n')
}

// mark returns a resource, a strategic merge patch or a JSON patch with a new mark.
func (t *tracer) mark(doc object.Value) any {
	mark, data := t.newMark(func(w *object.Written) { w.Add(doc) }), doc.Data()
	if operations, isList := data.([]any); isList {
		return slices.Insert(operations, 0, any(map[string]any{"op": "add", "path": "/metadata/annotations/" + mark, "value": "x"}))
	}
	annotate(data, "metadata", mark)
	return data
}

// annotate adds a mark to the annotations under a key of data.
func annotate(data any, key, mark string) {
	mapping, isMapping := data.(map[string]any)
	if !isMapping {
		return
	}
	for _, step := range []string{key, "annotations"} {
		if _, exists := mapping[step].(map[string]any); !exists {
			mapping[step] = map[string]any{}
		}
		mapping, _ = mapping[step].(map[string]any)
	}
	mapping[mark] = "x"
}
