package mirror

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/internal/storeerr"
	"github.com/relmirror/relmirror/payload"
)

// maxReadings bounds the readings of a blob that gives other wrong bytes each time.
const maxReadings = 4

// rehash reads and hashes all of a blob, and copies its first reading to seen. The network can flip a bit too, so it reports
// damage only if it gets the same wrong bytes twice, or wrong bytes every time.
func rehash(ctx context.Context, store Source, repo payload.Repo, d ocispec.Descriptor, seen io.Writer) error {
	if err := d.Digest.Validate(); err != nil {
		return fmt.Errorf("blob %q: %w", d.Digest, err)
	}
	var last digest.Digest
	for range maxReadings {
		body, err := store.BlobFrom(ctx, repo, d, 0)
		if err != nil {
			return err
		}
		got, err := d.Digest.Algorithm().FromReader(io.TeeReader(body, seen))
		body.Close()
		if err != nil || got == d.Digest {
			return err
		}
		if got == last {
			break
		}
		last, seen = got, io.Discard
	}
	return fmt.Errorf("blob %s: %w", d.Digest, payload.ErrCorrupt)
}

// keptDamaged is the error for a registry that accepts an upload and keeps its damaged file, as distribution does.
func keptDamaged(repo payload.Repo, what string, d digest.Digest) error {
	return refusal(payload.CodeDamaged, fmt.Sprintf("%s keeps its damaged copy of %s %s, although a good one was uploaded", repo.Host, what, d), storeerr.RemovalHint(d))
}

// hintAtDamage adds a hint to an outage that damage may have caused: distribution answers 500 for a manifest
// that it cannot parse, and breaks off a blob whose file is shorter than its cache says.
func hintAtDamage(err error, m digest.Digest) error {
	if !blames(err, destinationSide) || !errors.Is(err, payload.ErrUnreachable) {
		return err
	}
	return hinted{err, fmt.Sprintf("run the command again; if it fails again while the registry serves other images, %s is damaged: %s", m, storeerr.RemovalHint(m))}
}

// checkBlobs checks that the mirror has every blob of an image that it alone holds, and so cannot get again.
func checkBlobs(ctx context.Context, dst *destination, j *job, readBack bool) error {
	for m := range j.image.AllManifests() {
		for _, blob := range m.Blobs {
			has, err := dst.hasBlob(ctx, j.repo, blob)
			if err == nil && !has {
				return incomplete("blob", blob.Digest)
			}
			if err == nil && readBack {
				err = dst.blame(j.repo, rehash(ctx, dst.store, j.repo, blob, io.Discard))
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}
