package build

import (
	"context"
	"fmt"
	"path"
	"slices"

	"sigs.k8s.io/kustomize/api/konfig"

	"github.com/relmirror/relmirror/mirror/release/internal/checkout"
	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
)

// A loader prepares the files of one build. It goes through the kustomizations before Kustomize does, and puts
// local files in the place of all that Kustomize would fetch.
type loader struct {
	Build
	env   source.Env
	yield *source.Yield
	files *files
	seen  map[string]bool
	// loaded are in the order in which Kustomize applies them: each after those that it includes.
	loaded []*kustomization
	// vendored are the names of the files that the repository gains.
	vendored []string
}

// A kustomization is one kustomization file.
type kustomization struct {
	dir, file string
	// value is the file as it is written. It is absent if there is none, or if it does not parse.
	value object.Value
	// data is the file as Kustomize gets it, if changed is set.
	data    map[string]any
	changed bool
	// patches and images are its entries, and then any of the overlay.
	patches []object.Value
	images  []image
}

func (k *kustomization) set(field string, value any) { k.data[field], k.changed = value, true }

func (k *kustomization) list(field string) []any {
	list, _ := k.data[field].([]any)
	return list
}

func (k *kustomization) append(field string, item any) { k.set(field, append(k.list(field), item)) }

// File returns the path of the kustomization file in dir, or "" if it has none.
func File(folder checkout.Folder, dir string) string {
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		if _, isDir, err := folder.Resolve(path.Join(dir, name)); err == nil && !isDir {
			return path.Join(dir, name)
		}
	}
	return ""
}

// open reads the kustomization file of dir. Its file is "" if there is none. Kustomize reports what is wrong with one.
func (f *files) open(dir string) *kustomization {
	k := &kustomization{dir: dir, data: map[string]any{}}
	m, inside := f.locate(dir)
	file := File(m.Folder, inside)
	if file == "" {
		return k
	}
	k.file = path.Join(m.at, file)
	text, _ := f.ReadFile(k.file)
	if docs, err := object.Parse(f.name(k.file), text); err == nil {
		if data, isMapping := docs[0].Data().(map[string]any); isMapping {
			k.value, k.data = docs[0], data
		}
	}
	k.patches, k.images = k.value.Get("patches").Items(), imagesOf(k.value.Get("images"))
	return k
}

// includeFields are the lists whose entries may be other kustomizations.
var includeFields = []string{"bases", "resources", "components", "generators", "transformers", "validators"}

// Includes returns the folders whose kustomizations the one in dir names directly. They are absolute paths in folder.
func Includes(folder checkout.Folder, dir string) (dirs []string) {
	f := newFiles(folder)
	k := f.open(dir)
	for _, field := range includeFields {
		for _, entry := range k.value.Get(field).Strings() {
			if resolved, isDir, err := f.resolve(path.Join(dir, entry)); err == nil && isDir && resolved != dir {
				dirs = append(dirs, resolved)
			}
		}
	}
	return dirs
}

func (l *loader) loadTop(ctx context.Context) (*kustomization, error) {
	dir, _, err := l.files.resolve(l.Dir)
	if err != nil {
		return nil, err
	}
	k := l.files.open(dir)
	if k.file != "" && !k.value.Exists() {
		return k, nil
	}
	if k.file == "" {
		k.file, k.changed = path.Join(dir, konfig.DefaultKustomizationFileName()), true
		for _, resource := range l.Resources {
			k.append("resources", "./"+resource)
		}
	}
	if len(l.Input.Data) > 0 {
		l.files.made[path.Join(dir, l.Input.Path)] = l.Input.Data
		if !slices.Contains(k.list("resources"), any(l.Input.Path)) {
			k.append("resources", l.Input.Path)
		}
	}
	l.addTo(k)
	l.load(ctx, k)
	return k, nil
}

func (o Overlay) addTo(k *kustomization) {
	for field, text := range map[string]string{"namespace": o.Namespace, "namePrefix": o.NamePrefix, "nameSuffix": o.NameSuffix} {
		if text != "" {
			k.set(field, text)
		}
	}
	for _, component := range o.Components {
		k.append("components", component)
	}
	for _, patch := range o.Patches.Items() {
		k.patches = append(k.patches, patch)
		k.append("patches", patch.Data())
	}
	for _, entry := range imagesOf(o.Images) {
		k.override(entry)
	}
}

func (l *loader) load(ctx context.Context, k *kustomization) {
	l.seen[k.dir] = true
	for _, field := range includeFields {
		l.loadEntries(ctx, k, field)
	}
	l.loadCharts(ctx, k)
	l.loaded = append(l.loaded, k)
	if !k.changed {
		return
	}
	if len(k.list("resources")) == 0 { // Kustomize refuses a kustomization with nothing in it.
		k.append("resources", l.make(k, nil))
	}
	l.files.made[k.file] = object.Of(k.data).JSON()
}

func (l *loader) loadEntries(ctx context.Context, k *kustomization, field string) {
	written, entries := k.value.Get(field).Items(), slices.Clone(k.list(field))
	for i, entry := range entries {
		text, _ := entry.(string)
		if i < len(written) && IsRemote(text) && !l.files.Exists(path.Join(k.dir, text)) {
			text = l.loadRemote(ctx, k, written[i])
			entries[i] = text
			k.set(field, slices.DeleteFunc(slices.Clone(entries), func(entry any) bool { return entry == "" }))
		}
		if dir, isDir, err := l.files.resolve(path.Join(k.dir, text)); err == nil && isDir && !l.seen[dir] {
			l.load(ctx, l.files.open(dir))
		}
	}
}

// make adds a file beside a kustomization, and returns its name there.
func (l *loader) make(k *kustomization, data []byte) string {
	name := fmt.Sprintf(".relmirror-%d.yaml", len(l.files.made))
	l.files.made[path.Join(k.dir, name)] = append(slices.Clip(data), '\n')
	return name
}
