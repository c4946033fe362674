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

	"github.com/relmirror/relmirror/mirror/internal/cosign"
	"github.com/relmirror/relmirror/payload"
)

// ParseKey reads a public key in PEM form, such as the cosign.pub that "cosign generate-key-pair" writes.
func ParseKey(data []byte) (crypto.PublicKey, error) {
	text, err := payload.CheckedText(data)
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

// A signatureCheck looks for a signature of one resolved image by one of the resolver's keys.
type signatureCheck struct {
	resolver *resolver
	item     *item
}

// run returns nil if there are no keys, or if one of them signed the image as upstream has it, or each child that is
// kept of its index.
func (c signatureCheck) run(ctx context.Context) error {
	if len(c.resolver.keys) == 0 {
		return nil
	}
	img := c.item.image
	if cmp.Or(img.From, img.Source).Repo.Host == payload.LocalHost || (c.item.artifact != nil && c.item.artifact.UpstreamDigest == "") {
		return nil // It was made here, from the user's own files.
	}
	signed, err := c.signed(ctx)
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

func (c signatureCheck) signed(ctx context.Context) (bool, error) {
	upstream := cmp.Or(c.item.image.UpstreamDigest, c.item.image.Digest)
	if c.item.artifact != nil {
		return c.treeSigned(ctx, upstream)
	}
	// A signature of upstream's index covers a trimmed one only if that really is a part of it, whatever a lock says.
	if _, isPart := c.resolver.content.rebuildTrimmed(ctx, c.item, c.item.image.Digest); isPart {
		if ok, err := c.manifestSigned(ctx, upstream); ok || err != nil {
			return ok, err
		}
	}
	return c.treeSigned(ctx, c.item.image.Digest)
}

// treeSigned reports whether subject is signed, or is an index whose children all are, as Red Hat's are.
func (c signatureCheck) treeSigned(ctx context.Context, subject digest.Digest) (bool, error) {
	if ok, err := c.manifestSigned(ctx, subject); ok || err != nil {
		return ok, err
	}
	// The children are read from the index itself, since a lock could list others.
	doc, err := c.resolver.content.document(ctx, c.item, subject)
	if err != nil {
		return false, err
	}
	for _, child := range doc.Manifests {
		if ok, err := c.manifestSigned(ctx, child.Digest); !ok {
			return false, err
		}
	}
	return doc.IsIndex() && len(doc.Manifests) > 0, nil
}

func (c signatureCheck) manifestSigned(ctx context.Context, subject digest.Digest) (bool, error) {
	if ok, err := c.anySigns(ctx, subject, c.item.image.Attachments); ok || err != nil {
		return ok, err
	}
	found, err := c.resolver.attachmentsOf(ctx, c.item, subject)
	if err != nil {
		return false, err
	}
	return c.anySigns(ctx, subject, found)
}

func (c signatureCheck) anySigns(ctx context.Context, subject digest.Digest, attachments []payload.Attachment) (bool, error) {
	for _, a := range attachments {
		if a.Subject != subject || !slices.ContainsFunc(a.Manifests[0].Blobs, cosign.IsSignature) {
			continue
		}
		doc, err := c.resolver.content.document(ctx, c.item, a.Manifests[0].Digest)
		if err != nil {
			return false, err
		}
		for _, layer := range doc.Layers {
			if !cosign.IsSignature(layer) || layer.Size > c.resolver.content.limit {
				continue
			}
			data, err := c.resolver.content.smallBlob(ctx, c.item, layer)
			if err != nil {
				return false, err
			}
			if cosign.Signs(c.resolver.keys, subject, layer, data) {
				return true, nil
			}
		}
	}
	return false, nil
}
