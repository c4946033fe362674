package openshift_test

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"math/big"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/internal/imagetest"
	"github.com/relmirror/relmirror/payload/openshift"
)

type signer struct{ *openpgp.Entity }

func newSigner() signer {
	return signer{imagetest.Must(openpgp.NewEntity("signer", "", "", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA}))}
}

func (s signer) publicKey(t *testing.T) string {
	t.Helper()
	var out strings.Builder
	w := imagetest.Must(armor.Encode(&out, openpgp.PublicKeyType, nil))
	if s.Serialize(w) != nil || w.Close() != nil {
		t.Fatal("cannot write the key")
	}
	return out.String() + "\n"
}

func claim(d digest.Digest) string {
	return fmt.Sprintf(`{"critical": {"type": "atomic container signature", "image": {"docker-manifest-digest": %q},
		"identity": {"docker-reference": "elsewhere.test/release:1"}}, "optional": {"creator": "test"}}`, d)
}

func (s signer) sign(text string) []byte {
	var out bytes.Buffer
	w := imagetest.Must(openpgp.Sign(&out, s.Entity, nil, nil))
	imagetest.Must(io.WriteString(w, text))
	imagetest.Must(0, w.Close())
	return out.Bytes()
}

// signV3 writes a message with a version 3 signature (RFC 4880, 5.2.2), which no current library makes. s needs an RSA key.
func (s signer) signV3(text string) []byte {
	const onePassTag, literalTag, signatureTag, rsaID, sha256ID = 4, 11, 2, 1, 8
	framed := func(tag byte, parts ...[]byte) []byte {
		body := slices.Concat(parts...)
		return slices.Concat([]byte{0x80 | tag<<2 | 1}, binary.BigEndian.AppendUint16(nil, uint16(len(body))), body)
	}
	keyID := binary.BigEndian.AppendUint64(nil, s.PrimaryKey.KeyId)
	classAndTime := binary.BigEndian.AppendUint32([]byte{0}, uint32(s.PrimaryKey.CreationTime.Unix()))
	sum := sha256.Sum256(append([]byte(text), classAndTime...))
	number := new(big.Int).SetBytes(imagetest.Must(rsa.SignPKCS1v15(nil, s.PrivateKey.PrivateKey.(*rsa.PrivateKey), crypto.SHA256, sum[:])))
	return slices.Concat(
		framed(onePassTag, []byte{3, 0, sha256ID, rsaID}, keyID, []byte{1}),
		framed(literalTag, []byte{'b', 0, 0, 0, 0, 0}, []byte(text)),
		framed(signatureTag, []byte{3, 5}, classAndTime, keyID, []byte{rsaID, sha256ID}, sum[:2],
			binary.BigEndian.AppendUint16(nil, uint16(number.BitLen())), number.Bytes()))
}

func TestSignatures(t *testing.T) {
	vendor, stranger := signer{imagetest.Must(openpgp.NewEntity("vendor", "", "", nil))}, newSigner()
	version3 := func(d digest.Digest) []byte { return vendor.signV3(claim(d)) }
	tamperedVersion3 := func(d digest.Digest) []byte {
		return bytes.Replace(version3(d), []byte("creator"), []byte("creatur"), 1)
	}
	otherImageVersion3 := func(digest.Digest) []byte { return version3(digest.FromString("other")) }
	by := func(s signer) func(digest.Digest) []byte {
		return func(d digest.Digest) []byte { return s.sign(claim(d)) }
	}
	otherImage := func(digest.Digest) []byte { return by(vendor)(digest.FromString("other")) }
	tampered := func(d digest.Digest) []byte {
		return bytes.Replace(by(vendor)(d), []byte("creator"), []byte("creatur"), 1)
	}
	unknownCritical := func(d digest.Digest) []byte {
		return vendor.sign(strings.Replace(claim(d), `"type"`, `"x": 1, "type"`, 1))
	}
	type stored = []func(digest.Digest) []byte
	for name, tc := range map[string]struct {
		stored   stored
		userKey  *signer
		version  string
		refuse   bool
		kept     int
		severity payload.Severity
		code     payload.Code
	}{
		"valid ones are kept":       {stored: stored{by(stranger), by(vendor), by(vendor)}, kept: 2},
		"the user's key":            {stored: stored{by(vendor), by(stranger)}, userKey: &stranger, kept: 1},
		"version 3":                 {stored: stored{version3}, kept: 1},
		"version 3, changed":        {stored: stored{tamperedVersion3}, severity: payload.Finding, code: openshift.CodeBadSignature},
		"version 3, another image":  {stored: stored{otherImageVersion3}, severity: payload.Finding, code: openshift.CodeBadSignature},
		"version 3, another signer": {stored: stored{version3}, userKey: &stranger, severity: payload.Finding, code: openshift.CodeBadSignature},
		"a signed nightly":          {stored: stored{by(vendor)}, version: "4.21.0-0.nightly-2026", kept: 1},
		"unsigned":                  {severity: payload.Warning, code: openshift.CodeUnsigned},
		"unsigned, with a key":      {userKey: &stranger, severity: payload.Finding, code: openshift.CodeUnsigned},
		"store refuses":             {refuse: true, severity: payload.Finding, code: openshift.CodeUnsigned},
		"store refuses a nightly":   {refuse: true, version: "4.21.0-0.nightly-2026", severity: payload.Warning, code: openshift.CodeUnsigned},
		"unknown signer":            {stored: stored{by(stranger)}, severity: payload.Finding, code: openshift.CodeBadSignature},
		"not the user's signer":     {stored: stored{by(vendor)}, userKey: &stranger, severity: payload.Finding, code: openshift.CodeBadSignature},
		"another image":             {stored: stored{otherImage}, severity: payload.Finding, code: openshift.CodeBadSignature},
		"changed after signing":     {stored: stored{tampered}, severity: payload.Finding, code: openshift.CodeBadSignature},
		"unknown critical content":  {stored: stored{unknownCritical}, severity: payload.Finding, code: openshift.CodeBadSignature},
	} {
		t.Run(name, func(t *testing.T) {
			mux := http.NewServeMux()
			server := httptest.NewServer(mux)
			defer server.Close()
			files := imagetest.Files{"keys.yaml": fmt.Sprintf(`{"kind": "ConfigMap", "metadata": {"annotations": {"release.openshift.io/verification-config-map": ""}},
				"data": {"store-a": "%s/empty", "store-b": "%[1]s/store", "verifier-public-key-a": %q}}`, server.URL, newSigner().publicKey(t)+vendor.publicKey(t))}
			if tc.version != "" {
				files["image-references"] = imageReferences(tc.version)
			}
			r := imagetest.New()
			ref := r.Add(releaseName, releaseLayer(files))
			desc, _, _ := r.Manifest(t.Context(), ref)
			for i, signature := range tc.stored {
				body := signature(desc.Digest)
				mux.HandleFunc(fmt.Sprintf("/store/sha256=%s/signature-%d", desc.Digest.Encoded(), i+1),
					func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) })
			}
			if tc.refuse {
				mux.HandleFunc("/store/", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
			}
			opts := openshift.Options{Client: server.Client()}
			if tc.userKey != nil {
				opts.Keys = [][]byte{[]byte(tc.userKey.publicKey(t))}
			}
			got := imagetest.Must(openshift.Read(t.Context(), r, ref, opts))
			reported := slices.ContainsFunc(got.Problems, func(p payload.Problem) bool { return p.Code == tc.code })
			if len(got.Release.Signatures) != tc.kept || got.Problems.Worst() != tc.severity || reported != (tc.code != "") {
				t.Errorf("kept %d, with the %s %v", len(got.Release.Signatures), got.Problems.Worst(), got.Problems)
			}
			signedBy := []string{fmt.Sprintf("%X", cmp.Or(tc.userKey, &vendor).PrimaryKey.Fingerprint)}
			if want := signedBy[:min(tc.kept, 1)]; !slices.Equal(got.Release.SigningKeys, want) {
				t.Errorf("signed by %v, want %v", got.Release.SigningKeys, want)
			}
			if want := tc.kept > 0 && tc.version == ""; got.Release.Vendor != want {
				t.Errorf("a vendor's release: %t, want %t", got.Release.Vendor, want)
			}
		})
	}
}
