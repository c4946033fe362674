package openshift

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/internal/charset"
	"github.com/relmirror/relmirror/payload/internal/layers"
	"github.com/relmirror/relmirror/payload/internal/weburl"
)

// Codes of the problems that this package reports, besides [payload.CodeForeign].
const (
	CodeUnsigned     payload.Code = "unsigned-release"
	CodeBadSignature payload.Code = "bad-signature"
	CodeUnpinned     payload.Code = "unpinned-component"
	CodeSelection    payload.Code = "release-selection"
	CodeSubstitution payload.Code = "substitution"
)

const (
	verificationAnnotation = "release.openshift.io/verification-config-map"
	maxSignatures          = 9 // in one store; the cluster-version operator looks no further
	maxSignatureSize       = 1 << 20
	armorHeader            = "-----BEGIN PGP"
)

// trust is where a release's signatures are, and who may have made them.
type trust struct {
	keys   [][]byte
	stores []string
}

func payloadTrust(files []payload.Document) (t trust, err error) {
	err = eachObject(files, "ConfigMap", verificationAnnotation, func(cm object) error {
		if _, marked := cm.Metadata.Annotations[verificationAnnotation]; marked {
			t.add(cm.Data)
		}
		return nil
	})
	return t, err
}

func (t *trust) add(data map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(data)) {
		switch {
		case strings.HasPrefix(key, "verifier-public-key-"):
			t.keys = append(t.keys, []byte(data[key]))
		case strings.HasPrefix(key, "store-"):
			t.stores = append(t.stores, strings.TrimSpace(data[key]))
		}
	}
}

func (t trust) keyring() (openpgp.EntityList, error) {
	var ring openpgp.EntityList
	for _, key := range t.keys {
		entities, err := readKeys(key)
		if err != nil {
			return nil, layers.Malformed(fmt.Errorf("a release key is not an OpenPGP public key: %w", err))
		}
		ring = append(ring, entities...)
	}
	return ring, nil
}

// readKeys reads binary keys, or any number of armored blocks: Red Hat's come several to a file.
func readKeys(data []byte) (openpgp.EntityList, error) {
	text := string(payload.Text(data))
	blocks := strings.Split(text, armorHeader)[1:]
	if len(blocks) == 0 {
		ring, err := openpgp.ReadKeyRing(bytes.NewReader(data))
		if err == nil && len(ring) == 0 {
			err = errors.New("it is empty")
		}
		if err != nil {
			return nil, cmp.Or(charset.Check(text), err)
		}
		return ring, nil
	}
	var ring openpgp.EntityList
	for _, block := range blocks {
		entities, err := openpgp.ReadArmoredKeyRing(strings.NewReader(armorHeader + block))
		if err != nil {
			return nil, err
		}
		ring = append(ring, entities...)
	}
	return ring, nil
}

// addSignatures keeps the valid signatures of the first store that has one.
func (rel *release) addSignatures(ctx context.Context, files []payload.Document) error {
	t, err := payloadTrust(files)
	if err != nil {
		return err
	}
	if len(rel.opts.Keys) > 0 {
		t.keys = rel.opts.Keys
	}
	if len(rel.opts.Stores) > 0 {
		t.stores = rel.opts.Stores
	}
	ring, err := t.keyring()
	if err != nil {
		return err
	}
	if len(ring) == 0 || len(t.stores) == 0 {
		rel.reportUnsigned("its payload does not say where its signatures are, or which keys sign it")
		return nil
	}
	var unread, invalid error
	for _, store := range t.stores {
		signatures, err := rel.fetchSignatures(ctx, store)
		if err != nil {
			unread = err
		}
		for _, signature := range signatures {
			key, err := verify(signature, ring, rel.Release.Digest)
			if err != nil {
				invalid = err
				continue
			}
			rel.Release.Signatures = append(rel.Release.Signatures, signature)
			if !slices.Contains(rel.Release.SigningKeys, key) {
				rel.Release.SigningKeys = append(rel.Release.SigningKeys, key)
			}
		}
		if len(rel.Release.Signatures) > 0 {
			return nil
		}
	}
	rel.reportUnverified(unread, invalid)
	return ctx.Err()
}

func (rel *release) reportUnverified(unread, invalid error) {
	switch {
	case invalid != nil:
		rel.Problems = append(rel.Problems, rel.image.Problem(payload.Finding, CodeBadSignature,
			"none of its signatures is valid: "+invalid.Error(), "check the name of the OpenShift release image, or give its signer's key with --release-key"))
	case unread != nil:
		rel.Problems = append(rel.Problems, rel.image.Problem(rel.unsignedSeverity(payload.Finding), CodeUnsigned,
			"its signature could not be fetched: "+unread.Error(),
			"run again, name another store with --signature-store, or waive "+string(CodeUnsigned)+" in relmirror.yaml"))
	default:
		rel.reportUnsigned("no signature store has a signature of it")
	}
}

func (rel *release) reportUnsigned(why string) {
	rel.Problems = append(rel.Problems, rel.image.Problem(rel.unsignedSeverity(payload.Warning), CodeUnsigned,
		"the OpenShift release is not verified: "+why, "it can be installed, but an update to it needs oc adm upgrade --force"))
}

// unsignedSeverity is a finding if the user asked for a signer, and a warning for a build that nobody signs.
func (rel *release) unsignedSeverity(otherwise payload.Severity) payload.Severity {
	switch {
	case len(rel.opts.Keys) > 0:
		return payload.Finding
	case isNightly(rel.Release.Version):
		return payload.Warning
	}
	return otherwise
}

func (rel *release) fetchSignatures(ctx context.Context, store string) ([][]byte, error) {
	base, err := weburl.Parse(store)
	if err != nil {
		return nil, err
	}
	var signatures [][]byte
	for n := 1; n <= maxSignatures; n++ {
		signature, err := payload.Download(ctx, rel.opts.Client, signatureURL(base, rel.Release.Digest, n).String(), "*/*", maxSignatureSize)
		if errors.Is(err, payload.ErrNotFound) {
			break
		}
		if err != nil {
			return signatures, err
		}
		signatures = append(signatures, signature)
	}
	return signatures, nil
}

func signatureURL(store *url.URL, d digest.Digest, n int) *url.URL {
	return store.JoinPath(d.Algorithm().String()+"="+d.Encoded(), fmt.Sprintf("signature-%d", n))
}

// verify checks a signed message as the cluster-version operator will, and returns the fingerprint of the signer's key.
func verify(signature []byte, ring openpgp.EntityList, want digest.Digest) (string, error) {
	message, err := readVersion3(signature, ring)
	if errors.Is(err, errNotVersion3) {
		message, err = readSigned(signature, ring)
	}
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%X", message.fingerprint), checkClaim(message.body, want)
}

// A signedMessage has the fingerprint of its signer's primary key, which is the one that vendors publish.
type signedMessage struct{ body, fingerprint []byte }

// readSigned reads a message that a key of the ring signed.
func readSigned(signature []byte, ring openpgp.EntityList) (*signedMessage, error) {
	message, err := openpgp.ReadMessage(bytes.NewReader(signature), ring, nil, nil)
	if err != nil {
		return nil, fmt.Errorf("it is not an OpenPGP message: %w", err)
	}
	// The library checks the signature when the body ends, and reports no error for an unknown signer.
	body, err := io.ReadAll(io.LimitReader(message.UnverifiedBody, maxSignatureSize))
	switch {
	case err != nil:
		return nil, err
	case !message.IsSigned:
		return nil, errors.New("the message is not signed")
	case message.SignedBy == nil:
		return nil, fmt.Errorf("it was made by the unknown key %016X", message.SignedByKeyId)
	case message.SignatureError != nil:
		return nil, message.SignatureError
	case message.Signature == nil:
		return nil, errors.New("the message is too long")
	}
	return &signedMessage{body, message.SignedBy.Entity.PrimaryKey.Fingerprint}, nil
}

func checkClaim(body []byte, want digest.Digest) error {
	var claim struct {
		Critical struct {
			Type  string `json:"type"`
			Image struct {
				Digest digest.Digest `json:"docker-manifest-digest"`
			} `json:"image"`
			Identity struct {
				Reference string `json:"docker-reference"`
			} `json:"identity"`
		} `json:"critical"`
		Optional json.RawMessage `json:"optional"`
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&claim); err != nil {
		return fmt.Errorf("what it signs is not an image signature: %w", err)
	}
	switch critical := claim.Critical; {
	case critical.Type != "atomic container signature" || critical.Identity.Reference == "":
		return errors.New("what it signs is not an image signature")
	case critical.Image.Digest != want:
		return fmt.Errorf("it signs another image, %q", critical.Image.Digest)
	}
	return nil
}
