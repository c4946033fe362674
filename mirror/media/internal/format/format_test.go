package format

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
)

func validHead() *Head {
	volume := Volume{Number: 1, ID: strings.Repeat("A", 26), Extent: Extent{0, 100}, Digest: digest.FromString("v")}
	return &Head{
		Release: []File{Describe("release-0123456789ab.tar.gz", nil)},
		Volumes: &Volumes{Limit: MinVolumeSize, Files: []Volume{volume}, Extents: map[digest.Digest]Extent{digest.FromString("a"): {0, 60}}},
	}
}

func TestHostileHeads(t *testing.T) {
	other := digest.FromString("b")
	for name, change := range map[string]func(*Head){
		"":                func(*Head) {},
		"no release":      func(h *Head) { h.Release = nil },
		"path":            func(h *Head) { h.Release[0].Name = "../secret" },
		"layout path":     func(h *Head) { h.Layout = []File{Describe(`c:\secret`, nil)} },
		"digest":          func(h *Head) { h.Release[0].Digest = "md5:00" },
		"volume number":   func(h *Head) { h.Volumes.Files[0].Number = -1 },
		"volume twice":    func(h *Head) { h.Volumes.Files = append(h.Volumes.Files, h.Volumes.Files[0]) },
		"limit":           func(h *Head) { h.Volumes.Limit = LabelSize },
		"overlap":         func(h *Head) { h.Volumes.Extents[other] = Extent{59, 10} },
		"past the end":    func(h *Head) { h.Volumes.Extents[other] = Extent{60, 41} },
		"overflow":        func(h *Head) { h.Volumes.Extents[other] = Extent{60, 1<<63 - 1} },
		"extent's digest": func(h *Head) { h.Volumes.Extents["sha256:../x"] = Extent{60, 1} },
	} {
		head := validHead()
		change(head)
		data, err := head.Encode()
		if err != nil {
			t.Fatal(err)
		}
		if _, err := DecodeHead(data); (err == nil) != (name == "") {
			t.Errorf("%q: got %v", name, err)
		}
	}
}

func archiveOf(t *testing.T, headers ...tar.Header) []byte {
	var buf bytes.Buffer
	compressed := gzip.NewWriter(&buf)
	archive := tar.NewWriter(compressed)
	for _, h := range headers {
		err := archive.WriteHeader(&h)
		if err == nil {
			_, err = archive.Write(make([]byte, h.Size))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := errors.Join(archive.Close(), compressed.Close()); err != nil {
		t.Fatal(err)
	}
	return buf.Bytes()
}

func TestHostileArchives(t *testing.T) {
	if _, err := DecodeRelease(archiveOf(t, tar.Header{Name: lockMember, Size: 1 << 20}), 1<<19); !errors.Is(err, ErrTooLarge) {
		t.Errorf("a large member: %v", err)
	}
	if _, err := DecodeRelease(archiveOf(t, tar.Header{Name: "a"}, tar.Header{Name: "b"}, tar.Header{Name: "c"}), 1500); !errors.Is(err, ErrTooLarge) {
		t.Errorf("many members: %v", err)
	}
	link := tar.Header{Name: lockMember, Typeflag: tar.TypeSymlink, Linkname: "../lock.json"}
	if _, err := DecodeRelease(archiveOf(t, link), 1<<20); err == nil || !strings.Contains(err.Error(), "not a regular file") {
		t.Errorf("a link: %v", err)
	}
}

func TestLabels(t *testing.T) {
	label := validHead().Volumes.Files[0].Label()
	if !IsLabel(label) {
		t.Fatalf("%q is no label", label)
	}
	if label[30] ^= 1; IsLabel(label) {
		t.Error("a damaged label would pass for a foreign one")
	}
}
