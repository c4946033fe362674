package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/internal/storeerr"
	"github.com/relmirror/relmirror/mirror/registry/internal/wire"
	"github.com/relmirror/relmirror/payload"
)

// PutManifest stores a manifest under ref's tag, or by digest if ref has no tag.
func (c *Client) PutManifest(ctx context.Context, ref payload.Ref, d ocispec.Descriptor, body []byte) error {
	_, err := c.putManifest(ctx, ref, d, body)
	return err
}

// putManifest also reports whether the registry said that it has listed the manifest as a referrer.
func (c *Client) putManifest(ctx context.Context, ref payload.Ref, d ocispec.Descriptor, body []byte) (listed bool, err error) {
	if d.Digest.Validate() != nil || d.Digest.Algorithm().FromBytes(body) != d.Digest {
		return false, corrupt("manifest %s", d.Digest)
	}
	if ref.Digest = ""; ref.Tag == "" {
		ref.Digest = d.Digest
	}
	put := request{
		method: http.MethodPut, repo: ref.Repo, path: "manifests/" + cmp.Or(ref.Tag, d.Digest.String()),
		header: http.Header{"Content-Type": {d.MediaType}}, body: body, call: wire.Call{Commit: int64(len(body))},
		want: []int{http.StatusCreated, http.StatusOK, http.StatusAccepted, http.StatusNoContent},
	}
	var present digest.Digest
	err = c.wire.Retry(ctx, func(ctx context.Context) error {
		got, err := c.sendForHeaders(ctx, put)
		switch {
		case err == nil:
			listed = got.Header.Get("OCI-Subject") != ""
			return checkStored(ref.Repo, d, got)
		case lacksContent(err):
			// Before v3.1, distribution can miss a blob for a moment while another push links it.
			return wire.Retryable(err, 3)
		case wire.IsFinal(err) || wire.HasStatus(err, http.StatusUnauthorized, http.StatusTooManyRequests) || !mayHaveArrived(err):
			return err
		}
		// The reply may have been lost, and a registry with immutable tags refuses even the same manifest again.
		have, lookupErr := c.Head(ctx, ref)
		if present = have.Digest; present == d.Digest {
			return nil
		}
		return afterLookup(err, lookupErr)
	})
	if err != nil {
		return false, c.explainWrite(ctx, ref.Repo, explainRefusedManifest(ref, d, present, err))
	}
	return listed, nil
}

// afterLookup returns the error of a failed write, once a lookup has not found that it arrived. If the lookup
// met an outage too, it has used up the retries, and the write gets none.
func afterLookup(writeErr, lookupErr error) error {
	if errors.Is(writeErr, payload.ErrUnreachable) && errors.Is(lookupErr, payload.ErrUnreachable) {
		return wire.Final(lookupErr)
	}
	return writeErr
}

// mayHaveArrived reports whether a failed request may have got to the registry.
func mayHaveArrived(err error) bool {
	network, ok := errors.AsType[*wire.NetError](err)
	return !ok || network.Connected
}

func lacksContent(err error) bool {
	return statusOf(err).Has(transport.ManifestBlobUnknownErrorCode, transport.BlobUnknownErrorCode)
}

func checkStored(repo payload.Repo, d ocispec.Descriptor, got reply) error {
	if stored := digest.Digest(got.Header.Get(digestHeader)); contradicts(stored, d.Digest) {
		return &failure{
			kind: payload.ErrCorrupt, message: fmt.Sprintf("%s stored manifest %s as %s", repo.Host, d.Digest, stored),
			hint: "this registry rewrites manifests, so references by digest cannot work: turn that off, or use another registry",
		}
	}
	return nil
}

func explainRefusedManifest(ref payload.Ref, d ocispec.Descriptor, present digest.Digest, err error) error {
	switch {
	case !unexplained(err):
	case lacksContent(err):
		return &failure{cause: err, message: fmt.Sprintf("%s lacks part of manifest %s", ref.Repo, d.Digest),
			hint: "run the command again with --repair, at a time when the registry is not running garbage collection"}
	case statusOf(err).Has(transport.DigestInvalidErrorCode) && isFallbackTag(ref.Tag):
		return tagReadAsDigest(ref, err)
	case answered(err, http.StatusUnsupportedMediaType) && strings.HasPrefix(d.MediaType, "application/vnd.docker."):
		return &failure{cause: err, message: ref.Repo.Host + " refuses Docker media types",
			hint: `converting would change the digest, so allow them in the registry: for zot, add "compat": ["docker2s2"] under "http"`}
	case answered(err, http.StatusUnsupportedMediaType):
		return &failure{cause: err, message: ref.Repo.Host + " refuses the media type " + d.MediaType, hint: "allow it in the registry, or upgrade the registry"}
	case present != "" && answered(err, http.StatusBadRequest, http.StatusForbidden, http.StatusConflict, http.StatusPreconditionFailed):
		return &failure{kind: payload.ErrDenied, cause: err, message: fmt.Sprintf("the tag %s already points to %s, and the registry refuses to move it", ref, present),
			hint: "the tag seems to be immutable: exempt it from the registry's rule or delete it, or name the image by digest"}
	case statusOf(err).Has(transport.ManifestInvalidErrorCode):
		return &failure{cause: err, message: fmt.Sprintf("%s refuses manifest %s", ref.Repo.Host, d.Digest),
			hint: "manifests are copied unchanged, so the registry must allow this one: see its rules for media types, artifacts and foreign layers"}
	}
	return err
}

// Delete removes ref's tag alone if it has one; otherwise the manifest, which on most registries removes its tags too.
// It wraps [errors.ErrUnsupported] where the registry does not allow that.
func (c *Client) Delete(ctx context.Context, ref payload.Ref) error {
	del := request{
		method: http.MethodDelete, repo: ref.Repo, path: "manifests/" + cmp.Or(ref.Tag, ref.Digest.String()),
		want: []int{http.StatusAccepted, http.StatusOK, http.StatusNoContent},
	}
	repeated := false
	err := c.wire.Retry(ctx, func(ctx context.Context) error {
		_, err := c.sendForHeaders(ctx, del)
		if repeated && answered(err, http.StatusNotFound) {
			return nil // It was the reply to the earlier attempt that failed.
		}
		repeated = true
		return err
	})
	switch {
	case !unexplained(err):
		return err
	case errors.Is(err, storeerr.ErrStillTagged):
		return &failure{cause: err, message: ref.Repo.Host + " deletes only manifests without tags", hint: "delete its tags first"}
	case statusOf(err).Has("GOOGLE_MANIFEST_DANGLING_PARENT_IMAGE"):
		return &failure{cause: err, message: "an index in " + ref.Repo.String() + " still lists it",
			hint: "delete that index with the registry's own tools, then run the command again"}
	case answered(err, http.StatusBadRequest, http.StatusMethodNotAllowed, http.StatusNotImplemented):
		what := "manifests"
		if ref.Tag != "" {
			what = "single tags"
		}
		return &failure{kind: errors.ErrUnsupported, cause: err, message: ref.Repo.Host + " does not delete " + what,
			hint: "turn deletion on in the registry (for distribution, storage.delete.enabled), or delete with its own tools"}
	case wire.HasStatus(err, http.StatusUnauthorized, http.StatusForbidden, http.StatusPreconditionFailed):
		return &failure{kind: payload.ErrDenied, cause: err, message: "deletion denied",
			hint: c.credentialHint(ctx, ref.Repo, "delete from") + "; an immutable tag cannot be deleted"}
	}
	return c.explainRead(ctx, ref.Repo, err)
}
