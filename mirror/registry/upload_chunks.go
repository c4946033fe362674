package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/relmirror/relmirror/mirror/registry/internal/wire"
)

// chunkSizes are tried in turn. No size suits all: ECR wants 5 MB or more, GHCR at most 4 MiB, and
// nginx by default at most 1 MiB.
var chunkSizes = []int64{16 << 20, 4 << 20, 1 << 20, 256 << 10}

const (
	maxAdaptations = 10
	// slowTransfer is a length of request at which a failure suggests a server's time limit.
	slowTransfer = 30 * time.Second
)

// chunking is the choice of how to cut up one blob.
type chunking struct {
	// size is 0 while the blob goes whole.
	size int64
	// least is the smallest chunk that the registry says it takes.
	least int64
	// forced is set if the registry refused anything larger, and refused if it takes no chunks.
	forced, refused bool
	// breaks counts the transfers that broke off since a chunk last arrived.
	breaks int
	// reached is the highest offset that the registry has confirmed in any session.
	reached int64
}

// adapt reports whether a failure calls for another size of request, and chooses it.
func (c *chunking) adapt(err error, blobSize int64, took time.Duration) bool {
	switch {
	case wire.IsFinal(err) || c.refused:
	case answered(err, http.StatusRequestEntityTooLarge) || (answered(err, http.StatusRequestedRangeNotSatisfiable) && c.reached == 0):
		c.forced = true
		return c.shrink(blobSize)
	case c.size > 0 && !c.forced && answered(err, http.StatusBadRequest, http.StatusMethodNotAllowed, http.StatusNotImplemented):
		c.size, c.refused = 0, true
		return true
	case brokeOff(err):
		if c.breaks++; c.breaks >= 2 || (c.size == 0 && took > slowTransfer) {
			c.breaks = 0
			return c.reached == 0 && c.shrink(blobSize)
		}
	}
	return false
}

// brokeOff reports whether a shorter request might have got through. That includes one that outlived its token.
func brokeOff(err error) bool {
	network, ok := errors.AsType[*wire.NetError](err)
	return (ok && network.Connected) ||
		answered(err, http.StatusUnauthorized, http.StatusRequestTimeout, http.StatusBadGateway, http.StatusGatewayTimeout)
}

func (c *chunking) shrink(blobSize int64) bool {
	for _, size := range chunkSizes {
		if size = max(size, c.least); size < blobSize && (c.size == 0 || size < c.size) {
			c.size = size
			return true
		}
	}
	return false
}

func (u *upload) sendChunks(ctx context.Context, f *uploadBody) error {
	for offset := f.offset(); offset < u.blob.Size; offset = u.offset {
		length := min(max(u.chunks.size, u.chunks.least), u.blob.Size-offset)
		header := octetStream.Clone()
		header.Set("Content-Range", fmt.Sprintf("%d-%d", offset, offset+length-1))
		got, err := u.client.sendForHeaders(ctx, request{
			method: http.MethodPatch, repo: u.repo, url: u.location, header: header,
			stream: io.LimitReader(f, length), length: length, call: wire.Call{Lane: wire.Upload, Commit: length},
			want: []int{http.StatusAccepted, http.StatusCreated, http.StatusNoContent}, // ECR answers 201.
		})
		if err == nil && f.offset() != offset+length {
			err = errors.New(u.repo.Host + " answered before it had the whole chunk")
		}
		if err != nil {
			return fmt.Errorf("blob %s: %w", u.blob.Digest, err)
		}
		if err := u.setLocation(got); err != nil {
			return err
		}
		if u.hash, err = f.checkpoint(); err != nil {
			return err
		}
		u.advance(offset + length)
	}
	return nil
}

func (u *upload) advance(offset int64) {
	u.offset, u.chunks.breaks = offset, 0
	if offset > u.chunks.reached {
		u.chunks.reached = offset
		u.attempts.Progressed()
	}
	if u.chunks.forced {
		u.host.chunkSize.Store(u.chunks.size)
	}
}

// resumePoint returns how much of the blob the open session holds. It drops a session that cannot go
// on: distribution 2 cancels one whose chunk broke off, and ECR misreports its progress. While the registry is
// away, it returns that error and keeps the session.
func (u *upload) resumePoint(ctx context.Context) (int64, error) {
	if u.location == nil {
		return 0, nil
	}
	got, err := u.client.sendForHeaders(ctx, request{
		method: http.MethodGet, repo: u.repo, url: u.location, call: wire.Call{Lane: wire.Upload}, want: []int{http.StatusNoContent},
	})
	if network, ok := errors.AsType[*wire.NetError](err); (ok && !network.Connected) ||
		answered(err, http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout) {
		return 0, err
	}
	var last int64
	if err == nil {
		_, err = fmt.Sscanf(got.Header.Get("Range"), "0-%d", &last)
	}
	// "0-0" stands for both no byte and one.
	if err != nil || last <= 0 || last+1 < u.offset || last >= u.blob.Size || (got.Header.Get("Location") != "" && u.setLocation(got) != nil) {
		u.cancelSession(ctx)
		return 0, nil //nolint:nilerr // The upload starts again in a new session.
	}
	return last + 1, nil
}
