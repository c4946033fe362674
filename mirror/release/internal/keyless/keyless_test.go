package keyless

import (
	"crypto"
	"crypto/ed25519"
	"encoding/hex"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/sigstore/sigstore-go/pkg/testing/data"
	"github.com/sigstore/sigstore-go/pkg/tuf"
	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/theupdateframework/go-tuf/v2/metadata"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// The samples are those that sigstore-go publishes. Unlike the other tests' certificates, theirs are in a certificate transparency log.
func TestPublishedSamples(t *testing.T) {
	const provenance, plain = "sigstore.js@2.0.0-provenance.sigstore.json", "othername.sigstore.json"
	signed := digest.NewDigestFromBytes(digest.SHA256, data.Bundle(t, plain).GetMessageSignature().GetMessageDigest().GetDigest())
	statement := must(must(data.Bundle(t, provenance).Envelope()).Statement())
	attested := digest.NewDigestFromEncoded(digest.SHA512, statement.GetSubject()[0].GetDigest()["sha512"])
	signer := Identity{Subject: "foo!oidc.local", Issuer: "http://oidc.local:8080"}
	github := Identity{SubjectRegexp: "^https://github.com/sigstore/sigstore-js/", Issuer: "https://token.actions.githubusercontent.com"}
	for name, tc := range map[string]struct {
		bundle, root string
		subject      digest.Digest
		identity     Identity
		refusal      string
	}{
		"a signature":      {plain, "scaffolding.json", signed, signer, ""},
		"another identity": {plain, "scaffolding.json", signed, github, "it is signed by foo!oidc.local"},
		"another image":    {plain, "scaffolding.json", digest.FromString("other"), signer, "not valid"},
		"another root":     {plain, "public-good.json", signed, signer, "not valid"},
		// This refusal comes only once all else has held.
		"an attestation": {provenance, "public-good.json", attested, github, "which is no signature"},
	} {
		verifier := must(NewVerifier(must(data.TrustedRoot(t, tc.root).MarshalJSON())))
		layer := ocispec.Descriptor{MediaType: "application/vnd.dev.sigstore.bundle.v0.3+json"}
		got, err := verifier.Verify([]Identity{tc.identity}, tc.subject, layer, must(data.Bundle(t, tc.bundle).MarshalJSON()))
		if (err == nil) != (tc.refusal == "") || (err != nil && !strings.Contains(err.Error(), tc.refusal)) || (err == nil && got.Identity != signer.Subject) {
			t.Errorf("%s: %v, %v", name, got, err)
		}
	}
}

func TestFetchRoot(t *testing.T) {
	const want = `{"mediaType":"a trusted root"}`
	public, private, _ := ed25519.GenerateKey(nil)
	key, signer, expires := must(metadata.KeyFromPublicKey(public)), must(signature.LoadSigner(private, crypto.Hash(0))), time.Now().Add(time.Hour)
	keys, targets, snapshot, timestamp := metadata.Root(expires), metadata.Targets(expires), metadata.Snapshot(expires), metadata.Timestamp(expires)
	for _, role := range metadata.TOP_LEVEL_ROLE_NAMES {
		if err := keys.Signed.AddKey(key, role); err != nil {
			t.Fatal(err)
		}
	}
	target := must(metadata.TargetFile().FromBytes("trusted_root.json", []byte(want), "sha256"))
	targets.Signed.Targets[target.Path] = target
	must(keys.Sign(signer))
	must(targets.Sign(signer))
	must(snapshot.Sign(signer))
	must(timestamp.Sign(signer))

	for served, ok := range map[string]bool{want: true, strings.ToUpper(want): false} {
		files := map[string][]byte{
			"/timestamp.json": must(timestamp.ToBytes(false)), "/1.snapshot.json": must(snapshot.ToBytes(false)), "/1.targets.json": must(targets.ToBytes(false)),
			"/targets/" + hex.EncodeToString(target.Hashes["sha256"]) + ".trusted_root.json": []byte(served),
		}
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if files[r.URL.Path] == nil {
				w.WriteHeader(http.StatusNotFound)
			}
			_, _ = w.Write(files[r.URL.Path])
		}))
		got, err := fetchRoot(t.Context(), server.Client(), tuf.DefaultOptions().WithRoot(must(keys.ToBytes(false))).WithRepositoryBaseURL(server.URL))
		server.Close()
		if (err == nil) != ok || (ok && string(got) != want) {
			t.Errorf("served %s: got %s, %v", served, got, err)
		}
	}
}
