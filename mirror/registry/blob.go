package registry

import (
	"bytes"
	"context"
	"fmt"
	"hash"
	"io"
	"net/http"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/time/rate"

	"github.com/relmirror/relmirror/payload"
)

// HasBlob reports whether repo holds the blob at its full size.
func (c *Client) HasBlob(ctx context.Context, repo payload.Repo, d ocispec.Descriptor) (bool, error) {
	if err := checkDescriptor(d); err != nil {
		return false, err
	}
	var head reply
	r := request{method: http.MethodHead, repo: repo, path: "blobs/" + d.Digest.String(), want: []int{http.StatusOK}}
	err := c.retryLookup(ctx, r, digestLink(repo, "_layers", d.Digest), func(ctx context.Context) (err error) {
		head, err = c.sendForHeaders(ctx, r)
		return err
	})
	switch {
	case err == nil:
		// Some registries give no length, or the length of their empty reply.
		return head.ContentLength <= 0 || head.ContentLength == d.Size, nil
	case answered(err, http.StatusNotFound, http.StatusForbidden): // Artifactory says 403 of what is absent.
		return false, nil
	}
	return false, c.explainRead(ctx, repo, err)
}

func (c *Client) verifiedBlob(ctx context.Context, repo payload.Repo, d ocispec.Descriptor) (io.ReadCloser, error) {
	body, err := c.BlobFrom(ctx, repo, d, 0)
	if err != nil {
		return nil, err
	}
	return struct {
		io.Reader
		io.Closer
	}{&verifier{source: body, blob: d, hash: d.Digest.Algorithm().Hash()}, body}, nil
}

// BlobFrom streams a blob from offset to its end, unverified. It resumes where a transfer breaks, and
// reads a large blob over several connections. A foreign layer that repo does not give is read from
// d.URLs, which are sent no credential.
func (c *Client) BlobFrom(ctx context.Context, repo payload.Repo, d ocispec.Descriptor, offset int64) (io.ReadCloser, error) {
	if err := checkDescriptor(d); err != nil {
		return nil, err
	}
	if offset < 0 || offset > d.Size {
		return nil, fmt.Errorf("blob %s has no offset %d", d.Digest, offset)
	}
	if offset == d.Size {
		return http.NoBody, nil
	}
	body, err := (&remoteBlob{client: c, repo: repo, Descriptor: d}).open(ctx, offset)
	if err != nil && len(d.URLs) > 0 {
		return c.foreignBlob(ctx, repo, d, offset, err)
	}
	return body, err
}

func (b *remoteBlob) open(ctx context.Context, offset int64) (io.ReadCloser, error) {
	if b.client.readAhead != nil && b.Size-offset > rangeThreshold {
		return openRanges(ctx, b, offset)
	}
	s := b.rangeDownload(ctx, offset, b.Size)
	if err := s.open(); err != nil {
		return nil, err
	}
	if b.Size > smallBlob {
		return s, nil
	}
	// Read a small blob at once. While its reply is open it takes one of the host's slots for small requests, and uploading
	// it to the same host needs another.
	defer s.Close()
	data := make([]byte, b.Size-offset)
	if _, err := io.ReadFull(s, data); err != nil {
		return nil, err
	}
	return io.NopCloser(bytes.NewReader(data)), nil
}

func checkDescriptor(d ocispec.Descriptor) error {
	if d.Digest.Validate() != nil || d.Size < 0 {
		return fmt.Errorf("%q with size %d does not describe a blob", d.Digest, d.Size)
	}
	if d.Size == 0 && d.Digest != d.Digest.Algorithm().FromBytes(nil) {
		return corrupt("blob %s of size 0", d.Digest)
	}
	return nil
}

// A verifier hashes a blob as it is read. It withholds the last bytes of one that does not match, so
// whoever it feeds never has the whole of a bad blob.
type verifier struct {
	source io.Reader
	blob   ocispec.Descriptor
	hash   hash.Hash
	offset int64
	err    error
}

func (v *verifier) Read(p []byte) (int, error) {
	if v.err != nil {
		return 0, v.err
	}
	if v.offset == v.blob.Size {
		return 0, io.EOF
	}
	n, err := v.source.Read(p[:min(int64(len(p)), v.blob.Size-v.offset)])
	v.hash.Write(p[:n])
	switch v.offset += int64(n); {
	case v.offset == v.blob.Size && digest.NewDigest(v.blob.Digest.Algorithm(), v.hash) != v.blob.Digest:
		n, v.err = 0, corrupt("blob %s", v.blob.Digest)
	case v.offset == v.blob.Size:
	case err == io.EOF:
		v.err = corrupt("blob %s ends after %d of %d bytes", v.blob.Digest, v.offset, v.blob.Size)
	default:
		v.err = err
	}
	return n, v.err
}

// A throttle bounds the rate of several readers together. A nil one does not.
type throttle struct{ limiter *rate.Limiter }

func newThrottle(bytesPerSecond int64) *throttle {
	if bytesPerSecond == 0 {
		return nil
	}
	// Small steps keep every connection moving, so that no server takes one for idle.
	step := min(max(bytesPerSecond/20, 1), 1<<20)
	return &throttle{rate.NewLimiter(rate.Limit(bytesPerSecond), int(step))}
}

func (t *throttle) read(ctx context.Context, r io.Reader, p []byte) (int, error) {
	if t == nil {
		return r.Read(p)
	}
	n, err := r.Read(p[:min(len(p), t.limiter.Burst())])
	if waitErr := t.limiter.WaitN(ctx, n); waitErr != nil {
		return n, waitErr
	}
	return n, err
}
