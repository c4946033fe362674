package openshift_test

import (
	"bytes"
	"fmt"
	"io"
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

func TestSignatures(t *testing.T) {
	vendor, stranger := newSigner(), newSigner()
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
		"valid ones are kept":      {stored: stored{by(stranger), by(vendor), by(vendor)}, kept: 2},
		"the user's key":           {stored: stored{by(vendor), by(stranger)}, userKey: &stranger, kept: 1},
		"unsigned":                 {severity: payload.Warning, code: openshift.CodeUnsigned},
		"unsigned, with a key":     {userKey: &stranger, severity: payload.Finding, code: openshift.CodeUnsigned},
		"store refuses":            {refuse: true, severity: payload.Finding, code: openshift.CodeUnsigned},
		"store refuses a nightly":  {refuse: true, version: "4.21.0-0.nightly-2026", severity: payload.Warning, code: openshift.CodeUnsigned},
		"unknown signer":           {stored: stored{by(stranger)}, severity: payload.Finding, code: openshift.CodeBadSignature},
		"not the user's signer":    {stored: stored{by(vendor)}, userKey: &stranger, severity: payload.Finding, code: openshift.CodeBadSignature},
		"another image":            {stored: stored{otherImage}, severity: payload.Finding, code: openshift.CodeBadSignature},
		"changed after signing":    {stored: stored{tampered}, severity: payload.Finding, code: openshift.CodeBadSignature},
		"unknown critical content": {stored: stored{unknownCritical}, severity: payload.Finding, code: openshift.CodeBadSignature},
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
		})
	}
}
