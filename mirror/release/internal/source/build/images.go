package build

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/kustomize"
	"github.com/relmirror/relmirror/payload/scan"
)

// An image is an entry of a kustomization's images.
type image struct {
	entry, list                   object.Value
	name, newName, newTag, digest string
	// asText is set if the entry is a string.
	asText bool
}

func imagesOf(list object.Value) (images []image) {
	for _, e := range list.Items() {
		if e.String() != "" {
			images = append(images, imageOfText(e, list))
			continue
		}
		images = append(images, image{e, list, e.Get("name").String(), e.Get("newName").String(), e.Get("newTag").String(), e.Get("digest").String(), false})
	}
	return images
}

func (i image) data() map[string]any {
	data := map[string]any{"name": i.name, "newName": i.newName, "newTag": i.newTag, "digest": i.digest}
	maps.DeleteFunc(data, func(_ string, text any) bool { return text == "" })
	return data
}

// override adds a controller's entry. It takes the place of the file's own entry for that name, but for what it
// leaves out or, as text, asks to keep.
func (k *kustomization) override(with image) {
	at := slices.IndexFunc(k.images, func(own image) bool { return own.name == with.name })
	if at < 0 {
		with = with.keeping(image{})
		k.images = append(k.images, with)
		k.append("images", with.data())
		return
	}
	own := k.images[at]
	if with.asText {
		with = with.keeping(own)
	} else if with.newName = cmp.Or(with.newName, own.newName); with.newTag+with.digest == "" {
		with.newTag, with.digest = own.newTag, own.digest
	}
	k.images[at], k.list("images")[at], k.changed = with, with.data(), true
}

// editImages adds the editors that make each entry of images give the mirror's name.
func (l *loader) editImages(ctx context.Context) error {
	var entries []image
	for _, k := range l.loaded {
		entries = append(entries, k.images...)
		l.yield.Kept = append(l.yield.Kept, k.value.Get("images").Places()...)
	}
	if len(entries) == 0 {
		return nil
	}
	l.yield.Kept = append(l.yield.Kept, l.Images.Places()...)
	inputs, err := scan.Scan(ctx, l.inputs(), l.env.Scan())
	if err != nil {
		return err
	}
	written := inputs.Images()
	l.yield.Edit(func(to source.Mirror) (changes []object.Change) {
		// arrive has the repositories that may have the mirror's name already when an entry's turn comes.
		arrive := map[payload.Repo]bool{}
		for _, img := range written {
			_, renamed := to.Rename(img.Source)
			arrive[img.Source.Repo] = arrive[img.Source.Repo] || renamed
		}
		for _, entry := range entries {
			changes = append(changes, entry.pointAt(to, arrive)...)
		}
		return changes
	})
	return nil
}

// inputs returns the files of the build, without its kustomizations and with their variables filled in.
func (l *loader) inputs() (docs []payload.Document) {
	for _, files := range []map[string][]byte{l.files.read, l.files.made} {
		for file, data := range files {
			if l.Substitute != nil {
				data = []byte(source.FillLines(string(payload.Text(data)), l.Substitute))
			}
			if !kustomize.IsKustomization(file) {
				docs = append(docs, payload.Document{Path: file[1:], Data: data})
			}
		}
	}
	return docs
}

// pointAt returns the changes for one entry. If the image that it matches may have been renamed before, by the
// scanner or by an earlier entry, a second entry matches the mirror's name, so that the override is not lost.
func (i image) pointAt(to source.Mirror, arrive map[payload.Repo]bool) (changes []object.Change) {
	if !i.entry.Editable() {
		return nil
	}
	matched, _ := payload.ParseRepo(i.name) // A name that is no repository never arrives renamed.
	mirrorName, _ := to.RenameName(i.name)
	needsSecond := arrive[matched]
	changed, renamed := i.renamed(to)
	if renamed {
		result, _ := payload.ParseRepo(cmp.Or(i.newName, i.name))
		arrive[result] = true
		changes = i.changeTo(changed)
	}
	if changed.name = mirrorName; needsSecond && (changed.newName != mirrorName || changed.newTag+changed.digest != "") {
		changes = append(changes, i.list.Append(changed.written()))
	}
	return changes
}

func (i image) changeTo(changed image) []object.Change {
	if i.asText {
		return i.entry.Set(changed.written())
	}
	changes := i.entry.Get("newName").Set(changed.newName)
	if changed.newTag != i.newTag {
		changes = append(changes, i.entry.Get("newTag").Set(changed.newTag)...)
	}
	if changed.digest != i.digest {
		changes = append(changes, i.entry.Get("digest").Set(changed.digest)...)
	}
	return changes
}

// renamed returns the entry with the mirror's name for its result.
func (i image) renamed(to source.Mirror) (image, bool) {
	name := cmp.Or(i.newName, i.name)
	ref, err := payload.ParseRef(strings.TrimSuffix(strings.TrimSuffix(name+":"+i.newTag, ":")+"@"+i.digest, "@"))
	if target, known := to.Rename(ref); err == nil && known && i.newTag+i.digest != "" {
		i.newName = target.Repo.String()
		// A tag from a variable may differ between clusters, and so cannot have one digest.
		if !i.entry.Get("newTag").HasVariable() && !i.entry.HasVariable() {
			i.newTag, i.digest = cmp.Or(target.Tag, i.newTag), target.Digest.String()
		}
		return i, true
	}
	target, known := to.RenameName(name)
	if known {
		i.newName = target
	}
	return i, known
}

// containerImage matches the name, without tag or digest, in a field that Kustomize's images can change.
var containerImage = regexp.MustCompile(`(?m)^[ -]*image: ["']?((?:[\w.-]+:\d+/)?[\w./-]+)`)

// addImages is for a build of files that cannot be edited. The holder gains an entry for each image of the output.
func (l *loader) addImages(built []byte) {
	var names []string
	for _, found := range containerImage.FindAllSubmatch(built, -1) {
		name := string(found[1])
		if !slices.Contains(names, name) && !slices.ContainsFunc(imagesOf(l.Images), func(i image) bool { return cmp.Or(i.newName, i.name) == name }) {
			names = append(names, name)
		}
	}
	l.yield.Edit(func(to source.Mirror) (changes []object.Change) {
		for _, name := range names {
			if target, known := to.RenameName(name); known {
				changes = append(changes, l.Images.Append(image{name: name, newName: target, asText: l.ImagesAsText}.written()))
			}
		}
		return changes
	})
}
