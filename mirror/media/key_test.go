package media_test

import (
	"bytes"
	"compress/gzip"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/relmirror/relmirror/mirror/media"
	"github.com/relmirror/relmirror/mirror/media/internal/format"
)

func inPEM(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

func openWith(dir string, key crypto.PublicKey) error {
	m, err := media.Open([]string{dir}, media.OpenOptions{Key: key})
	if err == nil {
		err = m.Close()
	}
	return err
}

func TestSignatures(t *testing.T) {
	stranger, _, err := ed25519.GenerateKey(rand.Reader)
	check(err)
	ec := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	for name, private := range map[string][]byte{
		"ed25519": inPEM("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed(make([]byte, 32))))),
		"ecparam": slices.Concat(inPEM("EC PARAMETERS", []byte{0}), inPEM("EC PRIVATE KEY", must(x509.MarshalECPrivateKey(ec)))),
		"rsa":     inPEM("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(must(rsa.GenerateKey(rand.Reader, 2048)))),
	} {
		t.Run(name, func(t *testing.T) {
			dir, key := t.TempDir(), must(media.ParsePrivateKey(private))
			publicPEM := inPEM("PUBLIC KEY", must(x509.MarshalPKIXPublicKey(key.Public())))
			public := must(media.ParsePublicKey(publicPEM))
			shop("1").pack(t, dir, media.WriteOptions{Key: key})
			wantError(t, openWith(dir, public), nil)
			wantError(t, openWith(dir, stranger), media.ErrSignature)
			shop("1").pack(t, dir, media.WriteOptions{Repair: true})
			wantError(t, openWith(dir, must(media.ParsePublicKey(private))), nil)
			shop("2").pack(t, dir, media.WriteOptions{})
			wantError(t, openWith(dir, public), media.ErrSignature)
			_, err := media.ParsePrivateKey(publicPEM)
			wantText(t, err, "takes a private key")
		})
	}
	_, err = media.ParsePrivateKey(inPEM("ENCRYPTED PRIVATE KEY", []byte{0}))
	wantText(t, err, "is encrypted")
	_, err = media.ParsePublicKey([]byte("ssh-ed25519 AAAA"))
	wantText(t, err, "no key in PEM")
}

func TestASignatureDoesNotCarryOverToOtherContent(t *testing.T) {
	signed, forged, key := t.TempDir(), t.TempDir(), ed25519.NewKeyFromSeed(make([]byte, 32))
	shop("1").pack(t, signed, media.WriteOptions{Key: key})
	shop("2").pack(t, forged, media.WriteOptions{})
	head := headOf(forged)
	head.Signature = headOf(signed).Signature
	check(os.WriteFile(filepath.Join(forged, format.HeadName), must(head.Encode()), 0o644))
	wantText(t, openWith(forged, key.Public()), "were changed")
}

func headOf(dir string) *format.Head {
	return must(format.DecodeHead(must(os.ReadFile(filepath.Join(dir, format.HeadName)))))
}

func TestARepairKeepsTheSignatureOfAnArchiveThatWasCompressedOtherwise(t *testing.T) {
	dir, key := t.TempDir(), ed25519.NewKeyFromSeed(make([]byte, 32))
	shop("1").pack(t, dir, media.WriteOptions{})
	head := headOf(dir)
	var archive bytes.Buffer
	loose := must(gzip.NewWriterLevel(&archive, gzip.NoCompression))
	must(loose.Write(must(read(gzip.NewReader(bytes.NewReader(must(os.ReadFile(filepath.Join(dir, head.Release[0].Name)))))))))
	check(loose.Close())
	piece := format.Split(archive.Bytes(), 0)[0]
	head.Release = []format.File{format.Describe(piece.Name, piece.Data)}
	head.Signature = ed25519.Sign(key, []byte("relmirror media "+head.Release[0].Digest+"\n"))
	check(os.WriteFile(filepath.Join(dir, piece.Name), piece.Data, 0o644))
	check(os.WriteFile(filepath.Join(dir, format.HeadName), must(head.Encode()), 0o644))

	shop("1").pack(t, dir, media.WriteOptions{Repair: true})
	wantError(t, openWith(dir, key.Public()), nil)
}
