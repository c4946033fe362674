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
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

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

// CodeUnsigned marks an image that lacks the signature that it must have.
const CodeUnsigned payload.Code = "unsigned"

const chartConfigType = "application/vnd.cncf.helm.config.v1+json"

// Signers are those who may have signed an image.
type Signers struct {
	// Names names them for a message.
	Names string
	// Verify returns which of them signed subject, or why none did. layer is a layer under cosign's .sig tag, or a
	// Sigstore bundle, and data its bytes. It is called concurrently.
	Verify func(subject digest.Digest, layer ocispec.Descriptor, data []byte) (payload.Signer, error)
}

func (o Options) policy() func(payload.Image) (*Signers, error) {
	if o.Policy != nil || len(o.Keys) == 0 {
		return o.Policy
	}
	holders := &Signers{Names: "one of the given keys", Verify: func(subject digest.Digest, layer ocispec.Descriptor, data []byte) (payload.Signer, error) {
		return cosign.SignerOf(o.Keys, subject, layer, data)
	}}
	return func(payload.Image) (*Signers, error) { return holders, nil }
}

// A signatureCheck looks for a signature of one resolved image.
type signatureCheck struct {
	resolver *resolver
	item     *item
	accepted *Signers
	// signers made the signatures that held, and refusals say why others did not.
	signers  []payload.Signer
	refusals []string
}

// checkSignature returns nil if the image needs no signature, or if an accepted signer signed it as upstream has it,
// or each child that is kept of its index.
func (r *resolver) checkSignature(ctx context.Context, it *item) error {
	if r.policy == nil {
		return nil
	}
	img, c := it.image, &signatureCheck{resolver: r, item: it}
	if c.isUsersOwn(ctx) {
		return nil
	}
	published := img
	if img.Source.Repo.Host == payload.LocalHost {
		published.Source = it.read // A catalog that was given another name still has its publisher.
	}
	var err error
	if c.accepted, err = r.policy(published); err != nil {
		refused := problemOf(img, err)
		refused.Err = errors.Join(errUnverified, refused.Err)
		return refused
	}
	if c.accepted == nil {
		return nil
	}
	switch signed, err := c.signed(ctx); {
	case err != nil:
		return fmt.Errorf("%w: %w", errUnverified, err)
	case signed:
		it.image.Signers, it.verified = distinct(c.signers, func(s payload.Signer) payload.Signer { return s }), true
		return nil
	}
	found := cmp.Or(strings.Join(distinct(c.refusals, strings.TrimSpace), "; "), "it has no signature")
	return payload.Problem{
		Severity: payload.Failure, Code: CodeUnsigned, Err: errUnverified,
		Message: fmt.Sprintf("%s must be signed by %s, but %s; so nothing is copied", cmp.Or(img.UpstreamDigest, img.Digest), c.accepted.Names, found),
		Hint:    "accept its publisher with --verify-key, or with a rule under signatures in relmirror.yaml; or leave the image out with --exclude",
	}
}

// isUsersOwn reports whether the image was made from the user's own files, so that no publisher can have signed it.
// The lock of an earlier copy can claim that of any image, so there it counts only for a chart, which no node can run.
func (c *signatureCheck) isUsersOwn(ctx context.Context) bool {
	it := c.item
	switch {
	case it.artifact != nil && it.artifact.UpstreamDigest == "":
		return true
	case it.image.Source.Repo.Host != payload.LocalHost || it.read.Repo.Host != payload.LocalHost:
		return false
	case !c.resolver.stored:
		return true
	}
	doc, err := c.resolver.content.document(ctx, it, it.image.Digest)
	return err == nil && !doc.IsIndex() && doc.Config != nil && doc.Config.MediaType == chartConfigType
}

func (c *signatureCheck) signed(ctx context.Context) (bool, error) {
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
func (c *signatureCheck) treeSigned(ctx context.Context, subject digest.Digest) (bool, error) {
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

func (c *signatureCheck) manifestSigned(ctx context.Context, subject digest.Digest) (bool, error) {
	if ok, err := c.anySigns(ctx, subject, c.item.image.Attachments); ok || err != nil {
		return ok, err
	}
	found, err := c.resolver.attachmentsOf(ctx, c.item, subject)
	if err != nil {
		return false, err
	}
	return c.anySigns(ctx, subject, found)
}

func (c *signatureCheck) anySigns(ctx context.Context, subject digest.Digest, attachments []payload.Attachment) (bool, error) {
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
			signer, refusal := c.accepted.Verify(subject, layer, data)
			if refusal == nil {
				c.signers = append(c.signers, signer)
				return true, nil
			}
			c.refusals = append(c.refusals, refusal.Error())
		}
	}
	return false, nil
}
