package mirror_test

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/text/encoding/unicode"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/mirror/media"
	"github.com/relmirror/relmirror/mirror/registry"
)

func TestFilesAsWindowsSavesThem(t *testing.T) {
	key, template := newKey(), &x509.Certificate{}
	inPEM := func(kind string, der []byte) []byte { return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}) }
	public := inPEM("PUBLIC KEY", must(x509.MarshalPKIXPublicKey(key.Public())))
	private := inPEM("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key)))
	certificate := inPEM("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)))

	// read returns the error of each reader, given files that are encoded by save.
	read := func(save func([]byte) []byte) map[string]error {
		dir := t.TempDir()
		if err := os.CopyFS(dir, fstest.MapFS{"m.test/client.cert": {Data: save(certificate)}, "m.test/client.key": {Data: save(private)}}); err != nil {
			t.Fatal(err)
		}
		errs := map[string]error{}
		_, errs["cosign key"] = mirror.ParseKey(save(public))
		_, errs["media key"] = media.ParsePrivateKey(save(private))
		_, errs["missing blobs"] = media.ParseMissing(save([]byte("relmirror-missing 1 0123456789ab 0\n")))
		_, errs["CA"] = registry.New(registry.Options{CAFiles: []string{filepath.Join(dir, "m.test", "client.cert")}})
		_, errs["client certificate"] = registry.New(registry.Options{CertDirs: []string{dir}})
		return errs
	}
	wide := func(data []byte) []byte {
		return must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(data))
	}
	for _, save := range []func([]byte) []byte{wide, func(data []byte) []byte { return append([]byte("\ufeff"), data...) }} {
		for name, err := range read(save) {
			if err != nil {
				t.Errorf("%s with a mark: %v", name, err)
			}
		}
	}
	for name, err := range read(func(data []byte) []byte { return wide(data)[2:] }) {
		if err == nil || !strings.Contains(err.Error(), "without a byte order mark") {
			t.Errorf("%s in UTF-16 without a mark: %v", name, err)
		}
	}
}
