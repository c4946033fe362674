package wire

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/relmirror/relmirror/mirror/internal/certs"
)

// Trust holds the authorities that the user added to the system's, and client certificates.
type Trust struct {
	everywhere  []byte                       // PEM
	authorities map[string][]byte            // PEM, by host
	clientCerts map[string][]tls.Certificate // by host
}

// LoadTrust reads PEM files of authorities, and directories laid out as Docker's certs.d.
func LoadTrust(caFiles, certDirs []string) (*Trust, error) {
	t := &Trust{authorities: map[string][]byte{}, clientCerts: map[string][]tls.Certificate{}}
	for _, path := range caFiles {
		found, err := certs.Read(path)
		if err != nil {
			return nil, fmt.Errorf("--ca-file: %w", err)
		}
		t.everywhere = append(t.everywhere, found...)
	}
	for _, dir := range certDirs {
		if err := t.loadCertDir(dir); err != nil {
			return nil, fmt.Errorf("--cert-dir: %w", err)
		}
	}
	return t, nil
}

func (t *Trust) loadCertDir(dir string) error {
	hosts, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, host := range hosts {
		path := filepath.Join(dir, host.Name())
		if info, err := os.Stat(path); err == nil && !info.IsDir() {
			if slices.Contains([]string{".crt", ".cert", ".key"}, filepath.Ext(path)) {
				return fmt.Errorf("%s is not in a folder named after a registry, so it would not be used: move it to %s", path, filepath.Join(dir, "HOST", host.Name()))
			}
			continue
		}
		files, err := os.ReadDir(path)
		if err != nil {
			return err
		}
		for _, file := range files {
			if err := t.loadHostFile(strings.TrimSuffix(strings.ToLower(host.Name()), ":443"), filepath.Join(path, file.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *Trust) loadHostFile(host, path string) error {
	stem := strings.TrimSuffix(path, filepath.Ext(path))
	switch filepath.Ext(path) {
	case ".crt":
		found, err := certs.Read(path)
		t.authorities[host] = append(t.authorities[host], found...)
		return err
	case ".cert":
		pair, err := certs.ReadKeyPair(path, stem+".key")
		if err != nil {
			return fmt.Errorf("client certificate %s: %w", path, err)
		}
		t.clientCerts[host] = append(t.clientCerts[host], pair)
	case ".key":
		if _, err := os.Stat(stem + ".cert"); err != nil {
			return fmt.Errorf("client key %s needs its certificate in a .cert file: %w", path, err)
		}
	}
	return nil
}

// added returns the authorities that the user gave for host.
func (t *Trust) added(host string) []byte { return slices.Concat(t.everywhere, t.authorities[host]) }

// clientCert returns the first of host's client certificates that meets a request, or an empty one.
func (t *Trust) clientCert(host string, request *tls.CertificateRequestInfo) *tls.Certificate {
	for _, cert := range t.clientCerts[host] {
		if request.SupportsCertificate(&cert) == nil {
			return &cert
		}
	}
	return &tls.Certificate{}
}

func (t *Trust) config(host string, askedForCertificate *atomic.Bool) *tls.Config {
	config := &tls.Config{GetClientCertificate: func(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
		askedForCertificate.Store(true)
		return t.clientCert(host, request), nil
	}}
	added := t.added(host)
	// Go reads SSL_CERT_FILE itself, except where the system has a verifier of its own.
	if runtime.GOOS == "darwin" || runtime.GOOS == "windows" {
		found, _ := certs.Read(os.Getenv("SSL_CERT_FILE"))
		added = append(added, found...)
	}
	if len(added) == 0 {
		// Loading the system's authorities takes as long as a round trip: do it while connecting.
		go func() { _, _ = x509.SystemCertPool() }()
		return config
	}
	pool, err := x509.SystemCertPool()
	if err != nil {
		pool = x509.NewCertPool()
	}
	pool.AppendCertsFromPEM(added)
	config.RootCAs = pool
	return config
}

// Authority returns the PEM of the authority that verified a connection to host, if that is an added one
// or in SSL_CERT_FILE. Otherwise it returns nil.
func (t *Trust) Authority(host string, state *tls.ConnectionState) []byte {
	if state == nil {
		return nil
	}
	named, _ := certs.Read(os.Getenv("SSL_CERT_FILE")) // A file that cannot be read verified nothing.
	named = append(named, t.added(host)...)
	for _, chain := range state.VerifiedChains {
		if root := certs.Encode(chain[len(chain)-1].Raw); bytes.Contains(named, root) {
			return root
		}
	}
	return nil
}
