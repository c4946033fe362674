package registry

import (
	"cmp"
	"context"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
)

// headSupport is what has been learnt of a host's answers to HEAD. Nexus, and some proxies, answer 404
// to the HEAD of a manifest that GET returns.
type headSupport struct {
	// found is set once HEAD has found a manifest, and missed once it has denied one that exists.
	found, missed atomic.Bool
	test          sync.Once
}

// Head describes the manifest that ref names. It fetches the manifest only where the answer to HEAD does
// not say enough, or is a 404 that may be wrong.
func (c *Client) Head(ctx context.Context, ref payload.Ref) (ocispec.Descriptor, error) {
	heads := &c.host(ref.Repo.Host).heads
	var head reply
	r := manifestRequest(http.MethodHead, ref)
	err := c.retryLookup(ctx, r, manifestLink(ref), func(ctx context.Context) (err error) {
		head, err = c.sendForHeaders(ctx, r)
		return err
	})
	notFound := answered(err, http.StatusNotFound)
	switch {
	case err == nil:
		heads.found.Store(true)
		if d, ok := describeHead(ref, head); ok {
			return d, nil
		}
	case notFound && !c.trustsNotFound(ctx, heads, ref):
	// These come with no reason, and Artifactory says 403 of what is merely absent.
	case answered(err, http.StatusBadRequest, http.StatusForbidden, http.StatusMethodNotAllowed, http.StatusPreconditionFailed, http.StatusNotImplemented):
	default:
		return ocispec.Descriptor{}, c.explainRead(ctx, ref.Repo, err)
	}
	d, _, err := c.Manifest(ctx, ref)
	if notFound && err == nil {
		heads.missed.Store(true)
	}
	return d, err
}

// attachmentTag matches cosign's tags and the referrers fallback tag, which spell their subject's digest.
var attachmentTag = regexp.MustCompile(`^sha256-([0-9a-f]{64})(\.\w+)?$`)

// trustsNotFound reports whether a 404 to the HEAD of ref needs no GET to confirm it. An ordinary tag
// always does, since the caller may go on to write it. Digests and tags that start with "sha256-" are asked
// for in great numbers and are mostly absent, so for them it is enough that the host's HEAD is known to work.
func (c *Client) trustsNotFound(ctx context.Context, heads *headSupport, ref payload.Ref) bool {
	if ref.Digest == "" {
		if !strings.HasPrefix(ref.Tag, "sha256-") {
			return false
		}
		subject := attachmentTag.FindStringSubmatch(ref.Tag)
		if subject == nil {
			return !heads.missed.Load() // There is no manifest to test the host with.
		}
		c.testHead(ctx, payload.Ref{Repo: ref.Repo, Digest: digest.NewDigestFromEncoded(digest.SHA256, subject[1])})
	}
	return heads.found.Load() && !heads.missed.Load()
}

// testHead learns whether a host's HEAD works, if that is not known yet, from a manifest that should exist.
func (c *Client) testHead(ctx context.Context, present payload.Ref) {
	heads := &c.host(present.Repo.Host).heads
	heads.test.Do(func() {
		if !heads.found.Load() {
			_, _ = c.Head(ctx, present) // Head notes the outcome.
		}
	})
}

func describeHead(ref payload.Ref, head reply) (d ocispec.Descriptor, ok bool) {
	claimed := digest.Digest(head.Header.Get(digestHeader))
	d = ocispec.Descriptor{MediaType: contentType(head.Header), Digest: cmp.Or(ref.Digest, claimed), Size: head.ContentLength}
	// A tag must resolve as Manifest would resolve it, which is by SHA-256.
	named := ref.Digest != "" || (claimed.Validate() == nil && claimed.Algorithm() == digest.Canonical)
	return d, named && !contradicts(claimed, d.Digest) && d.Size > 0 && slices.Contains(manifestTypes, d.MediaType)
}
