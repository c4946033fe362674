package mirror

import (
	"context"
	"errors"
	"fmt"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/internal/lists"
	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/payload"
)

// A dryRun is a destination that writes nothing. It reads the real one, and remembers the blobs and manifests
// that it was given, so that a copy takes the same course as it would for real.
type dryRun struct {
	Destination
	blobs     work.Table[payload.Ref, bool]
	manifests work.Table[payload.Ref, Referrer] // any manifest, with its descriptor
}

// Prepare asks only for the right to pull, because Quay creates a repository when it is asked for the right to push.
func (d *dryRun) Prepare(ctx context.Context, repos []payload.Repo, _ bool) {
	if p, ok := d.Destination.(Preparer); ok {
		p.Prepare(ctx, repos, false)
	}
}

func (d *dryRun) UncachedTags(ctx context.Context, repo payload.Repo, prefix string) ([]string, error) {
	return uncachedTags(ctx, d.Destination, repo, prefix)
}

func (d *dryRun) HasBlob(ctx context.Context, repo payload.Repo, blob ocispec.Descriptor) (bool, error) {
	key := payload.Ref{Repo: repo, Digest: blob.Digest}
	if has, known := d.blobs.Get(key); known {
		return has, nil
	}
	has, err := d.Destination.HasBlob(ctx, repo, blob)
	if err == nil {
		d.blobs.Set(key, has)
	}
	return has, err
}

// PutBlob opens the blob at its end, so that it counts as fetched and no byte is read.
func (d *dryRun) PutBlob(ctx context.Context, repo payload.Repo, blob ocispec.Descriptor, open Opener) error {
	body, err := open(ctx, blob.Size)
	if err != nil {
		return err
	}
	d.blobs.Set(payload.Ref{Repo: repo, Digest: blob.Digest}, true)
	return body.Close()
}

func (d *dryRun) MountBlob(ctx context.Context, repo, from payload.Repo, blob ocispec.Descriptor, open Opener) (bool, error) {
	has, err := d.HasBlob(ctx, from, blob)
	switch {
	case has:
		d.blobs.Set(payload.Ref{Repo: repo, Digest: blob.Digest}, true)
		return true, nil
	case from == repo && err != nil && !errors.Is(err, payload.ErrDenied) && !errors.Is(err, payload.ErrNotFound):
		return false, err
	}
	return false, d.PutBlob(ctx, repo, blob, open)
}

func (d *dryRun) Manifest(ctx context.Context, ref payload.Ref) (ocispec.Descriptor, []byte, error) {
	if m, ok := d.manifests.Get(ref); ok {
		return m.Descriptor, m.Body, nil
	}
	return d.Destination.Manifest(ctx, ref)
}

func (d *dryRun) PutManifest(_ context.Context, ref payload.Ref, m ocispec.Descriptor, body []byte) error {
	d.manifests.Set(payload.Ref{Repo: ref.Repo, Digest: m.Digest}, Referrer{m, body})
	return nil
}

func (d *dryRun) PutReferrers(context.Context, payload.Repo, digest.Digest, []Referrer) error {
	return nil
}

// warnOfDenied says that a dry run took the repositories that it may not read for empty ones. A real run would find out.
func warnOfDenied(dst *destination, jobs []*job) payload.Problems {
	denied := lists.Filter(jobs, func(j *job) bool { return j.resolved && errors.Is(dst.list(j.repo).err, payload.ErrDenied) })
	if len(denied) == 0 {
		return nil
	}
	host := denied[0].repo.Host
	return payload.Problems{denied[0].image.Problem(payload.Warning, payload.CodeDenied,
		fmt.Sprintf("%s denies access to this image's repository, so the dry run assumes that the repository is empty (images affected: %d)", host, len(denied)),
		"some registries deny access to a repository that does not exist yet; otherwise check the credentials for "+host)}
}
