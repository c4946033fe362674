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
	// smallBlob is the size up to which a blob goes over the shared connection, since opening another would take longer.
	smallBlob = 64 << 10
	// mediumBlob is the size up to which a blob is asked for over the shared connection, if a redirect is expected.
	mediumBlob = 2 << 20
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

// A rangeDownload reads the bytes of a blob from offset up to end, over as many requests as it takes.
type rangeDownload struct {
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

func (b *remoteBlob) rangeDownload(ctx context.Context, offset, end int64) *rangeDownload {
	return &rangeDownload{blob: b, ctx: ctx, offset: offset, end: end, attempts: b.client.wire.Attempts()}
}

func (s *rangeDownload) Read(p []byte) (int, error) {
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
			s.closeBody()
			s.err = s.retry(s.explainBodyError(err))
		}
		if s.offset == s.end {
			s.closeBody()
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

// explainBodyError turns an early EOF into a network error. A server that gave no length ends a broken body that way.
func (s *rangeDownload) explainBodyError(err error) error {
	if !errors.Is(err, io.EOF) {
		return err
	}
	return &wire.NetError{Host: s.blob.repo.Host, Connected: true, Err: io.ErrUnexpectedEOF}
}

// retry returns nil when it is time for another attempt.
func (s *rangeDownload) retry(err error) error {
	s.failed = true
	if err = s.attempts.Failed(s.ctx, err); err == nil || s.blob.foreign != nil {
		return err
	}
	return fmt.Errorf("blob %s: %w", s.blob.Digest, s.blob.client.explainRead(s.ctx, s.blob.repo, err))
}

func (s *rangeDownload) open() error {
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

func (s *rangeDownload) request(ctx context.Context) error {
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
	// Most registries answer with a redirect, which is not worth a new connection. If this one sends the blob itself, that
	// is small enough not to delay other requests much.
	host := b.client.host(b.repo.Host)
	get.call.ShareConnection = get.url == nil && !s.failed && b.Size <= mediumBlob && !host.servesBlobs.Load()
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
	if connect, _ := host.connect(ctx); connect != nil && sameOrigin(resp.Request.URL, connect.base) {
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
	if connect, _ := b.client.host(b.repo.Host).connect(ctx); connect == nil || storage == wire.Host(connect.base) {
		return err
	}
	return wire.Retryable(&failure{
		kind: payload.ErrDenied, cause: err, message: "the storage of " + b.repo.Host + " refuses the download",
		hint: "check that the proxy and the firewall let you reach " + storage,
	}, corruptAttempts)
}

// seek checks that a reply is of the right blob, and skips to the range's offset if the reply begins earlier.
func (s *rangeDownload) seek(resp *http.Response) error {
	first, size := int64(0), resp.ContentLength
	if s.whole = resp.StatusCode == http.StatusOK; !s.whole {
		var last int64
		size = -1 // The total may be "*".
		if n, _ := fmt.Sscanf(resp.Header.Get("Content-Range"), "bytes %d-%d/%d", &first, &last, &size); n < 2 || first < 0 || first > s.offset {
			return wire.Retryable(errors.New(resp.Request.URL.Host+" answered with a different byte range from the one requested"), corruptAttempts)
		}
	}
	if size >= 0 && size != s.blob.Size {
		return wire.Retryable(corrupt("%s has %d bytes of it instead of %d", s.blob.repo.Host, size, s.blob.Size), corruptAttempts)
	}
	if _, err := io.CopyN(io.Discard, readerFunc(func(p []byte) (int, error) {
		return s.blob.client.down.read(s.ctx, resp.Body, p)
	}), s.offset-first); err != nil {
		return s.explainBodyError(err)
	}
	return nil
}

func (s *rangeDownload) closeBody() {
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

func (s *rangeDownload) Close() error {
	s.closeBody()
	s.err = http.ErrBodyReadAfterClose
	return nil
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
