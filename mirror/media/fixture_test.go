package media_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/mirror/media"
	"github.com/relmirror/relmirror/payload"
)

const volumeSize = 20_000

// A release is images with their content, and a count of what was fetched of it.
type release struct {
	images  []payload.Image
	content map[digest.Digest][]byte
	fetched int64
}

func (r *release) blob(mediaType string, data []byte) ocispec.Descriptor {
	if r.content == nil {
		r.content = map[digest.Digest][]byte{}
	}
	d := ocispec.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(data), Size: int64(len(data))}
	r.content[d.Digest] = data
	return d
}

func (r *release) layer(seed string, size int) ocispec.Descriptor {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8(sha256.Sum256([]byte(seed))).Read(data)
	return r.blob(ocispec.MediaTypeImageLayerGzip, data)
}

func (r *release) manifest(subject *ocispec.Descriptor, layers ...ocispec.Descriptor) payload.Manifest {
	config := r.blob(ocispec.MediaTypeImageConfig, []byte(`{"os":"linux","architecture":"amd64"}`))
	body := must(json.Marshal(ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest, Config: config, Layers: layers, Subject: subject,
	}))
	return payload.Manifest{Descriptor: r.blob(ocispec.MediaTypeImageManifest, body), Blobs: append([]ocispec.Descriptor{config}, layers...)}
}

func (r *release) add(name string, layers ...ocispec.Descriptor) *payload.Image {
	m := r.manifest(nil, layers...)
	r.images = append(r.images, payload.Image{Source: ref(name), Origins: []payload.Origin{{File: "app.yaml", Line: 1}}, Digest: m.Digest, Manifests: []payload.Manifest{m}})
	return &r.images[len(r.images)-1]
}

// shop is two images that share a layer. web has a referrer and a cosign tag, and a layer that spans volumes.
func shop(webVersion string) *release {
	r := &release{}
	base := r.layer("base", 3000)
	r.add("quay.io/shop/db:1", base, r.layer("db", 2000), r.layer("empty", 0))
	web := r.add("quay.io/shop/web:"+webVersion, base, r.layer("web"+webVersion, 45_000))
	sbom := r.manifest(&web.Manifests[0].Descriptor, r.layer("sbom"+webVersion, 100))
	sbom.ArtifactType = "application/spdx+json"
	web.Attachments = []payload.Attachment{
		{Subject: web.Digest, Manifests: []payload.Manifest{sbom}},
		{Subject: web.Digest, Tag: "sha256-" + web.Digest.Encoded() + ".sig", Manifests: []payload.Manifest{r.manifest(nil, r.layer("sig"+webVersion, 100))}},
	}
	return r
}

func (r *release) webLayer() ocispec.Descriptor { return r.images[1].Manifests[0].Blobs[2] }

func (r *release) lock() *payload.Lock {
	return &payload.Lock{Content: payload.Inventory{Images: r.images}}
}

func (r *release) opener(d digest.Digest) mirror.Opener {
	return func(_ context.Context, offset int64) (io.ReadCloser, error) {
		r.fetched += int64(len(r.content[d])) - offset
		return io.NopCloser(bytes.NewReader(r.content[d][offset:])), nil
	}
}

func (r *release) copyTo(ctx context.Context, w *media.Writer) error {
	var errs []error
	for _, img := range r.images {
		for m := range img.AllManifests() {
			for _, b := range m.Blobs {
				errs = append(errs, w.PutBlob(ctx, img.Source.Repo, b, r.opener(b.Digest)))
			}
			errs = append(errs, w.PutManifest(ctx, img.Source, m.Descriptor, r.content[m.Digest]))
		}
	}
	return errors.Join(errs...)
}

var sources = &payload.Sources{Documents: []payload.Document{{Path: "app.yaml", Data: []byte("image: quay.io/shop/db:1\n")}}}

func (r *release) tryPack(ctx context.Context, dir string, opts media.WriteOptions) (*media.Packed, error) {
	r.fetched = 0
	w, err := media.Create(ctx, dir, opts)
	if err != nil {
		return nil, err
	}
	defer w.Close()
	if err := r.copyTo(ctx, w); err != nil {
		return nil, err
	}
	return w.Commit(ctx, r.lock().Content, sources)
}

func (r *release) pack(t *testing.T, dir string, opts media.WriteOptions) *media.Packed {
	t.Helper()
	packed, err := r.tryPack(t.Context(), dir, opts)
	if err != nil {
		t.Fatal(err)
	}
	return packed
}

// wantOn checks that the media is sound and gives back every byte of r under its names.
func (r *release) wantOn(t *testing.T, dirs ...string) {
	t.Helper()
	m := open(t, dirs...)
	if damage := slices.Concat(m.Check(), must(m.Verify(t.Context(), media.VerifyOptions{}))); len(damage) > 0 {
		t.Fatalf("damage: %v", damage)
	}
	for _, img := range r.images {
		if d, err := m.Head(t.Context(), img.Source); err != nil || d.Digest != img.Digest {
			t.Fatalf("%s: got %s, %v", img.Source, d.Digest, err)
		}
		for manifest := range img.AllManifests() {
			if _, body, err := m.Manifest(t.Context(), payload.Ref{Repo: img.Source.Repo, Digest: manifest.Digest}); err != nil || !bytes.Equal(body, r.content[manifest.Digest]) {
				t.Fatalf("manifest %s: %v", manifest.Digest, err)
			}
			for _, b := range manifest.Blobs {
				for _, offset := range []int64{0, b.Size / 2} {
					if data, err := read(m.BlobFrom(t.Context(), img.Source.Repo, b, offset)); err != nil || !bytes.Equal(data, r.content[b.Digest][offset:]) {
						t.Fatalf("blob %s from %d: %v", b.Digest, offset, err)
					}
				}
			}
		}
	}
}

func eachForm(t *testing.T, test func(t *testing.T, dir string, opts media.WriteOptions)) {
	for name, size := range map[string]int64{"layout": 0, "volumes": volumeSize} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, filepath.Join(t.TempDir(), "media"), media.WriteOptions{VolumeSize: size})
		})
	}
}

func open(t *testing.T, dirs ...string) *media.Media {
	t.Helper()
	m, err := media.Open(dirs, media.OpenOptions{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { m.Close() })
	return m
}

func read(r io.ReadCloser, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}

func ref(name string) payload.Ref { return must(payload.ParseRef(name)) }

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func flip(file string, at int) {
	data := must(os.ReadFile(file))
	data[at] ^= 1
	check(os.WriteFile(file, data, 0o644))
}

// webFile returns a file that holds bytes of the web layer and of nothing else.
func (r *release) webFile(dir string, opts media.WriteOptions) string {
	if opts.VolumeSize != 0 {
		return filepath.Join(dir, "volume-0002.bin")
	}
	return filepath.Join(dir, "blobs", "sha256", r.webLayer().Digest.Encoded())
}

func describe(damage []media.Damage) string {
	var lines []string
	for _, d := range damage {
		line := filepath.Base(d.Problem.Origins[0].File) + ": " + d.Problem.Message
		for _, image := range d.Images {
			line += " " + image.String()
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

// snapshot returns every file's digest by its path.
func snapshot(dir string) map[string]digest.Digest {
	files := map[string]digest.Digest{}
	check(filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[must(filepath.Rel(dir, path))] = digest.FromBytes(must(os.ReadFile(path)))
		}
		return err
	}))
	return files
}

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func wantText(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got %v, want an error with %q", err, want)
	}
}
