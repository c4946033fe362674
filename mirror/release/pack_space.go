package release

import (
	"cmp"
	"context"
	"slices"
	"sync"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/mirror/media"
	"github.com/relmirror/relmirror/mirror/release/internal/inventory"
	"github.com/relmirror/relmirror/payload"
)

// copyToMedia copies a release, and stops once it is known not to fit.
func copyToMedia(ctx context.Context, w *media.Writer, t transfer, rel inventory.Release) (*mirror.Result, error) {
	if earlier := w.Earlier(); earlier != nil {
		t.opts.Known = append(t.opts.Known, earlier.Content.Images...)
	}
	gate := newGatedWriter(w, rel.Images)
	if !t.opts.DryRun {
		t.opts.Resolved = func(images []payload.Image) error {
			_, err := w.Measure(images, rel.Sources)
			if err == nil {
				close(gate.measured)
			}
			return err
		}
	}
	copied, err := mirror.Copy(ctx, gate, t.source, rel.Images, nil, t.opts)
	return copied, cmp.Or(err, w.Err())
}

func unresolved(img payload.Image) bool { return len(img.Manifests) == 0 }

// On a disk with ampleSpace free, blobs of up to headStart together may arrive while the last images
// resolve, which keeps the link busy and cannot fill the disk.
const (
	ampleSpace = 4 << 30
	headStart  = 256 << 20
)

// A gatedWriter holds blobs back until the release is known to fit, but for a head start.
type gatedWriter struct {
	*media.Writer
	measured chan struct{}

	mu sync.Mutex
	// allowance is what is left of the head start; negative for none.
	allowance int64
}

func newGatedWriter(w *media.Writer, images []payload.Image) *gatedWriter {
	g := &gatedWriter{Writer: w, measured: make(chan struct{}), allowance: -1}
	// A head start gains nothing if all is resolved, and then a refusal has written nothing.
	if free, err := w.Free(); (err != nil || free >= ampleSpace) && slices.ContainsFunc(images, unresolved) {
		g.allowance = headStart
	}
	return g
}

func (g *gatedWriter) mayStartEarly(size int64) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if size > g.allowance {
		return false
	}
	g.allowance -= size
	return true
}

func (g *gatedWriter) PutBlob(ctx context.Context, repo payload.Repo, d ocispec.Descriptor, open mirror.Opener) error {
	if !g.mayStartEarly(d.Size) {
		select {
		case <-g.measured:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return g.Writer.PutBlob(ctx, repo, d, open)
}
