package mirror

import (
	"cmp"
	"context"
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/internal/charset"
	"github.com/relmirror/relmirror/mirror/internal/cosign"
	"github.com/relmirror/relmirror/payload"
)

// ParseKey reads a public key in PEM form, such as the cosign.pub that "cosign generate-key-pair" writes.
func ParseKey(data []byte) (crypto.PublicKey, error) {
	text, err := charset.Decode(data)
	if err != nil {
		return nil, err
	}
	block, _ := pem.Decode(text)
	if block == nil {
		return nil, errors.New(`not a PEM file: a public key starts with "-----BEGIN PUBLIC KEY-----"`)
	}
	if block.Type != "PUBLIC KEY" {
		return nil, fmt.Errorf("it holds %q and not a public key: give cosign.pub", block.Type)
	}
	key, err := x509.ParsePKIXPublicKey(block.Bytes)
	if err != nil {
		return nil, fmt.Errorf("not a public key: %w", err)
	}
	if !cosign.Supports(key) {
		return nil, fmt.Errorf("cosign does not sign with a key of type %T", key)
	}
	return key, nil
}

// errUnverified marks every way for a signature check to fail, since each of them stops the whole run.
var errUnverified = errors.New("its signature could not be checked")

// checkSignature returns nil if one of the keys signed j's image as upstream has it, or each child that is kept of its index.
func (r *run) checkSignature(ctx context.Context, j *job) error {
	img := j.image
	if img.Source.Repo.Host == payload.LocalHost || (j.artifact != nil && img.UpstreamDigest == "") {
		return nil // It was made here, from the user's own files.
	}
	signed, err := r.signed(ctx, j)
	switch {
	case err != nil:
		return fmt.Errorf("%w: %w", errUnverified, err)
	case signed:
		return nil
	}
	return payload.Problem{
		Severity: payload.Failure, Code: codeUnsigned, Err: errUnverified,
		Message: fmt.Sprintf("no key given to --verify-key signed %s, so no manifest is written", cmp.Or(img.UpstreamDigest, img.Digest)),
		Hint:    "add the key of its publisher with --verify-key, or leave the image out with --exclude",
	}
}

func (r *run) signed(ctx context.Context, j *job) (bool, error) {
	upstream := cmp.Or(j.image.UpstreamDigest, j.image.Digest)
	if j.artifact != nil {
		return r.treeSigned(ctx, j, upstream)
	}
	if upstream != j.image.Digest && r.madeFromUpstream(ctx, j) {
		if ok, err := r.manifestSigned(ctx, j, upstream); ok || err != nil {
			return ok, err
		}
	}
	return r.treeSigned(ctx, j, j.image.Digest)
}

// madeFromUpstream reports whether j's trimmed index is a part of upstream's. A lock's word for that is not enough.
func (r *run) madeFromUpstream(ctx context.Context, j *job) bool {
	if j.upstream == j.image.UpstreamDigest {
		return true
	}
	_, derived := r.rebuildTrimmed(ctx, j, j.image.Digest)
	return derived
}

// treeSigned reports whether subject is signed, or is an index whose children all are, as Red Hat's are.
func (r *run) treeSigned(ctx context.Context, j *job, subject digest.Digest) (bool, error) {
	if ok, err := r.manifestSigned(ctx, j, subject); ok || err != nil {
		return ok, err
	}
	// The children are read from the index itself, since a lock could list others.
	doc, err := r.document(ctx, j, subject)
	if err != nil {
		return false, err
	}
	for _, child := range doc.Manifests {
		if ok, err := r.manifestSigned(ctx, j, child.Digest); !ok {
			return false, err
		}
	}
	return doc.IsIndex() && len(doc.Manifests) > 0, nil
}

func (r *run) manifestSigned(ctx context.Context, j *job, subject digest.Digest) (bool, error) {
	if ok, err := r.anySigns(ctx, j, subject, j.image.Attachments); ok || err != nil {
		return ok, err
	}
	found, err := r.attachmentsOf(ctx, j, subject)
	if err != nil {
		return false, err
	}
	return r.anySigns(ctx, j, subject, found)
}

func (r *run) anySigns(ctx context.Context, j *job, subject digest.Digest, attachments []payload.Attachment) (bool, error) {
	for _, a := range attachments {
		if a.Subject != subject || !slices.ContainsFunc(a.Manifests[0].Blobs, cosign.IsSignature) {
			continue
		}
		doc, err := r.document(ctx, j, a.Manifests[0].Digest)
		if err != nil {
			return false, err
		}
		for _, layer := range doc.Layers {
			if !cosign.IsSignature(layer) || layer.Size > r.opts.Limits.ManifestSize {
				continue
			}
			data, err := r.smallBlob(ctx, j, layer)
			if err != nil {
				return false, err
			}
			if cosign.Signs(r.opts.Keys, subject, layer, data) {
				return true, nil
			}
		}
	}
	return false, nil
}
