package transport

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/e2e/internal/lab"
	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/payload"
)

var (
	chunks = lab.Is("PATCH", lab.KindUpload)
	large  = sync.OnceValue(func() lab.Blob { return lab.RandomLayer("large", 17*mib+5) })
)

func (b *bed) seedLarge() {
	b.add("quay.io/shop/large:1", lab.NewImage(lab.Image{Layers: []lab.Blob{large()}}))
}

func TestRequestBudget(t *testing.T) {
	b := newFakeBed(t)
	b.seed(40, kib)
	quiet := mirror.Options{NoAttachments: true}
	if problems := b.copy(b.client(), quiet); problems != nil {
		t.Fatal(problems)
	}
	const blobs, mounts = 40 + 40 + 3, 40 - 3
	b.wantRequests(b.up.Log().Kind(lab.KindPing), 1)
	b.wantRequests(b.up.Log().Kind(lab.KindToken), 2)
	b.wantRequests(b.up.Log().Kind(lab.KindCDN), blobs)
	b.wantRequests(b.target.Log().Kind(lab.KindPing), 1)
	b.wantRequests(b.target.Log().Kind(lab.KindUpload, lab.KindMount), 2*blobs+mounts)
	b.wantRequests(b.up.Log().Kind(lab.KindManifest).Where(func(r lab.Request) bool { return r.Proto != "HTTP/2.0" }), 0)
	bulk := func(r lab.Request) bool { return r.Sent+r.Received >= 70*kib && r.Proto == "HTTP/1.1" }
	b.wantRequests(slices.Concat(b.up.Log(), b.target.Log()).Where(bulk), 2*3)
}

func TestOnlyRedirectsKeepSharingAConnection(t *testing.T) {
	t.Parallel()
	for name, direct := range map[string]bool{"redirected": false, "direct": true} {
		t.Run(name, func(t *testing.T) {
			b := newLab(t)
			b.up.Configure(func(o *lab.RegistryOptions) { o.NoRedirect = direct })
			layers := []lab.Blob{lab.RandomLayer("a", 70*kib), lab.RandomLayer("b", 70*kib), lab.RandomLayer("c", 3*mib)}
			b.add("quay.io/shop/web:1", lab.NewImage(lab.Image{Layers: layers}))
			c := b.client()
			for _, layer := range layers {
				b.check(b.download(c, layer))
			}
			shared := b.up.Log().Kind(lab.KindBlob, lab.KindCDN).Where(func(r lab.Request) bool { return r.Proto == "HTTP/2.0" })
			if direct {
				b.wantRequests(shared, 1) // The first blob shows that the registry sends them itself.
			} else {
				b.wantRequests(shared, 2)
				b.wantRequests(shared.Kind(lab.KindCDN), 0)
			}
		})
	}
}

func TestTokensAreRenewedBeforeTheyExpire(t *testing.T) {
	b := newLab(t)
	b.up.Configure(func(o *lab.RegistryOptions) { o.TokenLifetime = 2 * time.Second })
	b.seed(1, kib)
	c := b.client()
	for range 2 {
		_, err := c.Head(t.Context(), b.ref(b.refs[0]))
		b.check(err)
		time.Sleep(1400 * time.Millisecond)
	}
	b.wantRequests(b.up.Log().Kind(lab.KindToken), 2)
}

func TestLargeBlobs(t *testing.T) {
	t.Parallel()
	t.Run("in ranges", func(t *testing.T) {
		b := newLab(t)
		b.seedLarge()
		// The later ranges are served only once four of them are under way.
		var waiting atomic.Int64
		together := make(chan struct{})
		b.up.Inject(downloads, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			switch n := waiting.Add(1); {
			case n == 5:
				close(together)
			case n > 1:
				select {
				case <-together:
				case <-r.Context().Done():
				}
			}
			next.ServeHTTP(w, r)
		})
		b.check(b.download(b.client(), large()))
		b.wantRequests(b.up.Log().Kind(lab.KindBlob), 1)
		b.wantRequests(b.up.Log().Kind(lab.KindCDN), 9)
		if sent := b.up.Log().Kind(lab.KindCDN).BytesSent(); sent != large().Size {
			t.Errorf("fetched %d bytes", sent)
		}
	})
	t.Run("cut, and with expired URLs", func(t *testing.T) {
		b := newLab(t)
		b.seedLarge()
		cut := b.up.Inject(downloads.Every(3), lab.CutReply(mib))
		expired := b.up.Inject(downloads.Every(4), lab.Refuse(http.StatusForbidden, ""))
		b.check(b.download(b.client(), large()))
		b.wantStruck(cut, expired)
	})
	t.Run("without Range", func(t *testing.T) {
		b := newLab(t)
		b.seedLarge()
		b.up.Adopt(lab.NoRange())
		b.up.Inject(downloads.First(1), lab.CutReply(3*mib))
		b.check(b.download(b.client(), large()))
		b.wantRequests(b.up.Log().Kind(lab.KindCDN), 2)
	})
	t.Run("beside readers that rest", func(t *testing.T) {
		b := newLab(t)
		b.seedLarge()
		c := b.client()
		for range 5 {
			resting, err := c.Blob(t.Context(), b.repo(b.refs[0]), large().Descriptor)
			b.check(err)
			defer resting.Close()
		}
		b.check(b.download(c, large()))
	})
}

func TestBlobFromAnOffset(t *testing.T) {
	b := newLab(t)
	b.seed(1, 100*kib)
	blob, c := b.layers[0], b.client()
	whole, _ := io.ReadAll(blob.Open())
	for _, offset := range []int64{0, 1, blob.Size - 1, blob.Size} {
		body, err := c.BlobFrom(t.Context(), b.repo(b.refs[0]), blob.Descriptor, offset)
		b.check(err)
		if got, err := io.ReadAll(body); err != nil || !bytes.Equal(got, whole[offset:]) {
			t.Errorf("from %d: %d bytes, %v", offset, len(got), err)
		}
		body.Close()
	}
	b.hurry()
	blob.Size--
	b.wantError(b.download(b.client(), blob), payload.ErrCorrupt)
}

func TestBlockedStorageIsNamed(t *testing.T) {
	b := newLab(t)
	b.hurry()
	b.seed(1, kib)
	b.up.Inject(downloads, lab.Refuse(http.StatusForbidden, ""))
	b.wantError(b.download(b.client(), b.layers[0]), payload.ErrDenied, "let you reach "+b.up.CDNHost)
}

func TestLimits(t *testing.T) {
	t.Parallel()
	t.Run("rate", func(t *testing.T) {
		b := newBed(t)
		b.seed(3, 130*kib)
		b.opts.LimitRate = 600 * kib
		began := time.Now()
		b.mustMirror()
		if took := time.Since(began); took < 900*time.Millisecond {
			t.Errorf("a second's worth took %s", took)
		}
	})
	t.Run("one connection", func(t *testing.T) {
		b := newFakeBed(t)
		b.up.Configure(func(o *lab.RegistryOptions) { o.NoRedirect = true })
		b.opts.Connections = 1
		b.seed(6, 100*kib)
		b.up.Inject(lab.Is("GET", lab.KindBlob).Every(3), lab.CutReply(kib))
		var active atomic.Int64
		b.target.Inject(func(r lab.Request) bool { return r.Proto == "HTTP/1.1" }, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			defer active.Add(-1)
			if active.Add(1) > 1 {
				t.Error("two uploads at once")
			}
			next.ServeHTTP(w, r)
		})
		b.mustMirror()
	})
}

func TestOneJobSurvivesRetriesWithoutMounts(t *testing.T) {
	b := newFakeBed(t)
	b.hurry()
	b.opts.Connections = 1
	b.seed(6, 100*kib)
	b.target.Adopt(lab.NoMount())
	b.target.Inject(commits.Every(2), unavailable)
	if problems := b.copy(b.client(), mirror.Options{Jobs: 1}); problems != nil {
		t.Fatal(problems)
	}
	b.wantWhole()
}

func TestUnusualBlobs(t *testing.T) {
	b := newBed(t)
	b.upload(b.client(), lab.NewBlob("application/octet-stream", nil))
	long := lab.NewBlob("application/octet-stream", []byte("content"))
	long.Digest = digest.SHA512.FromString("content")
	b.upload(b.client(), long)
}

func TestBodyLimitsAreMetWithChunks(t *testing.T) {
	t.Parallel()
	for name, quirk := range map[string]lab.Quirk{
		"GHCR":  lab.BodyLimit(4*mib, http.StatusRequestedRangeNotSatisfiable),
		"nginx": lab.BodyLimit(mib, http.StatusRequestEntityTooLarge),
	} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t)
			b.target.Adopt(quirk)
			b.target.Adopt(lab.Status(chunks, http.StatusAccepted, http.StatusCreated))
			c := b.client()
			b.upload(c, lab.RandomLayer("first", 5*mib))
			if offsets := b.upload(c, lab.RandomLayer("second", 5*mib)); len(offsets) != 1 {
				t.Errorf("the limit was not remembered: opened at %v", offsets)
			}
		})
	}
}

func TestChunksHonourTheLeastLength(t *testing.T) {
	b := newBed(t)
	b.target.Adopt(setHeader(lab.Is("POST"), "OCI-Chunk-Min-Length", "1500000"))
	b.target.Adopt(lab.BodyLimit(2*mib, http.StatusRequestEntityTooLarge))
	b.upload(b.client(), lab.RandomLayer("blob", 3_000_000))
	b.wantRequests(b.target.Log().Where(chunks).Where(func(r lab.Request) bool { return r.Received == 1_500_000 }), 2)
}

func TestUploadsThatKeepBreaking(t *testing.T) {
	t.Parallel()
	blob := lab.RandomLayer("blob", 3*mib)
	breakSecondChunk := func(b *bed) {
		b.hurry()
		b.target.Inject(commits, lab.CutRequest(mib))
		b.target.Inject(chunks.Every(2).First(1), lab.CutRequest(100*kib))
	}
	t.Run("resume at a chunk", func(t *testing.T) {
		b := newBed(t)
		breakSecondChunk(b)
		if offsets := b.upload(b.client(), blob); !slices.Equal(offsets, []int64{0, 0, 0, mib}) {
			t.Errorf("opened at %v", offsets)
		}
	})
	t.Run("an outage between two chunks", func(t *testing.T) {
		b := newBed(t)
		b.waitQuickly()
		b.target.Inject(commits, lab.CutRequest(mib))
		b.target.Inject(during(chunks.Every(2), time.Second), unavailable)
		if offsets := b.upload(b.client(), blob); !slices.Equal(offsets, []int64{0, 0, 0, mib}) {
			t.Errorf("opened at %v", offsets)
		}
	})
	t.Run("a session that is cancelled", func(t *testing.T) {
		b := newBed(t)
		breakSecondChunk(b)
		asked := b.target.Inject(lab.Is("GET", lab.KindUpload), lab.Refuse(http.StatusNotFound, "BLOB_UPLOAD_INVALID"))
		b.upload(b.client(), blob)
		b.wantStruck(asked)
	})
	t.Run("progress that is misreported", func(t *testing.T) {
		b := newBed(t)
		breakSecondChunk(b)
		asked := b.target.Inject(lab.Is("GET", lab.KindUpload), lab.EditReply(func(reply *httptest.ResponseRecorder) {
			reply.Header().Set("Range", "0-9")
		}))
		b.upload(b.client(), blob)
		b.wantStruck(asked)
	})
	t.Run("a token that never lasts the whole blob", func(t *testing.T) {
		b := newFakeBed(t)
		b.hurry()
		// A proxy that buffers requests shows the registry the token only after the last byte.
		b.target.Inject(commits, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if n, _ := io.Copy(io.Discard, r.Body); n > 0 {
				r.Header.Set("Authorization", "Bearer expired")
			}
			next.ServeHTTP(w, r)
		})
		b.upload(b.client(), blob)
		b.wantRequests(b.target.Log().Where(chunks), 3)
	})
	t.Run("no chunks", func(t *testing.T) {
		b := newBed(t)
		b.hurry()
		b.target.Inject(commits.First(2), lab.CutRequest(mib))
		refused := b.target.Inject(chunks, lab.Refuse(http.StatusMethodNotAllowed, "UNSUPPORTED"))
		b.upload(b.client(), blob)
		b.wantStruck(refused)
	})
}
