package media

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/media/internal/format"
	"github.com/relmirror/relmirror/mirror/media/internal/store"
	"github.com/relmirror/relmirror/payload"
)

const codeStray payload.Code = "stray-file"

// addStrays reports all that lies in the directory and is no part of its release. A stray folder is reported once.
func (d *directory) addStrays(found damageList) error {
	report := func(name, message, hint string) {
		found.add(problem(filepath.Join(d.path, filepath.FromSlash(name)), payload.Finding, codeStray, errors.New(message), hint))
	}
	files, folders := d.ownNames()
	err := fs.WalkDir(d.root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && folders[name], entry.Type().IsRegular() && files[name]:
		case entry.IsDir():
			report(name, "this folder is not part of the media", "remove it, or find out who added it")
			return fs.SkipDir
		case path.Dir(path.Dir(name)) == ocispec.ImageBlobsDir && entry.Type().IsRegular():
			report(name, "no image on the media uses this file", "remove it; if an earlier pack left it behind, running pack again with --prune removes it")
		default:
			report(name, "this file is not part of the media", "remove it, or find out who added it")
		}
		return nil
	})
	if unused := d.unusedVolumeBytes(); unused > 0 {
		report(".", fmt.Sprintf("its volumes hold %d bytes that no image on the media uses", unused),
			"an earlier pack may have left them: pack into an empty directory")
	}
	return errors.Join(err, d.addAlteredLayout(found))
}

// addAlteredLayout reports an index.json or an oci-layout that is not what the lock gives. Only the head has their
// checksums, and no signature covers that, yet other tools take the images' names from them.
func (d *directory) addAlteredLayout(found damageList) error {
	if d.head.Volumes != nil {
		return nil
	}
	files, err := format.Layout(d.release.Lock.Content.Images, func(root ocispec.Descriptor) bool {
		_, bundled := d.release.Manifests[root.Digest]
		return !bundled
	})
	for _, f := range files {
		if _, err := d.readFile(format.Describe(f.Name, f.Data)); err != nil {
			found.add(problem(filepath.Join(d.path, f.Name), payload.Finding, codeStray,
				errors.New("this file is not the one that pack writes for the media's lock"), "find out who changed it; to write it again, "+store.RepairAdvice(d.path)))
		}
	}
	return err
}

// ownNames returns the files and folders that the release needs. No signature covers the head, so a name that it lists
// counts only if the format has such a name.
func (d *directory) ownNames() (files, folders map[string]bool) {
	files, folders = map[string]bool{format.HeadName: true, format.SpareName: true}, map[string]bool{".": true}
	for _, piece := range d.head.Release {
		matches, _ := path.Match(format.ReleasePattern, piece.Name) // Only a malformed pattern is an error.
		files[piece.Name] = matches && piece.Size > 0
	}
	if d.head.Volumes != nil {
		files[format.SumsName] = true
		for _, volume := range d.head.Volumes.Files {
			files[volume.Name()] = true
		}
		return files, folders
	}
	files[ocispec.ImageLayoutFile], files[ocispec.ImageIndexFile], folders[ocispec.ImageBlobsDir] = true, true, true
	for _, content := range d.content() {
		name := format.BlobPath(content.Digest)
		files[name], folders[path.Dir(name)] = true, true
	}
	return files, folders
}

func (d *directory) content() []ocispec.Descriptor {
	return newContentIndex(d.release.Lock.Content.Images).content()
}

func (d *directory) unusedVolumeBytes() (unused int64) {
	if d.head.Volumes == nil {
		return 0
	}
	for _, volume := range d.head.Volumes.Files {
		unused += volume.Size
	}
	for _, content := range d.content() {
		unused -= min(d.head.Volumes.Extents[content.Digest].Size, content.Size)
	}
	return unused
}
