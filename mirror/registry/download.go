package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync/atomic"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/registry/internal/wire"
	"github.com/relmirror/relmirror/payload"
)

const (
	// smallBlob is the size up to which a blob costs less than a connection of its own would.
	smallBlob = 64 << 10
	// modestBlob is the size up to which a blob may share a connection until its registry is better known.
	modestBlob = 2 << 20
)

func laneFor(size int64, bulk wire.Lane) wire.Lane {
	if size <= smallBlob {
		return wire.Small
	}
	return bulk
}

// A remoteBlob is a blob that is being downloaded.
type remoteBlob struct {
	ocispec.Descriptor
	client *Client
	repo   payload.Repo
	// foreign, if set, is the URL outside the registry that it is read from.
	foreign *url.URL
	// signed is where the registry last redirected to. It saves each further range a round trip.
	signed atomic.Pointer[url.URL]
}

// A span reads the bytes of a blob from offset up to end, over as many requests as it takes.
type span struct {
	blob        *remoteBlob
	ctx         context.Context
	offset, end int64
	attempts    *wire.Attempts
	body        io.ReadCloser
	// whole is set if the server ignored Range, so that body runs to the end of the blob.
	whole bool
	// failed is set once an attempt has: signed URLs expire, so all later ones go through the registry.
	failed bool
	err    error
}

func (b *remoteBlob) span(ctx context.Context, offset, end int64) *span {
	return &span{blob: b, ctx: ctx, offset: offset, end: end, attempts: b.client.wire.Attempts()}
}

func (s *span) Read(p []byte) (int, error) {
	for s.err == nil && s.offset < s.end && len(p) > 0 {
		if s.body == nil {
			if s.err = s.open(); s.err != nil {
				break
			}
		}
		n, err := s.blob.client.down.read(s.ctx, s.body, p[:min(int64(len(p)), s.end-s.offset)])
		if s.offset += int64(n); n > 0 {
			s.attempts.Progressed()
		}
		if err != nil && s.offset < s.end {
			s.hangUp()
			s.err = s.retry(s.brokenOff(err))
		}
		if s.offset == s.end {
			s.hangUp()
		}
		if n > 0 {
			return n, nil
		}
	}
	if s.err == nil && s.offset == s.end {
		return 0, io.EOF
	}
	return 0, s.err
}

// brokenOff explains an error in a body. A clean end comes from a server that gave no length.
func (s *span) brokenOff(err error) error {
	if !errors.Is(err, io.EOF) {
		return err
	}
	return &wire.NetError{Host: s.blob.repo.Host, Connected: true, Err: io.ErrUnexpectedEOF}
}

// retry returns nil when it is time for another attempt.
func (s *span) retry(err error) error {
	s.failed = true
	if err = s.attempts.Failed(s.ctx, err); err == nil || s.blob.foreign != nil {
		return err
	}
	return fmt.Errorf("blob %s: %w", s.blob.Digest, s.blob.client.explainRead(s.ctx, s.blob.repo, err))
}

func (s *span) open() error {
	for {
		err := s.request(s.attempts.Context(s.ctx))
		if err == nil {
			return nil
		}
		if err := s.retry(err); err != nil {
			return err
		}
	}
}

func (s *span) request(ctx context.Context) error {
	b := s.blob
	get := request{
		method: http.MethodGet, repo: b.repo, path: "blobs/" + b.Digest.String(),
		call: wire.Call{Lane: laneFor(b.Size, wire.Download)}, want: []int{http.StatusOK, http.StatusPartialContent},
	}
	if s.offset > 0 || s.end < b.Size {
		get.header = http.Header{"Range": {fmt.Sprintf("bytes=%d-%d", s.offset, s.end-1)}}
	}
	if !s.failed {
		get.url = b.signed.Load()
	}
	if b.foreign != nil {
		get.url, get.anonymous = cmp.Or(get.url, b.foreign), true
	}
	// A redirect is not worth a new connection. Should the blob come instead, it is too short to hold others up.
	host := b.client.host(b.repo.Host)
	get.call.Warm = get.url == nil && !s.failed && b.Size <= modestBlob && !host.servesBlobs.Load()
	resp, err := b.client.send(ctx, get)
	if get.header != nil && answered(err, http.StatusRequestedRangeNotSatisfiable, http.StatusNotImplemented) {
		get.header = nil
		resp, err = b.client.send(ctx, get)
	}
	if err != nil {
		return b.explainStorage(ctx, err)
	}
	if err := s.seek(resp); err != nil {
		resp.Body.Close()
		return err
	}
	if contact, _ := host.contact(ctx); contact != nil && sameOrigin(resp.Request.URL, contact.base) {
		host.servesBlobs.Store(true)
	}
	b.signed.Store(resp.Request.URL)
	s.body = resp.Body
	return nil
}

// explainStorage marks a refusal by the host that the registry redirected to as worth another attempt,
// since it is how an expired signature shows.
func (b *remoteBlob) explainStorage(ctx context.Context, err error) error {
	if b.foreign != nil || !answered(err, http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden, http.StatusGone) {
		return err
	}
	storage := statusOf(err).Host
	if contact, _ := b.client.host(b.repo.Host).contact(ctx); contact == nil || storage == wire.Host(contact.base) {
		return err
	}
	return wire.Again(&failure{
		kind: payload.ErrDenied, cause: err, message: "the storage of " + b.repo.Host + " refuses the download",
		hint: "check that the proxy and the firewall let you reach " + storage,
	}, corruptAttempts)
}

// seek checks that a reply is of the right blob, and reads up to the span's offset if it begins earlier.
func (s *span) seek(resp *http.Response) error {
	first, size := int64(0), resp.ContentLength
	if s.whole = resp.StatusCode == http.StatusOK; !s.whole {
		var last int64
		size = -1 // The total may be "*".
		if n, _ := fmt.Sscanf(resp.Header.Get("Content-Range"), "bytes %d-%d/%d", &first, &last, &size); n < 2 || first < 0 || first > s.offset {
			return wire.Again(errors.New(resp.Request.URL.Host+" answered with another range than was asked for"), corruptAttempts)
		}
	}
	if size >= 0 && size != s.blob.Size {
		return wire.Again(corrupt("%s has %d bytes of it in place of %d", s.blob.repo.Host, size, s.blob.Size), corruptAttempts)
	}
	if _, err := io.CopyN(io.Discard, readerFunc(func(p []byte) (int, error) {
		return s.blob.client.down.read(s.ctx, resp.Body, p)
	}), s.offset-first); err != nil {
		return s.brokenOff(err)
	}
	return nil
}

func (s *span) hangUp() {
	if s.body == nil {
		return
	}
	if s.offset == s.end && (!s.whole || s.end == s.blob.Size) {
		// A connection is used again only once its reply was seen to end.
		_, _ = s.body.Read(make([]byte, 1))
	}
	s.body.Close()
	s.body = nil
}

func (s *span) Close() error {
	s.hangUp()
	s.err = http.ErrBodyReadAfterClose
	return nil
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
