package mirror_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/payload"
)

const signPredicate = "https://sigstore.dev/cosign/sign/v1"

func newKey() crypto.Signer { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

func sign(key crypto.Signer, message string) string {
	hash := crypto.SHA256
	if _, whole := key.(ed25519.PrivateKey); whole {
		hash = 0
	}
	return base64.StdEncoding.EncodeToString(must(crypto.SignMessage(key, rand.Reader, []byte(message), hash)))
}

func simpleSignature(key crypto.Signer, subject content) content {
	claim := fmt.Sprintf(`{"critical":{"image":{"docker-manifest-digest":%q},"type":"cosign container image signature"}}`, subject.Digest)
	c := blob("application/vnd.dev.cosign.simplesigning.v1+json", claim)
	c.Annotations = map[string]string{"dev.cosignproject.cosign/signature": sign(key, claim)}
	return c
}

func bundle(key crypto.Signer, subject content, predicate string) content {
	const kind = "application/vnd.in-toto+json"
	statement := fmt.Sprintf(`{"subject":[{"digest":{"sha256":%q}}],"predicateType":%q}`, subject.Digest.Encoded(), predicate)
	signature := sign(key, fmt.Sprintf("DSSEv1 %d %s %d %s", len(kind), kind, len(statement), statement))
	return blob("application/vnd.dev.sigstore.bundle.v0.3+json", fmt.Sprintf(`{"dsseEnvelope":{"payload":%q,"payloadType":%q,"signatures":[{"sig":%q}]}}`,
		base64.StdEncoding.EncodeToString([]byte(statement)), kind, signature))
}

func (w *world) attachSignature(subject, signature content) {
	if signature.Annotations != nil {
		w.up.seed("quay.io/a/b:"+cosignTag(subject, "sig"), signatures(simpleSignature(newKey(), subject), signature))
	} else {
		w.up.seedReferrer("quay.io/a/b", subject, referrer(subject, signature.MediaType, signature))
	}
}

func trusting(key crypto.Signer) mirror.Options {
	text := pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: must(x509.MarshalPKIXPublicKey(key.Public()))})
	return mirror.Options{Keys: []crypto.PublicKey{newKey().Public(), must(mirror.ParseKey(text))}}
}

func TestSignedImagesAreCopied(t *testing.T) {
	img := multiArch("b")
	for _, key := range []crypto.Signer{newKey(), must(rsa.GenerateKey(rand.Reader, 2048)), ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))} {
		for form, signature := range map[string]content{"tag": simpleSignature(key, img), "bundle": bundle(key, img, signPredicate)} {
			t.Run(fmt.Sprintf("%T %s", key, form), func(t *testing.T) {
				w := newWorld(t)
				w.up.seed("quay.io/a/b:1", img)
				w.attachSignature(img, signature)
				opts := trusting(key)
				opts.NoAttachments, opts.Platforms = true, []string{"linux/amd64"}
				trimmed := w.sync(images("quay.io/a/b:1"), opts)
				w.sync(stored(trimmed), opts)

				// A lock carries the signatures, so its images are checked without any look-up.
				whole := w.sync(images("quay.io/a/b:1"), trusting(key))
				w.down = newStore()
				w.sync(stored(whole), trusting(key))
				w.wantCalls(w.up, 0, "head", "referrers")
			})
		}
	}
}

func TestAnIndexPassesIfTheChildrenThatAreKeptAreSigned(t *testing.T) {
	key, amd64, arm64 := newKey(), imageFor("linux/amd64", "a"), imageFor("linux/arm64", "b")
	w := newWorld(t)
	w.up.seed("quay.io/a/b:1", index(amd64, arm64))
	w.attachSignature(amd64, simpleSignature(key, amd64))
	w.attachSignature(arm64, simpleSignature(newKey(), arm64))
	w.wantProblems(w.copy(images("quay.io/a/b:1"), trusting(key)).Problems, "failure unsigned quay.io/a/b:1")

	// A lock that hides the unsigned child does not change what the index lists.
	hiding := stored(must(mirror.Resolve(t.Context(), w.up, images("quay.io/a/b:1"), bare)))
	hiding[0].Manifests[0].Children = hiding[0].Manifests[0].Children[:1]
	w.wantProblems(w.copy(hiding, trusting(key)).Problems, "failure unsigned quay.io/a/b:1")

	opts := trusting(key)
	opts.Platforms = []string{"linux/amd64"}
	trimmed := w.sync(images("quay.io/a/b:1"), opts)

	// An earlier copy has the trimmed index, and not upstream's.
	opts.Stored = true
	replica := must(mirror.Copy(t.Context(), newStore(), mirror.Relocate(w.down, w.to.Repo), stored(trimmed), &w.to, opts))
	w.wantProblems(replica.Problems)

	w.attachSignature(arm64, bundle(key, arm64, signPredicate))
	w.sync(images("quay.io/a/b:1"), trusting(key))
}

func TestAFilteredCatalogPassesIfUpstreamsChildrenAreSigned(t *testing.T) {
	key, child, made := newKey(), image("catalog"), image("catalog", "filtered")
	w := newWorld(t)
	upstream := w.up.seed("quay.io/a/b:1", index(child))
	opts := trusting(key)
	opts.Artifacts = []payload.Artifact{{
		Source: ref("quay.io/a/b:1"), Root: made.Descriptor, UpstreamDigest: upstream.Digest, Content: map[digest.Digest][]byte{made.Digest: made.data},
	}}
	w.wantProblems(must(mirror.Resolve(t.Context(), w.up, images("quay.io/a/b:1"), opts)).Problems, "failure unsigned quay.io/a/b:1")
	w.attachSignature(child, simpleSignature(key, child))
	w.wantProblems(must(mirror.Resolve(t.Context(), w.up, images("quay.io/a/b:1"), opts)).Problems)
}

func TestAnEmptyIndexIsNotSigned(t *testing.T) {
	w := newWorld(t)
	w.up.seed("quay.io/a/b:1", index())
	w.wantProblems(w.copy(images("quay.io/a/b:1"), trusting(newKey())).Problems, "failure unsigned quay.io/a/b:1")
}

func TestOneBadSignatureStopsEveryManifest(t *testing.T) {
	key, img, other := newKey(), image("b"), image("other")
	for name, signature := range map[string]content{
		"none":                    layer("no signature"),
		"tag by another key":      simpleSignature(newKey(), img),
		"tag of another image":    simpleSignature(key, other),
		"bundle by another key":   bundle(newKey(), img, signPredicate),
		"bundle of another image": bundle(key, other, signPredicate),
		"attestation":             bundle(key, img, "https://slsa.dev/provenance/v1"),
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.attachSignature(w.up.seed("quay.io/a/b:good", other), simpleSignature(key, other))
			w.attachSignature(w.up.seed("quay.io/a/b:1", img), signature)
			w.wantProblems(w.copy(images("quay.io/a/b:good", "quay.io/a/b:1"), trusting(key)).Problems, "failure unsigned quay.io/a/b:1")
			w.wantCalls(w.down, 0, "put", "put-referrers")
		})
	}
}

func TestALockCannotBorrowAnotherImagesSignature(t *testing.T) {
	w := newWorld(t)
	key := newKey()
	signed := w.up.seed("quay.io/a/b:signed", multiArch("signed"))
	w.attachSignature(signed, simpleSignature(key, signed))
	w.up.seed("quay.io/a/b:1", multiArch("unsigned"))
	list := stored(must(mirror.Resolve(t.Context(), w.up, images("quay.io/a/b:1"), bare)))
	list[0].UpstreamDigest = signed.Digest
	w.wantProblems(w.copy(list, trusting(key)).Problems, "failure unsigned quay.io/a/b:1")

	list[0].Attachments = must(mirror.Resolve(t.Context(), w.up, images("quay.io/a/b:signed"), mirror.Options{})).Images[0].Attachments
	w.wantProblems(w.copy(list, trusting(key)).Problems, "failure unsigned quay.io/a/b:1")
}

func TestAStoredImageCannotClaimToBeLocal(t *testing.T) {
	const local = payload.LocalHost + "/a/b:1"
	chart := manifestOf(ocispec.Manifest{}, blob("application/vnd.cncf.helm.config.v1+json", "{}"), layer("chart"))
	for name, tc := range map[string]struct {
		source  string
		content content
		edit    func(*payload.Image)
		want    []string
	}{
		"by where it was read": {"quay.io/a/b:1", image("b"), func(img *payload.Image) { img.From = ref(local) }, []string{"failure unsigned quay.io/a/b:1"}},
		"by its name":          {local, image("b"), func(*payload.Image) {}, []string{"failure unsigned " + local}},
		"by its kind":          {local, image("b"), func(img *payload.Image) { img.Kind = payload.KindChart }, []string{"failure unsigned " + local}},
		"a real chart is":      {local, chart, func(img *payload.Image) { img.Kind = payload.KindChart }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.up.seed(tc.source, tc.content)
			list := stored(must(mirror.Resolve(t.Context(), w.up, images(tc.source), bare)))
			tc.edit(&list[0])
			opts := trusting(newKey())
			opts.Stored = true
			w.wantProblems(w.copy(list, opts).Problems, tc.want...)
		})
	}
}

func TestARenamedImageHasThePolicyOfItsUpstream(t *testing.T) {
	w := newWorld(t)
	w.up.seed("quay.io/a/b:1", image("b"))
	list := images(payload.LocalHost + "/catalog:1")
	list[0].From = ref("quay.io/a/b:1")
	opts := mirror.Options{Policy: func(img payload.Image) (*mirror.Signers, error) {
		if img.Source.Repo.Host == "quay.io" {
			return &mirror.Signers{Names: "its publisher"}, nil
		}
		return nil, nil
	}}
	w.wantProblems(w.copy(list, opts).Problems, "failure unsigned "+payload.LocalHost+"/catalog:1")
}

func TestALockCannotTagAnImageAsAnAttachment(t *testing.T) {
	w := newWorld(t)
	key := newKey()
	signed := w.up.seed("quay.io/a/b:1", image("signed"))
	w.attachSignature(signed, simpleSignature(key, signed))
	lock := lockOf(w.sync(images("quay.io/a/b:1"), trusting(key)))
	edited := strings.Replace(lock, `"tag": "`+cosignTag(signed, "sig"), `"tag": "latest`, 1)
	if _, err := payload.DecodeLock([]byte(edited)); err == nil || !strings.Contains(err.Error(), `"latest"`) {
		t.Errorf("got %v", err)
	}
}

func TestParseKeyRefusesWhatIsNoPublicKey(t *testing.T) {
	for _, kind := range []string{"PUBLIC KEY", "ENCRYPTED SIGSTORE PRIVATE KEY"} {
		if _, err := mirror.ParseKey(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: []byte("junk")})); err == nil {
			t.Errorf("accepted a junk %s", kind)
		}
	}
	if _, err := mirror.ParseKey([]byte("text")); err == nil {
		t.Error("accepted text")
	}
}
