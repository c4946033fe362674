package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
)

// editTar passes each member of an archive through edit.
func editTar(t *testing.T, archive io.Reader, edit func(*tar.Header, string) string) string {
	var out strings.Builder
	r, w := tar.NewReader(archive), tar.NewWriter(&out)
	for header, err := r.Next(); err == nil; header, err = r.Next() {
		data, _ := io.ReadAll(r) // A damaged archive fails the test's expectations.
		content := edit(header, string(data))
		header.Size = int64(len(content))
		if err := w.WriteHeader(header); err != nil {
			t.Fatal(err)
		}
		_, _ = io.WriteString(w, content)
	}
	w.Close()
	return out.String()
}

// forge writes media from docs/media-format.md alone: the release of usb, with its sources edited and every checksum right.
func (g *gap) forge(original string, edit func(*tar.Header, string) string) {
	plain, err := gzip.NewReader(strings.NewReader(original))
	if err != nil {
		g.t.Fatal(err)
	}
	var archive bytes.Buffer
	compressed := gzip.NewWriter(&archive)
	_, _ = io.WriteString(compressed, editTar(g.t, plain, func(h *tar.Header, content string) string {
		if h.Name != "sources.tar" {
			return content
		}
		return editTar(g.t, strings.NewReader(content), edit)
	}))
	compressed.Close()
	g.Write("usb/release-000000000000.tar.gz", archive.String())
	media := fmt.Sprintf(`{"release":[{"name":"release-000000000000.tar.gz","size":%d,"digest":%q}]}`, archive.Len(), digest.FromBytes(archive.Bytes()))
	g.Write("usb/relmirror.json", fmt.Sprintf(`{"formatVersion":1,"checksum":%q,"media":%s}`, digest.FromString(media), media))
}

func TestNoPathOnMediaLeadsOutOfTheOutput(t *testing.T) {
	t.Parallel()
	g := newGap(t)
	g.Write("images.txt", "quay.io/shop/db:1\n")
	g.Want(0, "pack", "images.txt", "--media", "usb")
	archives, _ := filepath.Glob(g.Path("usb/release-*"))
	original := g.Read("usb/" + filepath.Base(archives[0]))
	rename := func(path string) func(*tar.Header, string) string {
		return func(h *tar.Header, content string) string {
			h.Name = strings.Replace(h.Name, "images.txt", path, 1)
			return strings.ReplaceAll(content, "images.txt", path)
		}
	}
	link := func(h *tar.Header, content string) string {
		if h.Name != "documents/images.txt" {
			return content
		}
		h.Typeflag, h.Linkname = tar.TypeSymlink, "../../escaped"
		return ""
	}
	for _, edit := range []func(*tar.Header, string) string{rename("../../escaped"), rename(filepath.ToSlash(g.Path("escaped"))), link} {
		g.forge(original, edit)
		g.wantSaid(g.Want(2, "sync", "--media", "usb", "--to", "mirror.test", "--out", "out"), "damaged sources archive")
		if _, err := os.Lstat(g.Path("escaped")); err == nil || len(g.mirror.Log().Writes()) > 0 {
			t.Fatal("something was written")
		}
	}
	g.forge(original, rename("harmless.txt"))
	g.Want(0, "sync", "--media", "usb", "--to", "mirror.test", "--out", "out")
	g.Read("out/manifests/harmless.txt")
}
