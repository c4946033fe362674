package certs_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/relmirror/relmirror/mirror/internal/certs"
)

func TestReadLeavesOutAKey(t *testing.T) {
	private := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, private.Public(), private)
	if err != nil {
		t.Fatal(err)
	}
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})
	read := func(parts ...[]byte) ([]byte, error) {
		path := filepath.Join(t.TempDir(), "ca.pem")
		if err := os.WriteFile(path, slices.Concat(parts...), 0o600); err != nil {
			t.Fatal(err)
		}
		return certs.Read(path)
	}
	if got, err := read([]byte("\ufeff"), certs.Encode(der), key); err != nil || !bytes.Equal(got, certs.Encode(der)) {
		t.Errorf("got %s, %v", got, err)
	}
	if got, err := read(key, certs.Encode([]byte("damaged"))); err == nil {
		t.Errorf("a file with no usable certificate gave %s", got)
	}
}
