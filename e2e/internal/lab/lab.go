// Package lab is a small internet on loopback for tests, the demo and the
// benchmark: a fake upstream registry that answers for every host name, real
// distribution registries to mirror into, and an HTTPS proxy in front of them.
//
// Start with [New] in a test or [Start] in a program:
//
//	l := lab.New(t)
//	image := l.Upstream.Seed("quay.io/calico/cni:v3.6.1")
//	mirror := l.Mirror(t, lab.MirrorOptions{}) // https://mirror.test
//	// Run a program with l.Env(), or make requests with l.Client().
//	got, err := mirror.Whole("mirror.test/calico/cni:v3.6.1") // got == image.Digest
//	fetched := l.Upstream.Log().Kind(lab.KindCDN).BytesSent()
//
// The proxy dials nothing: it hands each tunnel to a server in this process,
// so no name or address in a fixture can lead off the machine.
//
// Helpers that build or seed content panic on a malformed reference, which is
// a mistake in the test.
package lab

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

// A Lab is a certificate authority, a proxy and the servers behind it.
type Lab struct {
	// Upstream answers for every host that no other server has claimed.
	Upstream *Registry
	// Proxy leads to all of the lab's servers.
	Proxy *Proxy
	// CAFile holds the PEM certificate that signs every server's.
	CAFile string

	dir string
	ca  *authority

	mu      sync.Mutex
	routes  map[string]*Server // by canonical host; "" is the default
	closers []func()
}

// Start starts a lab that keeps its files in dir, which must exist.
func Start(dir string) (*Lab, error) {
	ca, err := newAuthority()
	if err != nil {
		return nil, err
	}
	l := &Lab{CAFile: filepath.Join(dir, "lab-ca.pem"), dir: dir, ca: ca, routes: map[string]*Server{}}
	if err := os.WriteFile(l.CAFile, ca.pem(), 0o644); err != nil {
		return nil, err
	}
	if l.Proxy, err = l.StartProxy(); err != nil {
		return nil, err
	}
	if l.Upstream, err = l.StartRegistry("", RegistryOptions{}); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// New starts a lab that ends with the test.
func New(t testing.TB) *Lab {
	t.Helper()
	l, err := Start(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(l.Close)
	return l
}

// Mirror is [Lab.StartMirror] for tests.
func (l *Lab) Mirror(t testing.TB, opts MirrorOptions) *Mirror {
	t.Helper()
	m, err := l.StartMirror(opts)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// Registry is [Lab.StartRegistry] for tests.
func (l *Lab) Registry(t testing.TB, host string, opts RegistryOptions) *Registry {
	t.Helper()
	r, err := l.StartRegistry(host, opts)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// Close ends every server and proxy of the lab.
func (l *Lab) Close() {
	l.mu.Lock()
	closers := l.closers
	l.closers = nil
	l.mu.Unlock()
	for _, stop := range closers {
		stop()
	}
}

// Env returns the variables that send a child process through the lab's proxy
// and make it trust the lab's authority. Append them to its environment.
func (l *Lab) Env() []string { return l.Proxy.Env() }

// ProxyFunc is an [http.Transport]'s Proxy that leads into the lab.
func (l *Lab) ProxyFunc(r *http.Request) (*url.URL, error) { return l.Proxy.Func(r) }

// RootCAs returns a new pool that holds the lab's authority alone.
func (l *Lab) RootCAs() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(l.ca.cert)
	return pool
}

// Transport returns a new transport into the lab.
func (l *Lab) Transport() *http.Transport {
	return &http.Transport{
		Proxy:             l.ProxyFunc,
		TLSClientConfig:   &tls.Config{RootCAs: l.RootCAs()},
		ForceAttemptHTTP2: true,
	}
}

// Client returns a new client into the lab.
func (l *Lab) Client() *http.Client { return &http.Client{Transport: l.Transport()} }

func (l *Lab) onClose(stop func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closers = append(l.closers, stop)
}

func (l *Lab) claim(host string, s *Server) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.routes[canonicalHost(host)] = s
}

func (l *Lab) route(host string) *Server {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s, ok := l.routes[canonicalHost(host)]; ok {
		return s
	}
	return l.routes[""]
}
