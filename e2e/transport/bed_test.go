package transport

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/relmirror/relmirror/e2e/internal/lab"
	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/mirror/registry"
	"github.com/relmirror/relmirror/payload"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

// TestMain hides the credentials of whoever runs the tests.
func TestMain(m *testing.M) {
	empty, err := os.MkdirTemp("", "no-credentials")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(empty)
	for _, name := range []string{"DOCKER_CONFIG", "XDG_RUNTIME_DIR", "REGISTRY_AUTH_FILE"} {
		os.Setenv(name, filepath.Join(empty, name))
	}
	m.Run()
}

// A bed is a lab with a mirror at mirror.test, and the images to copy there.
type bed struct {
	*testing.T
	*lab.Lab
	up     *lab.Registry
	target *lab.Server
	stored lab.Inspector
	opts   registry.Options
	refs   []string
	layers []lab.Blob // each image's own
}

func newLab(t *testing.T) *bed {
	t.Parallel()
	return newSerialLab(t)
}

// newSerialLab does not call t.Parallel.
func newSerialLab(t *testing.T) *bed {
	l := lab.New(t)
	return &bed{T: t, Lab: l, up: l.Upstream, opts: registry.Options{Proxy: l.ProxyFunc, CAFiles: []string{l.CAFile}}}
}

// newBed mirrors into distribution.
func newBed(t *testing.T) *bed {
	b := newLab(t)
	b.useDistribution(lab.MirrorOptions{})
	return b
}

// newFakeBed mirrors into a fake, which is quicker.
func newFakeBed(t *testing.T) *bed {
	b := newLab(t)
	b.useFake(lab.RegistryOptions{})
	return b
}

func (b *bed) useDistribution(opts lab.MirrorOptions) *lab.Mirror {
	m := b.Mirror(b.T, opts)
	b.target, b.stored = m.Server, m.Inspector
	return m
}

func (b *bed) useFake(opts lab.RegistryOptions) *lab.Registry {
	m := b.Registry(b.T, "mirror.test", opts)
	b.target, b.stored = m.Server, m.Inspector
	return m
}

// hurry shortens the waits of a test that uses up the retries.
func (b *bed) hurry() { b.opts.RetryWait = time.Millisecond }

// seed adds images that share base layers, each in a repository of its own.
func (b *bed) seed(images int, size int64) {
	for range images {
		n := len(b.refs)
		own := lab.RandomLayer(fmt.Sprint("own", n), size)
		base := lab.RandomLayer(fmt.Sprint("base", n%3), 70*kib)
		b.add(fmt.Sprintf("quay.io/shop/app%d:1", n), lab.NewImage(lab.Image{Layers: []lab.Blob{base, own}}))
		b.layers = append(b.layers, own)
	}
}

func (b *bed) add(ref string, image lab.Manifest) lab.Manifest {
	b.refs = append(b.refs, ref)
	return b.up.Put(ref, image)
}

func (b *bed) client() *registry.Client {
	b.Helper()
	c, err := registry.New(b.opts)
	b.check(err)
	b.Cleanup(c.Close)
	return c
}

func (b *bed) check(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *bed) ref(name string) payload.Ref {
	b.Helper()
	ref, err := payload.ParseRef(name)
	b.check(err)
	return ref
}

func (b *bed) repo(name string) payload.Repo { return b.ref(name).Repo }

func (b *bed) write(name string, content []byte) string {
	path := filepath.Join(b.TempDir(), name)
	b.check(os.MkdirAll(filepath.Dir(path), 0o755))
	b.check(os.WriteFile(path, content, 0o600))
	return path
}

func (b *bed) login(logins map[string]lab.Login) {
	b.opts.AuthFiles = append(b.opts.AuthFiles, b.write("auth.json", lab.AuthFile(logins)))
}

// copy runs the engine once with c, and returns its failures.
func (b *bed) copy(c *registry.Client, opts mirror.Options) payload.Problems {
	b.Helper()
	var images []payload.Image
	for _, name := range b.refs {
		images = append(images, payload.Image{Source: b.ref(name)})
	}
	to, err := payload.ParseMirror("mirror.test")
	b.check(err)
	result, err := mirror.Copy(b.Context(), c, c, images, &to, opts)
	b.check(err)
	if result.Problems.Worst() >= payload.Finding {
		return result.Problems
	}
	return payload.AsProblems(result.Commit(b.Context()), payload.Failure, "")
}

// mustMirror wants one run of a new client to leave every image whole.
func (b *bed) mustMirror() {
	b.Helper()
	if problems := b.copy(b.client(), mirror.Options{}); problems != nil {
		b.Fatalf("the copy failed:\n%v", problems)
	}
	b.wantWhole()
}

func inMirror(ref string) string {
	_, path, _ := strings.Cut(ref, "/")
	return "mirror.test/" + path
}

func (b *bed) wantWhole() {
	b.Helper()
	for _, ref := range b.refs {
		got, err := b.stored.Whole(inMirror(ref))
		if want := b.up.Digest(ref); err != nil || got != want {
			b.Fatalf("%s is %q in the mirror, want %s: %v", ref, got, want, err)
		}
	}
}

// mustFail wants a run to fail with the words in its first problem or that one's hint.
func (b *bed) mustFail(words ...string) []payload.Problem {
	b.Helper()
	problems := b.copy(b.client(), mirror.Options{})
	if problems == nil {
		b.Fatal("the copy succeeded")
	}
	b.wantWords(problems[0].Message+"\n"+problems[0].Hint, words...)
	return problems
}

func (b *bed) wantWords(text string, words ...string) {
	b.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			b.Errorf("%q is missing from:\n%s", word, text)
		}
	}
}

// wantError wants an error of a kind, with the words in it or its hint.
func (b *bed) wantError(err, kind error, words ...string) {
	b.Helper()
	if !errors.Is(err, kind) {
		b.Fatalf("got %v, want %v", err, kind)
	}
	text := err.Error()
	if hinter, ok := errors.AsType[mirror.Hinter](err); ok {
		text += "\n" + hinter.Hint()
	}
	b.wantWords(text, words...)
}

func (b *bed) wantStruck(counts ...*atomic.Int64) {
	b.Helper()
	for i, count := range counts {
		if count.Load() == 0 {
			b.Errorf("no request met fault %d", i)
		}
	}
}

func (b *bed) wantRequests(log lab.Log, want int) {
	b.Helper()
	if len(log) != want {
		b.Errorf("%d requests, want %d:\n%.3000s", len(log), want, log)
	}
}

func (b *bed) wantAtMost(log lab.Log, most int) {
	b.Helper()
	if len(log) > most {
		b.Errorf("%d requests, want at most %d:\n%.3000s", len(log), most, log)
	}
}

// download reads a blob of the first image to its end.
func (b *bed) download(c *registry.Client, blob lab.Blob) error {
	body, err := c.Blob(b.Context(), b.repo(b.refs[0]), blob.Descriptor)
	if err != nil {
		return err
	}
	defer body.Close()
	n, err := io.Copy(io.Discard, body)
	if err == nil && n != blob.Size {
		return fmt.Errorf("read %d bytes of %d", n, blob.Size)
	}
	return err
}

// put sends a blob to mirror.test/up, and returns the offsets that it was opened at.
func (b *bed) put(c *registry.Client, blob lab.Blob) (offsets []int64, err error) {
	err = c.PutBlob(b.Context(), b.repo("mirror.test/up"), blob.Descriptor, func(_ context.Context, offset int64) (io.ReadCloser, error) {
		offsets = append(offsets, offset)
		return io.NopCloser(io.NewSectionReader(blob.Open(), offset, blob.Size-offset)), nil
	})
	return offsets, err
}

// upload is a put that must leave the blob in the mirror.
func (b *bed) upload(c *registry.Client, blob lab.Blob) []int64 {
	b.Helper()
	offsets, err := b.put(c, blob)
	b.check(err)
	got, err := b.stored.Blob("mirror.test/up@" + blob.Digest.String())
	b.check(err)
	if want, _ := io.ReadAll(blob.Open()); !bytes.Equal(got, want) {
		b.Fatal("the mirror holds other bytes")
	}
	return offsets
}

var (
	anything  = lab.Is("")
	downloads = lab.Is("GET", lab.KindCDN)
	commits   = lab.Is("PUT", lab.KindUpload)
	writes    = lab.Match(lab.Request.IsWrite)
)
