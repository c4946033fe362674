package registry

import (
	"context"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/mirror/registry/internal/wire"
	"github.com/relmirror/relmirror/payload"
)

var octetStream = http.Header{"Content-Type": {"application/octet-stream"}}

// PutBlob stores a blob in two requests, hashing it on the way. It falls back to chunks for a registry
// that cannot take it whole.
func (c *Client) PutBlob(ctx context.Context, repo payload.Repo, d ocispec.Descriptor, open mirror.Opener) error {
	_, err := c.MountBlob(ctx, repo, payload.Repo{}, d, open)
	return err
}

// MountBlob makes a blob of the repository from appear in repo. Where the registry will not do that, it
// stores the blob as PutBlob does, and reports false.
func (c *Client) MountBlob(ctx context.Context, repo, from payload.Repo, d ocispec.Descriptor, open mirror.Opener) (mounted bool, err error) {
	if err := checkDescriptor(d); err != nil {
		return false, err
	}
	u := &upload{client: c, host: c.host(repo.Host), repo: repo, blob: d, open: open, attempts: c.wire.Attempts()}
	defer u.releaseSlot()
	if from.Host == repo.Host {
		u.from = from.Path
	}
	for {
		err := u.attempt(u.attempts.Context(ctx))
		if err == nil {
			return u.mounted, nil
		}
		if err = u.attempts.Failed(ctx, err); err == nil {
			continue
		}
		u.cancelSession(ctx)
		if source, ok := errors.AsType[sourceError](err); ok {
			return false, source.error
		}
		return false, c.explainWrite(ctx, repo, err)
	}
}

// An upload is one blob on its way into one repository, over as many attempts as it takes.
type upload struct {
	client   *Client
	host     *host
	repo     payload.Repo
	from     string // the repository to mount from, while that is worth trying
	blob     ocispec.Descriptor
	open     mirror.Opener
	attempts *wire.Attempts

	mounted bool
	hasSlot bool

	// location is the newest URL of the open session, or nil. The registry is known to hold the
	// bytes before offset, and hash is their state.
	location *url.URL
	offset   int64
	hash     hash.Hash
	// sentAll is set once the registry may have all of the blob, and may be storing it.
	sentAll bool

	chunks chunking
}

func (u *upload) attempt(ctx context.Context) error {
	resumeAt, err := u.resumePoint(ctx)
	if err != nil {
		return err
	}
	if u.location == nil {
		if err := u.begin(ctx); err != nil || u.mounted {
			return err
		}
	}
	if err := u.acquireSlot(ctx); err != nil {
		return err
	}
	began := time.Now()
	err = u.transfer(ctx, resumeAt)
	if source, ok := errors.AsType[sourceError](err); ok {
		u.cancelSession(ctx)
		if errors.Is(source, payload.ErrCorrupt) && !wire.IsFinal(source) {
			return wire.Retryable(err, corruptAttempts)
		}
		return wire.Final(err)
	}
	if err == nil {
		return nil
	}
	// The blob may be there all the same: the reply was lost, or another writer was first.
	if u.sentAll && !wire.IsFinal(err) && mayHaveArrived(err) && !statusOf(err).Has(transport.DigestInvalidErrorCode) {
		has, lookupErr := u.client.HasBlob(ctx, u.repo, u.blob)
		if has {
			return nil
		}
		err = afterLookup(err, lookupErr)
	}
	return u.chooseRetry(ctx, err, time.Since(began))
}

// acquireSlot waits until the host may get another upload. The slot is taken before the source is opened and kept across
// attempts, so that nobody waits for it while holding a connection or a lock of the source. A small blob needs none: it
// counts among the host's small requests.
func (u *upload) acquireSlot(ctx context.Context) error {
	if u.hasSlot || u.blob.Size <= smallBlob {
		return nil
	}
	err := u.host.uploads.Acquire(ctx, 1)
	u.hasSlot = err == nil
	return err
}

func (u *upload) releaseSlot() {
	if u.hasSlot {
		u.host.uploads.Release(1)
	}
}

// chooseRetry decides how to go on after the registry or the network failed a transfer.
func (u *upload) chooseRetry(ctx context.Context, err error, took time.Duration) error {
	switch {
	case u.chunks.adapt(err, u.blob.Size, took):
		u.cancelSession(ctx)
		if statusOf(err).Status == 0 || statusOf(err).Transient() {
			return err
		}
		return wire.Retryable(err, maxAdaptations)
	case answered(err, http.StatusNotFound) && !statusOf(err).Has(transport.NameUnknownErrorCode):
		u.location = nil
		return wire.Retryable(&failure{cause: err, message: u.repo.Host + " lost the upload",
			hint: "if it has several replicas, they must share their storage and their HTTP secret"}, corruptAttempts)
	case statusOf(err).Has(transport.DigestInvalidErrorCode, transport.SizeInvalidErrorCode, transport.BlobUploadInvalidErrorCode):
		// The bytes matched their digest when they were sent, so the session is at fault.
		u.cancelSession(ctx)
		return wire.Retryable(err, corruptAttempts)
	case u.chunks.size == 0:
		u.cancelSession(ctx)
	}
	return err
}

// begin opens a session, or mounts the blob. A registry that declines a mount opens a session instead.
func (u *upload) begin(ctx context.Context) error {
	post := request{method: http.MethodPost, repo: u.repo, path: "blobs/uploads/", want: []int{http.StatusAccepted}}
	// Some registries keep failing at a mount, and take an upload.
	const maxMounts = 4
	if u.from != "" && u.attempts.Failures() < maxMounts {
		post.path += "?" + url.Values{"mount": {u.blob.Digest.String()}, "from": {u.from}}.Encode()
		post.mountFrom, post.want = u.from, append(post.want, http.StatusCreated)
	} else if algorithm := u.blob.Digest.Algorithm(); algorithm != "sha256" {
		post.path += "?digest-algorithm=" + algorithm.String()
	}
	got, err := u.client.sendForHeaders(ctx, post)
	if status := statusOf(err); post.mountFrom != "" && status.Status != 0 && !status.Transient() {
		u.from = ""
		return u.begin(ctx)
	}
	if err != nil {
		return err
	}
	if u.mounted = got.StatusCode == http.StatusCreated; u.mounted {
		return nil
	}
	u.from, u.offset, u.hash, u.sentAll = "", 0, u.blob.Digest.Algorithm().Hash(), false
	u.chunks.least, _ = strconv.ParseInt(got.Header.Get("OCI-Chunk-Min-Length"), 10, 64)
	if limit := u.host.chunkSize.Load(); u.chunks.size == 0 && !u.chunks.refused && limit > 0 && u.blob.Size > limit {
		u.chunks.size, u.chunks.forced = limit, true
	}
	return u.setLocation(got)
}

func (u *upload) setLocation(got reply) (err error) {
	if u.location, err = u.client.locate(got.Response, got.Header.Get("Location")); err != nil {
		u.location = nil
	}
	return err
}

// transfer sends the blob from resumeAt on, and commits it.
func (u *upload) transfer(ctx context.Context, resumeAt int64) (err error) {
	f, err := u.openBody(ctx)
	if err != nil {
		return err
	}
	defer func() {
		sourceErr := f.close()
		if u.sentAll = f.offset() == u.blob.Size; err != nil && sourceErr != nil {
			err = sourceError{sourceErr}
		}
	}()
	if u.chunks.size == 0 {
		return u.commit(ctx, f, u.blob.Size)
	}
	// The registry has these bytes of a chunk that broke off. Read them anyway, since the hash needs them.
	if _, err := io.CopyN(io.Discard, f, max(0, resumeAt-u.offset)); err != nil {
		return err
	}
	if err := u.sendChunks(ctx, f); err != nil {
		return err
	}
	return u.commit(ctx, nil, 0)
}

func (u *upload) commit(ctx context.Context, body io.Reader, length int64) error {
	// The query is kept as it came, since it may be signed.
	target := *u.location
	if target.RawQuery != "" {
		target.RawQuery += "&"
	}
	target.RawQuery += "digest=" + url.QueryEscape(u.blob.Digest.String())
	put := request{
		method: http.MethodPut, repo: u.repo, url: &target, header: octetStream,
		call: wire.Call{Lane: laneFor(length, wire.Upload), Commit: max(1, u.blob.Size)},
		want: []int{http.StatusCreated, http.StatusOK, http.StatusNoContent},
	}
	if length > 0 {
		put.stream, put.length = body, length
	}
	if _, err := u.client.sendForHeaders(ctx, put); err != nil {
		return fmt.Errorf("blob %s: %w", u.blob.Digest, err)
	}
	return nil
}

// cancelSession forgets the session. It asks the registry to drop it too, unless that may be committing it.
func (u *upload) cancelSession(ctx context.Context) {
	if u.location != nil && !u.sentAll {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		// A registry that does not hear this purges the session in time.
		_, _ = u.client.sendForHeaders(ctx, request{method: http.MethodDelete, repo: u.repo, url: u.location, want: []int{http.StatusNoContent}})
	}
	u.location = nil
}
