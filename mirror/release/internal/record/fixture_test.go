package record_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/mirror/release/internal/prune"
	"github.com/relmirror/relmirror/mirror/release/internal/record"
	"github.com/relmirror/relmirror/payload"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantCode(t *testing.T, err error, code payload.Code) {
	t.Helper()
	if problem, _ := errors.AsType[payload.Problem](err); problem.Code != code {
		t.Fatalf("want %s, got %v", code, err)
	}
}

// mirrorOf returns the mirror under a path, as one name uses it.
func mirrorOf(path, name string) payload.Mirror {
	return payload.Mirror{Host: "mirror.test", Path: path, Layout: payload.LayoutPath, Owner: name}
}

var red, blue = mirrorOf("dev", "red"), mirrorOf("dev", "blue")

func encode(manifest any) []byte {
	body, err := json.Marshal(manifest)
	if err != nil {
		panic(err)
	}
	return body
}

func indexOf(children ...ocispec.Descriptor) []byte {
	return encode(ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex, Manifests: children})
}

var emptyJSON = ocispec.Descriptor{MediaType: ocispec.MediaTypeImageConfig, Digest: digest.FromString("{}"), Size: 2}

// manifestOf returns a manifest that differs from others by its name.
func manifestOf(name string, subject *ocispec.Descriptor) []byte {
	return encode(ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest,
		Config: emptyJSON, Layers: []ocispec.Descriptor{}, Subject: subject, Annotations: map[string]string{"name": name},
	})
}

// An image is an index in quay.io/shop/APP, signed under cosign's tag and by a referrer.
type image struct {
	app, tag string
	// names are those of its children.
	names                      []string
	children                   [][]byte
	index, signature, referrer []byte
	kind                       payload.Kind
}

func newImage(app, tag string, children ...string) image {
	img := image{app: app, tag: tag, names: children}
	var listed []ocispec.Descriptor
	for i, name := range children {
		img.children = append(img.children, manifestOf(name, nil))
		listed = append(listed, describe(img.children[i]))
	}
	img.index = indexOf(listed...)
	img.signature = manifestOf("signature of "+img.digest().String(), nil)
	img.referrer = manifestOf("referrer", new(describe(img.index)))
	return img
}

func (img image) String() string {
	return fmt.Sprintf("%s:%s%v@%.8s", img.app, img.tag, img.names, img.digest().Encoded())
}
func (img image) digest() digest.Digest { return digest.FromBytes(img.index) }
func (img image) signatureTag() string  { return "sha256-" + img.digest().Encoded() + ".sig" }

func (img image) source() payload.Ref {
	return payload.Ref{Repo: payload.Repo{Host: "quay.io", Path: "shop/" + img.app}, Tag: img.tag}
}

func (img image) repoIn(m payload.Mirror) payload.Repo {
	return payload.Repo{Host: m.Host, Path: m.Path + "/shop/" + img.app}
}

func (img image) manifests() [][]byte {
	return slices.Concat(img.children, [][]byte{img.index, img.signature, img.referrer})
}

// seed stores a manifest directly, as another tool would. The tag may be empty.
func (r *memRegistry) seed(repo payload.Repo, tag string, manifest []byte) {
	r.blobs[at(repo, emptyJSON.Digest)], r.manifests[at(repo, digest.FromBytes(manifest))] = []byte("{}"), manifest
	if tag != "" {
		r.tags[payload.Ref{Repo: repo, Tag: tag}] = digest.FromBytes(manifest)
	}
}

// lacks describes a part of img that is not in m, or is empty if all are there.
func (r *memRegistry) lacks(m payload.Mirror, img image) string {
	repo := img.repoIn(m)
	for _, manifest := range img.manifests() {
		if r.manifests[at(repo, digest.FromBytes(manifest))] == nil {
			return fmt.Sprintf("the manifest %s of %s", manifest, img)
		}
	}
	if r.tags[payload.Ref{Repo: repo, Tag: img.signatureTag()}] == "" || r.tags[referrersTag(repo, img.digest())] == "" {
		return fmt.Sprintf("a signature tag of %s", img)
	}
	return ""
}

// A syncRun copies and publishes a release in the steps that release.Sync takes.
type syncRun struct {
	to      payload.Mirror
	version string
	images  []image
	floats  []string
	force   bool
	// from, if set, is the record to promote. Otherwise the images come from upstream.
	from payload.Ref
	// oneMissing adds an image that upstream lacks, so that the run fails after it has copied the others.
	oneMissing bool
}

// run uses one client for the records and another for the images. The copy holds mutexes during its requests, and a
// synctest bubble cannot let time pass while a goroutine waits for one.
func (s syncRun) run(ctx context.Context, forRecords, forImages *client) (record.Result, error) {
	p := record.NewPublisher(forRecords, s.to)
	p.Version, p.Floats, p.Force = s.version, s.floats, s.force
	from, images, err := s.load(ctx, forRecords, forImages)
	if err == nil {
		_, err = p.ReadEarlier(ctx)
	}
	if err == nil && s.version != "" {
		err = p.CheckTags(ctx, images)
	}
	if err != nil {
		return record.Result{}, err
	}
	copied, err := mirror.Copy(ctx, forImages, from, images, &s.to, mirror.Options{Jobs: 1, Stored: !s.from.IsZero()})
	if err != nil {
		return record.Result{}, err
	}
	lock := &payload.Lock{Content: payload.Inventory{Images: copied.Images}, Placement: copied.Placement}
	if copied.Problems.Worst() >= payload.Finding {
		if s.oneMissing {
			lock.Placement, _ = payload.Place(copied.Images, s.to)
			err = p.RecordFailure(ctx, lock)
		}
		return record.Result{}, errors.Join(copied.Problems, err)
	}
	staged, err := p.Stage(ctx, lock, &payload.Sources{})
	if err != nil {
		return record.Result{}, err
	}
	return p.Publish(ctx, staged, func() error { return copied.Commit(ctx) })
}

func (s syncRun) load(ctx context.Context, forRecords, forImages *client) (_ mirror.Source, images []payload.Image, _ error) {
	if !s.from.IsZero() {
		r, err := record.Open(ctx, forRecords, s.from)
		if err != nil {
			return nil, nil, err
		}
		lock, err := r.ReadLock(ctx, forRecords)
		if err != nil {
			return nil, nil, err
		}
		return mirror.Relocate(forImages, lock.Placement.Mirror.Repo), lock.Content.Images, nil
	}
	upstream := newRegistry(quirks{})
	for _, img := range s.images {
		repo := img.source().Repo
		for _, manifest := range img.manifests() {
			upstream.seed(repo, "", manifest)
		}
		upstream.seed(repo, img.tag, img.index)
		upstream.seed(repo, img.signatureTag(), img.signature)
		upstream.seed(repo, referrersTag(repo, img.digest()).Tag, indexOf(describe(img.referrer)))
		images = append(images, payload.Image{Source: img.source(), Kind: img.kind})
	}
	if s.oneMissing {
		images = append(images, payload.Image{Source: newImage("absent", "1").source()})
	}
	return upstream.client(), images, nil
}

func runPrune(ctx context.Context, c *client, m payload.Mirror, policy prune.Policy) (*prune.Plan, error) {
	policy.Name, policy.Now = m.Owner, time.Now()
	pruner := prune.New(c, m, policy, func() {})
	plan, err := pruner.Plan(ctx)
	if err != nil {
		return nil, err
	}
	return pruner.Apply(ctx, plan)
}

// A bench is a registry, for a test that runs one thing at a time.
type bench struct {
	*testing.T
	*memRegistry
}

func newBench(t *testing.T, q quirks) bench { return bench{t, newRegistry(q)} }

func (b bench) try(s syncRun) (record.Result, error) {
	return s.run(b.Context(), b.client(), b.client())
}

func (b bench) sync(s syncRun) record.Result {
	b.Helper()
	done, err := b.try(s)
	check(b.T, err)
	return done
}

func (b bench) publish(to payload.Mirror, version string, images ...image) *record.Record {
	b.Helper()
	return b.sync(syncRun{to: to, version: version, images: images}).Record
}

func (b bench) prune(m payload.Mirror, policy prune.Policy) *prune.Plan {
	b.Helper()
	plan, err := runPrune(b.Context(), b.client(), m, policy)
	check(b.T, err)
	b.collectGarbage()
	return plan
}

func (b bench) wantReleases(m payload.Mirror, want ...string) {
	b.Helper()
	contents, err := record.NewStore(b.client(), m).Releases(b.Context(), m.Owner)
	check(b.T, err)
	var got []string
	for _, r := range contents.Records {
		got = append(got, r.Version)
	}
	if !slices.Equal(got, want) {
		b.Errorf("the releases are %v, want %v", got, want)
	}
}

func (b bench) wantWhole(m payload.Mirror, img image) {
	b.Helper()
	if lost := b.lacks(m, img); lost != "" {
		b.Errorf("%s is lost", lost)
	}
}

func (b bench) wantGone(m payload.Mirror, img image) {
	b.Helper()
	if b.manifests[at(img.repoIn(m), img.digest())] != nil {
		b.Errorf("%s is still there", img)
	}
}
