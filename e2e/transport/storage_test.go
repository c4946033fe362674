package transport

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/relmirror/relmirror/e2e/internal/lab"
	"github.com/relmirror/relmirror/mirror"
)

// Quay keeps a blob, or a manifest pushed by digest, for an hour unless something refers to it. Here the
// hour ends just as the manifest that would refer to them arrives.
func TestQuayDropsWhatNothingRefersTo(t *testing.T) {
	b := newLab(t)
	b.hurry()
	quay := b.useFake(lab.RegistryOptions{})
	index := b.add("quay.io/shop/multi:1", lab.Sample("multi", "linux/amd64", "linux/arm64"))
	sbom := lab.NewArtifact("application/x.sbom", &index, lab.NewBlob("text/plain", []byte("parts")))
	sbomRef := b.up.PutUntagged("quay.io/shop/multi", sbom)
	drop := func(digests ...string) lab.Fault {
		return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			for _, d := range digests {
				if !quay.Remove("mirror.test/shop/multi@" + d) {
					t.Errorf("%s was not there to expire", d)
				}
			}
			next.ServeHTTP(w, r)
		}
	}
	puts, first, second := lab.Is("PUT", lab.KindManifest), index.Children[0], index.Children[1]
	tagged := lab.Match(func(r lab.Request) bool { return puts(r) && !strings.Contains(r.Reference, ":") })
	struck := []*atomic.Int64{
		quay.Inject(puts.About(first.Digest.String()).First(1), drop(first.Blobs[0].Digest.String())),
		quay.Inject(tagged.First(1), drop(second.Digest.String(), second.Blobs[0].Digest.String())),
		quay.Inject(puts.About(sbom.Digest.String()).First(1), drop(sbom.Blobs[1].Digest.String())),
	}
	b.mustMirror()
	b.wantStruck(struck...)
	b.check(b.stored.AllWhole(inMirror(sbomRef)))
}

func TestECRMountsOnlyWhatAManifestRefersTo(t *testing.T) {
	b := newFakeBed(t)
	b.seed(6, kib)
	var filled sync.Map
	b.target.Inject(lab.Is("PUT", lab.KindManifest), func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(w, r)
		filled.Store(lab.Classify(r).Repository, true)
	})
	var declined atomic.Int64
	b.target.Inject(lab.Is("", lab.KindMount), lab.EditRequest(func(r *http.Request) {
		from := r.URL.Query().Get("from")
		if _, ok := filled.Load(from); !ok {
			r.URL.RawQuery = ""
			declined.Add(1)
		}
	}))
	b.mustMirror()
	b.wantStruck(&declined)
	b.wantRequests(b.up.Log().Where(downloads), 3+2*6)
}

func TestSparseIndexes(t *testing.T) {
	b := newBed(t) // distribution refuses an index that lacks a child.
	index := b.add("quay.io/shop/multi:1", lab.Sample("multi", "linux/amd64", "linux/arm64"))
	kept, gone := index.Children[0], index.Children[1]
	b.up.Remove("quay.io/shop/multi@" + gone.Digest.String())
	b.mustFail("a manifest that its index lists", gone.Digest.String(), "--platform")
	b.wantRequests(b.target.Log().Writes(), 0)

	if problems := b.copy(b.client(), mirror.Options{Platforms: []string{"linux/amd64"}}); problems != nil {
		t.Fatal(problems)
	}
	b.check(b.stored.AllWhole("mirror.test/shop/multi:1", "mirror.test/shop/multi@"+kept.Digest.String()))
}

func bareStatus(status int) lab.Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(status) }
}

func TestMirrorWithoutTagLists(t *testing.T) {
	t.Parallel()
	for _, status := range []int{http.StatusNotFound, http.StatusMethodNotAllowed} {
		t.Run(http.StatusText(status), func(t *testing.T) {
			b := newLab(t)
			fake := b.useFake(lab.RegistryOptions{})
			fake.Inject(lab.Is("", lab.KindTags), bareStatus(status))
			b.seed(2, kib)
			b.mustMirror()
			fake.ResetLog()
			b.mustMirror()
			b.wantRequests(fake.Log().Writes(), 0)

			theirs := fake.Seed(inMirror(b.refs[0]))
			b.mustFail("which relmirror did not copy")
			if fake.Digest(inMirror(b.refs[0])) != theirs.Digest {
				t.Error("another tool's tag was moved")
			}
		})
	}
}

func TestListsThatHideSignatures(t *testing.T) {
	b := newFakeBed(t)
	image := b.add("quay.io/shop/app:1", lab.Sample("app"))
	tag := "sha256-" + image.Digest.Encoded() + ".sig"
	b.add("quay.io/shop/app:"+tag, lab.Sample("signature"))
	b.refs = b.refs[:1]
	hide := lab.EditReply(func(reply *httptest.ResponseRecorder) {
		shown := strings.ReplaceAll(reply.Body.String(), tag, strings.Repeat("x", len(tag)))
		reply.Body.Reset()
		reply.Body.WriteString(shown)
	})
	b.up.Inject(lab.Is("", lab.KindTags), hide)
	b.target.Inject(lab.Is("", lab.KindTags), hide)
	b.mustMirror()
	b.check(b.stored.AllWhole("mirror.test/shop/app:" + tag))
	b.target.ResetLog()
	b.mustMirror()
	b.wantRequests(b.target.Log().Writes(), 0)
}

func TestReferrersAPIRefusedInAnyWay(t *testing.T) {
	t.Parallel()
	for _, status := range []int{http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden, http.StatusMethodNotAllowed, http.StatusNotImplemented} {
		t.Run(http.StatusText(status), func(t *testing.T) {
			b := newLab(t)
			b.useFake(lab.RegistryOptions{})
			b.seed(2, kib)
			image := b.add("quay.io/shop/app:1", lab.Sample("app"))
			sbom := lab.NewArtifact("application/x.sbom", &image)
			b.up.Put("quay.io/shop/app:sha256-"+image.Digest.Encoded(), lab.NewIndex(sbom))
			refused := b.up.Inject(lab.Is("", lab.KindReferrers), bareStatus(status))
			b.mustMirror()
			b.wantStruck(refused)
			b.check(b.stored.AllWhole("mirror.test/shop/app@" + sbom.Digest.String()))
		})
	}
}

// The blob is read back from the mirror while it is sent there, and both are small requests.
func TestOneConnectionSharesASmallBlobWithoutMounts(t *testing.T) {
	b := newFakeBed(t)
	b.opts.Connections = 1
	image := lab.Sample("shared")
	b.add("quay.io/shop/one:1", image)
	b.add("quay.io/shop/two:1", image)
	b.target.Adopt(lab.NoMount())
	if problems := b.copy(b.client(), mirror.Options{Jobs: 1}); problems != nil {
		t.Fatal(problems)
	}
	b.wantWhole()
}

func TestChunkedUploadOutlivesManyTokens(t *testing.T) {
	b := newLab(t)
	b.hurry()
	fake := b.useFake(lab.RegistryOptions{})
	fake.Adopt(lab.BodyLimit(256*kib, http.StatusRequestEntityTooLarge))
	expired := fake.Inject(lab.Is("PATCH").Every(3), expireTokens(fake))
	b.upload(b.client(), lab.RandomLayer("long", 6*mib))
	if expired.Load() < 10 {
		t.Errorf("only %d tokens expired", expired.Load())
	}
}

func TestRepairNamesAManifestThatDistributionCannotParse(t *testing.T) {
	b := newLab(t)
	b.hurry()
	m := b.useDistribution(lab.MirrorOptions{})
	image := b.add("quay.io/shop/app:1", lab.Sample("app"))
	b.mustMirror()
	b.check(os.WriteFile(m.BlobFile(image.Digest), image.Body[:50], 0o644))
	problems := b.copy(b.client(), mirror.Options{Rehash: true})
	if len(problems) != 1 {
		t.Fatalf("want one problem, got %v", problems)
	}
	b.wantWords(problems[0].Hint, image.Digest.Encoded()+"/data")
}

// A young token that is rejected without a reason looks like a lack of rights, unless an earlier one worked.
func TestTokensThatEndAtOnce(t *testing.T) {
	b := newFakeBed(t)
	b.seed(1, 100*kib)
	blob := lab.Is("GET", lab.KindBlob).About(b.layers[0].Digest.String())
	rejected := b.up.Inject(blob.First(3), bareStatus(http.StatusUnauthorized))
	b.mustMirror()
	b.wantStruck(rejected)
}

// With a cache of descriptors, distribution promises all of a blob whose file is short, and then breaks off.
func TestRepairNamesABlobThatTheMirrorBreaksOff(t *testing.T) {
	b := newFakeBed(t)
	b.hurry()
	b.seed(1, 100*kib)
	b.mustMirror()
	short := b.layers[0].Digest
	b.target.Inject(downloads.About(short.String()), lab.CutReply(0))
	problems := b.copy(b.client(), mirror.Options{Rehash: true})
	if len(problems) != 1 {
		t.Fatalf("want one problem, got %v", problems)
	}
	b.wantWords(problems[0].Hint, short.Encoded()+"/data")
}
