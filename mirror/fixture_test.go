package mirror_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/payload"
)

// A content is a manifest or a blob, with all that it refers to.
type content struct {
	ocispec.Descriptor
	data            []byte
	blobs, children []content
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func ref(name string) payload.Ref { return must(payload.ParseRef(name)) }

func blob(mediaType, data string) content {
	return content{Descriptor: ocispec.Descriptor{MediaType: mediaType, Digest: digest.FromString(data), Size: int64(len(data))}, data: []byte(data)}
}

func layer(data string) content { return blob(ocispec.MediaTypeImageLayerGzip, data) }

func descriptors(list []content) []ocispec.Descriptor {
	all := make([]ocispec.Descriptor, len(list))
	for i, c := range list {
		all[i] = c.Descriptor
	}
	return all
}

func manifestOf(m ocispec.Manifest, config content, layers ...content) content {
	m.Versioned, m.MediaType = specs.Versioned{SchemaVersion: 2}, ocispec.MediaTypeImageManifest
	m.Config, m.Layers = config.Descriptor, descriptors(layers)
	c := blob(m.MediaType, string(must(json.Marshal(m))))
	c.blobs = append([]content{config}, layers...)
	return c
}

// imageFor has a layer for each text, and a configuration of its own.
func imageFor(platform string, texts ...string) content {
	var layers []content
	for _, text := range texts {
		layers = append(layers, layer(text))
	}
	parts := append(strings.Split(platform, "/"), "")
	config := fmt.Sprintf(`{"os":%q,"architecture":%q,"variant":%q,"author":%q}`, parts[0], parts[1], parts[2], digest.FromString(fmt.Sprint(texts)))
	c := manifestOf(ocispec.Manifest{}, blob(ocispec.MediaTypeImageConfig, config), layers...)
	c.Platform = &ocispec.Platform{OS: parts[0], Architecture: parts[1], Variant: parts[2]}
	return c
}

func image(texts ...string) content { return imageFor("linux/amd64", texts...) }

func index(children ...content) content {
	doc := ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex, Manifests: descriptors(children)}
	c := blob(doc.MediaType, string(must(json.MarshalIndent(doc, "", " "))))
	c.children = children
	return c
}

func multiArch(seed string) content {
	return index(imageFor("linux/amd64", seed+" amd64"), imageFor("linux/arm64", seed+" arm64"))
}

func referrer(subject content, artifactType string, layers ...content) content {
	m := ocispec.Manifest{ArtifactType: artifactType, Subject: &subject.Descriptor, Annotations: map[string]string{"note": "kept"}}
	return manifestOf(m, blob(ocispec.MediaTypeEmptyJSON, "{}"), layers...)
}

// seed stores c under name, unchecked and unlogged. A name with a digest sets no tag unless it has one.
func (s *memStore) seed(name string, c content) content {
	r := ref(name)
	s.store(r.Repo, c)
	s.setTag(r, c.Digest)
	return c
}

func (s *memStore) store(repo payload.Repo, c content) {
	s.manifests[s.key(repo, c.Digest)] = c.data
	for _, b := range c.blobs {
		s.blobs[s.key(repo, b.Digest)] = b.data
	}
	for _, child := range c.children {
		s.store(repo, child)
	}
}

// seedReferrer lists c with the bare descriptor that some clients write.
func (s *memStore) seedReferrer(name string, subject, c content) content {
	key := s.key(ref(name).Repo, subject.Digest)
	s.store(key.Repo, c)
	s.referrers[key] = append(s.referrers[key], c.Descriptor)
	return c
}

func (s *memStore) digest(name string) digest.Digest {
	r := ref(name)
	return s.tags[r.Repo][r.Tag]
}

func images(names ...string) []payload.Image {
	var list []payload.Image
	for i, name := range names {
		list = append(list, payload.Image{Source: ref(name), Origins: []payload.Origin{{File: "app.yaml", Line: i + 1}}})
	}
	return list
}

// A world is an upstream and a mirror at mirror.test.
type world struct {
	*testing.T
	up, down *memStore
	to       payload.Mirror
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	return emptyWorld(t)
}

func emptyWorld(t *testing.T) *world {
	return &world{T: t, up: newStore(), down: newStore(), to: must(payload.ParseMirror("mirror.test"))}
}

// copy empties the logs first.
func (w *world) copy(list []payload.Image, opts mirror.Options) *mirror.Result {
	w.Helper()
	w.up.log, w.down.log = nil, nil
	result, err := mirror.Copy(w.Context(), w.down, w.up, list, &w.to, opts)
	if err != nil {
		w.Fatal(err)
	}
	return result
}

// sync copies and commits, and wants no problem and a whole mirror. The logs hold that alone.
func (w *world) sync(list []payload.Image, opts mirror.Options) *mirror.Result {
	w.Helper()
	result := w.copy(list, opts)
	w.wantProblems(result.Problems)
	if err := result.Commit(w.Context()); err != nil {
		w.Fatal(err)
	}
	w.wantProblems(w.verify(result))
	return result
}

func (w *world) verify(result *mirror.Result) payload.Problems {
	log, before := w.down.log, w.down.before
	defer func() { w.down.log, w.down.before = log, before }()
	w.down.before = nil
	return must(mirror.Verify(w.Context(), w.down, result.Images, result.Placement, mirror.VerifyOptions{Rehash: true}))
}

// wantProblems compares with "severity code image" for each problem, in any order.
func (w *world) wantProblems(problems payload.Problems, want ...string) {
	w.Helper()
	var got []string
	for _, p := range problems {
		got = append(got, fmt.Sprint(p.Severity, " ", p.Code, " ", p.Image))
		if len(p.Origins) == 0 || (p.Severity >= payload.Finding && p.Hint == "") {
			w.Errorf("%q lacks its origins or a hint", p)
		}
	}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		w.Fatalf("problems:\n%v\ngot  %q\nwant %q", problems, got, want)
	}
}

func (w *world) wantCalls(s *memStore, want int, ops ...string) {
	w.Helper()
	if got := s.calls(ops...); len(got) != want {
		w.Errorf("%d calls of %v, want %d: %v", len(got), ops, want, got)
	}
}

func (w *world) wantTag(name string, want digest.Digest) {
	w.Helper()
	if got := w.down.digest(name); got != want {
		w.Errorf("%s is %s, want %s", name, cmp.Or(got, "absent"), cmp.Or(want, "absent"))
	}
}

func (w *world) wantSameLock(got, want *mirror.Result) {
	w.Helper()
	if a, b := lockOf(got), lockOf(want); a != b {
		w.Errorf("the locks differ:\n%s\n%s", a, b)
	}
}

func lockOf(result *mirror.Result) string {
	return string(must((&payload.Lock{Content: payload.Inventory{Images: result.Images}}).Encode()))
}

// stored returns the result's images as a later run reads them from its lock.
func stored(result *mirror.Result) []payload.Image {
	return must(payload.DecodeLock([]byte(lockOf(result)))).Content.Images
}

// failing is a hook that fails the calls whose "op reference" contains text.
func failing(text string, err error) func(context.Context, call) error {
	return func(_ context.Context, c call) error {
		if strings.Contains(c.op+" "+c.ref.String(), text) {
			return err
		}
		return nil
	}
}

// release seeds n images, each in its own repository, on three bases.
func (w *world) release(n int) []payload.Image {
	var names []string
	for i := range n {
		names = append(names, fmt.Sprintf("quay.io/ocp/app%04d:1", i))
		w.up.seed(names[i], image(fmt.Sprint("base ", i%3), fmt.Sprint("own ", i)))
	}
	return images(names...)
}
