package build

import (
	"bytes"
	"fmt"
	"path"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
)

// ApplyAsWritten is [Build.Apply] for files of the folder that a controller applies without Kustomize. They count
// even if a build patches them too. One that holds no object is left to be scanned as it stands.
func (b Build) ApplyAsWritten(y *source.Yield, files []payload.Document) {
	y.Holders = append(y.Holders, b.Holder)
	folder := source.Provisional(b.Name, fmt.Sprint(b.Holder.Origin().Object, files))
	for _, f := range files {
		if !HoldsObject(f.Data) {
			continue
		}
		name := b.Folder.Name(f.Path)
		copied := payload.Document{Path: path.Join(folder, strings.TrimPrefix(f.Path, b.Dir+"/")), Data: f.Data}
		y.Builds = append(y.Builds, source.File{Document: copied, Name: f.Path, Followed: true})
		copied.Path = source.RenderedDir + copied.Path
		y.Manifests = append(y.Manifests, &object.Manifest{Document: copied, File: name, Entry: b.Entry, Applied: true})
		if name != "" {
			y.Applied = append(y.Applied, name)
		}
	}
}

// HoldsObject reports whether a file may hold a Kubernetes object.
func HoldsObject(data []byte) bool {
	text := payload.Text(data)
	return bytes.Contains(text, []byte("apiVersion")) && bytes.Contains(text, []byte("kind"))
}
