package server

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/relmirror/relmirror/mirror/internal/certs"
	"github.com/relmirror/relmirror/mirror/internal/disk"
	"github.com/relmirror/relmirror/payload"
)

// The files of a generated identity.
const (
	caName  = "ca.crt"
	keyName = "server.pem" // the certificate and its key, so that one write makes both
)

// An Identity is a server's certificate, and what its clients must trust.
type Identity struct {
	Certificate tls.Certificate
	// CA is in PEM, and CAFile holds it. They are empty where the authority is not known.
	CA     []byte
	CAFile string
}

// Load reads a certificate and its key. If the chain ends in a self-signed certificate, that is the CA.
func Load(certFile, keyFile string) (*Identity, error) {
	pair, err := certs.ReadKeyPair(certFile, keyFile)
	if err != nil {
		return nil, err
	}
	id := &Identity{Certificate: pair}
	last, err := x509.ParseCertificate(pair.Certificate[len(pair.Certificate)-1])
	if err == nil && bytes.Equal(last.RawIssuer, last.RawSubject) {
		id.CA = certs.Encode(last.Raw)
	}
	return id, err
}

// Check reports why a client that asks for host would refuse the certificate.
func (id *Identity) Check(host string) error {
	leaf := id.Certificate.Leaf
	if time.Now().After(leaf.NotAfter) {
		return fmt.Errorf("the certificate expired on %s", leaf.NotAfter.Format(time.DateOnly))
	}
	return leaf.VerifyHostname(host)
}

// Generated returns the identity kept in dir, so that nodes go on trusting a restarted server.
// If there is none, it makes one for hosts. The CA's key is thrown away, so the CA can sign nothing else.
func Generated(dir string, hosts []string) (*Identity, error) {
	keyFile := filepath.Join(dir, keyName)
	if _, err := os.Stat(keyFile); errors.Is(err, fs.ErrNotExist) {
		identity, err := generate(hosts)
		if err == nil {
			err = writeFile(dir, keyName, identity, 0o600)
		}
		if err != nil {
			return nil, err
		}
	}
	id, err := Load(keyFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", keyFile, err)
	}
	id.CAFile = filepath.Join(dir, caName)
	if have, _ := os.ReadFile(id.CAFile); !bytes.Equal(payload.Text(have), id.CA) { // A file that cannot be read is written again.
		err = writeFile(dir, caName, id.CA, 0o644)
	}
	return id, err
}

func writeFile(dir, name string, data []byte, mode fs.FileMode) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return disk.Replace(root, ".", name, data, mode)
}

// generate returns a certificate, its authority and its key, in PEM.
func generate(hosts []string) ([]byte, error) {
	caKey, caErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	key, keyErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err := errors.Join(caErr, keyErr); err != nil {
		return nil, err
	}
	// Clocks behind an air gap are often wrong.
	from, until := time.Now().AddDate(0, -1, 0), time.Now().AddDate(2, 0, 0)
	ca := &x509.Certificate{
		Subject: pkix.Name{CommonName: "relmirror serve CA " + rand.Text()[:8]}, NotBefore: from, NotAfter: until,
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign, SubjectKeyId: []byte(rand.Text()[:20]),
	}
	leaf := &x509.Certificate{
		Subject: pkix.Name{CommonName: "relmirror serve"}, NotBefore: from, NotAfter: until,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			leaf.IPAddresses = append(leaf.IPAddresses, ip)
		} else {
			leaf.DNSNames = append(leaf.DNSNames, host)
		}
	}
	caDER, caErr := x509.CreateCertificate(rand.Reader, ca, ca, caKey.Public(), caKey)
	leafDER, leafErr := x509.CreateCertificate(rand.Reader, leaf, ca, key.Public(), caKey)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
	return slices.Concat(certs.Encode(leafDER), certs.Encode(caDER), keyPEM), errors.Join(caErr, leafErr, keyErr)
}

// OwnHosts returns the names and addresses by which this machine may be reached.
func OwnHosts() []string {
	hosts := []string{"localhost"}
	if name, err := os.Hostname(); err == nil {
		hosts = append(hosts, name)
	}
	addresses, _ := net.InterfaceAddrs() // Without them, the names and --to remain.
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && !network.IP.IsLinkLocalUnicast() {
			hosts = append(hosts, network.IP.String())
		}
	}
	return hosts
}
