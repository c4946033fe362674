package e2e

import (
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/testing/ca"
	"github.com/sigstore/sigstore-go/pkg/tlog"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

const (
	testIssuer   = "https://issuer.example"
	testIdentity = "release@shop.example"
)

// A sigstore is a certificate authority and a transparency log of the test's own.
type sigstore struct {
	t *testing.T
	*ca.VirtualSigstore
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newSigstore(t *testing.T) sigstore { return sigstore{t, must(ca.NewVirtualSigstore())} }

func (s sigstore) trustedRoot() string {
	logs := s.RekorLogs()
	for id, log := range logs {
		log.ID = must(hex.DecodeString(id))
	}
	return string(must(must(root.NewTrustedRoot(root.TrustedRootMediaType01, s.FulcioCertificateAuthorities(), nil, nil, logs)).MarshalJSON()))
}

// A keylessSignature is a signature of some text, with what goes into the log.
type keylessSignature struct {
	certificate     *x509.Certificate
	pem, sum, value []byte
}

func (s sigstore) sign(identity string, text []byte) keylessSignature {
	certificate, key, err := s.GenerateLeafCert(identity, testIssuer)
	if err != nil {
		s.t.Fatal(err)
	}
	sum := sha256.Sum256(text)
	return keylessSignature{
		certificate, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw}),
		sum[:], must(key.(crypto.Signer).Sign(rand.Reader, sum[:], crypto.SHA256)),
	}
}

// log returns an entry and the log's signed promise to keep it.
func (s sigstore) log(body string) (tlog.RekorPayload, string) {
	entry := tlog.RekorPayload{Body: b64([]byte(body)), IntegratedTime: time.Now().Unix() + 1, LogID: must(s.RekorLogID())}
	return entry, b64(must(s.RekorSignPayload(entry)))
}

func b64(data []byte) string { return base64.StdEncoding.EncodeToString(data) }

// A signing says how a test's signature departs from a good one.
type signing struct {
	identity                 string
	unlogged, changedPayload bool
}

// signWithTag signs as cosign 2 does.
func (s sigstore) signWithTag(l *lab.Lab, repo string, image lab.Manifest, how signing) {
	text := fmt.Appendf(nil, `{"critical":{"identity":{"docker-reference":%q},"image":{"docker-manifest-digest":%q},"type":"cosign container image signature"},"optional":null}`, repo, image.Digest)
	signed := s.sign(how.identity, text)
	if how.changedPayload {
		text = append(text, ' ')
	}
	layer := lab.NewBlob("application/vnd.dev.cosign.simplesigning.v1+json", text)
	layer.Annotations = map[string]string{"dev.cosignproject.cosign/signature": b64(signed.value), "dev.sigstore.cosign/certificate": string(signed.pem)}
	if !how.unlogged {
		entry, promise := s.log(fmt.Sprintf(`{"apiVersion":"0.0.1","kind":"hashedrekord","spec":{"data":{"hash":{"algorithm":"sha256","value":"%x"}},"signature":{"content":%q,"publicKey":{"content":%q}}}}`,
			signed.sum, b64(signed.value), b64(signed.pem)))
		layer.Annotations["dev.sigstore.cosign/bundle"] = fmt.Sprintf(`{"SignedEntryTimestamp":%q,"Payload":%s}`, promise, must(json.Marshal(entry)))
	}
	l.Upstream.Put(repo+":sha256-"+image.Digest.Encoded()+".sig", lab.NewImage(lab.Image{Layers: []lab.Blob{layer}}))
}

// signWithBundle signs as cosign 3 does.
func (s sigstore) signWithBundle(l *lab.Lab, repo string, image lab.Manifest, how signing) {
	const bundleType, statementType = "application/vnd.dev.sigstore.bundle.v0.3+json", "application/vnd.in-toto+json"
	statement := fmt.Appendf(nil, `{"_type":"https://in-toto.io/Statement/v1","subject":[{"digest":{"sha256":%q}}],"predicateType":"https://sigstore.dev/cosign/sign/v1","predicate":{}}`, image.Digest.Encoded())
	signed := s.sign(how.identity, fmt.Appendf(nil, "DSSEv1 %d %s %d %s", len(statementType), statementType, len(statement), statement))
	statementSum := sha256.Sum256(statement)
	if how.changedPayload {
		statement = append(statement, ' ')
	}
	envelope := fmt.Sprintf(`{"payload":%q,"payloadType":%q,"signatures":[{"sig":%q}]}`, b64(statement), statementType, b64(signed.value))
	entries := ""
	if !how.unlogged {
		body := fmt.Sprintf(`{"apiVersion":"0.0.1","kind":"dsse","spec":{"envelopeHash":{"algorithm":"sha256","value":"%x"},"payloadHash":{"algorithm":"sha256","value":"%x"},"signatures":[{"signature":%q,"verifier":%q}]}}`,
			sha256.Sum256([]byte(envelope)), statementSum, b64(signed.value), b64(signed.pem))
		entry, promise := s.log(body)
		proof := must(s.GetInclusionProof([]byte(body)))
		entries = fmt.Sprintf(`{"logIndex":"0","logId":{"keyId":%q},"kindVersion":{"kind":"dsse","version":"0.0.1"},"integratedTime":"%d","canonicalizedBody":%q,
			"inclusionPromise":{"signedEntryTimestamp":%q},"inclusionProof":{"logIndex":"0","treeSize":"1","rootHash":%q,"checkpoint":{"envelope":%s}}}`,
			b64(must(hex.DecodeString(entry.LogID))), entry.IntegratedTime, entry.Body, promise, b64(must(hex.DecodeString(*proof.RootHash))), must(json.Marshal(proof.Checkpoint)))
	}
	bundle := fmt.Appendf(nil, `{"mediaType":%q,"verificationMaterial":{"certificate":{"rawBytes":%q},"tlogEntries":[%s]},"dsseEnvelope":%s}`,
		bundleType, b64(signed.certificate.Raw), entries, envelope)
	l.Upstream.PutUntagged(repo, lab.NewArtifact(bundleType, &image, lab.NewBlob(bundleType, bundle)))
}

var keylessForms = map[string]func(sigstore, *lab.Lab, string, lab.Manifest, signing){"tag": sigstore.signWithTag, "bundle": sigstore.signWithBundle}

func TestKeylessSignatures(t *testing.T) {
	t.Parallel()
	for form, sign := range keylessForms {
		t.Run(form, func(t *testing.T) {
			t.Parallel()
			l, authority := lab.New(t), newSigstore(t)
			user := cli.New(t, l)
			user.Write("root.json", authority.trustedRoot())
			for name, tc := range map[string]struct {
				by     sigstore
				how    signing
				issuer string
				exit   int
				says   string
			}{
				"good":       {authority, signing{identity: testIdentity}, testIssuer, 0, `"identity": "release@shop.example"`},
				"identity":   {authority, signing{identity: "other@shop.example"}, testIssuer, 1, "but it is signed by other@shop.example"},
				"issuer":     {authority, signing{identity: testIdentity}, "https://other.example", 1, "but it is signed by release@shop.example (https://issuer.example)"},
				"changed":    {authority, signing{identity: testIdentity, changedPayload: true}, testIssuer, 1, "is not valid"},
				"unlogged":   {authority, signing{identity: testIdentity, unlogged: true}, testIssuer, 1, "no transparency log entry"},
				"other-root": {newSigstore(t), signing{identity: testIdentity}, testIssuer, 1, "is not valid"},
			} {
				repo := "quay.io/shop/" + name
				sign(tc.by, l, repo, l.Upstream.Seed(repo+":1"), tc.how)
				got := user.Want(tc.exit, "lock", "--image", repo+":1", "--trusted-root", "root.json", "--certificate-identity", testIdentity, "--certificate-oidc-issuer", tc.issuer)
				if !strings.Contains(got.Stdout+got.Stderr, tc.says) {
					t.Errorf("%s: want %q in:\n%s", name, tc.says, got)
				}
			}
		})
	}
}

func TestSignaturePolicyAcrossTheGap(t *testing.T) {
	t.Parallel()
	l, authority := lab.New(t), newSigstore(t)
	l.Mirror(t, lab.MirrorOptions{})
	user := cli.New(t, l)
	authority.signWithTag(l, "quay.io/shop/web", l.Upstream.Seed("quay.io/shop/web:1"), signing{identity: testIdentity})
	authority.signWithBundle(l, "quay.io/shop/db", l.Upstream.Seed("quay.io/shop/db:1"), signing{identity: testIdentity})
	l.Upstream.Seed("docker.io/library/busybox:1")
	user.Write("root.json", authority.trustedRoot())
	user.Write("other-root.json", newSigstore(t).trustedRoot())
	user.Write("images.txt", "quay.io/shop/web:1\nquay.io/shop/db:1\nbusybox:1\n")
	policy := "signatures:\n- images: [quay.io/shop]\n  identities: [{subjectRegexp: '@shop\\.example$', issuer: " + testIssuer + "}]\n"
	says := func(got cli.Result, texts ...string) {
		t.Helper()
		for _, text := range texts {
			if !strings.Contains(got.Stdout+got.Stderr, text) {
				t.Errorf("want %q in:\n%s", text, got)
			}
		}
	}
	const verified = "verified: 2 images signed by release@shop.example (https://issuer.example)"

	user.Write("policy.yaml", policy)
	_, key, _ := ed25519.GenerateKey(nil)
	user.Write("media.key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})))
	pack := []string{"pack", "images.txt", "-c", "policy.yaml", "--media", "usb", "--media-key", "media.key"}
	says(user.Want(1, pack...), "could not fetch Sigstore's trusted root")
	pack = append(pack, "--trusted-root", "root.json")
	says(user.Want(1, pack...), "{images: [docker.io/library/busybox], none: true}")
	user.Write("policy.yaml", policy+"- {images: [docker.io/library/busybox], none: true}\n")
	says(user.Want(0, pack...), verified, "not verified: 1 image")

	l.Upstream.Stop()
	says(user.Want(0, "report", "usb"), "release@shop.example (https://issuer.example)", "2 with a verified signer")
	sync := []string{"sync", "--media", "usb", "--to", "mirror.test"}
	says(user.Want(2, append(sync, "-c", "policy.yaml")...), "the copy on the media is not trusted by default")
	user.Want(1, append(sync, "-c", "policy.yaml", "--trusted-root", "other-root.json")...)
	says(user.Want(0, append(sync, "-c", "policy.yaml", "--trusted-root", "root.json")...), verified)
	says(user.Want(0, append(sync, "-c", "policy.yaml", "--trust-stored-root")...), verified)
	if unchecked := user.Want(0, sync...); strings.Contains(unchecked.Stderr, "verified") {
		t.Errorf("a run that checked nothing repeats the media's claim:\n%s", unchecked)
	}
	says(user.Want(0, "report", "relmirror-out"), "0 with a verified signer")
	user.Want(0, append(sync, "--media-key", "media.key", "--name", "shop", "--publish", "1")...)
	user.Want(0, "sync", "--from", "mirror.test/relmirror-releases:shop_1", "--to", "mirror.test/prod", "--out", "promoted")
	says(user.Want(0, "report", "promoted"), "2 with a verified signer")

	user.Write("policy.yaml", "signatures:\n- images: [quay.io]\n")
	says(user.Want(2, append(sync, "-c", "policy.yaml")...), "policy.yaml:2", `"none: true"`)
	says(user.Want(2, append(sync, "--certificate-identity", testIdentity)...), "--certificate-oidc-issuer")
}
