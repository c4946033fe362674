// Package certs reads the certificate files that users give.
package certs

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"

	"github.com/relmirror/relmirror/payload"
)

// Read returns the certificates in a PEM file, as [payload.Certificates] does. A file with no usable one is an error.
func Read(path string) ([]byte, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	certificates := payload.Certificates(text)
	if !x509.NewCertPool().AppendCertsFromPEM(certificates) {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return certificates, nil
}

// Encode returns a DER certificate as PEM, exactly as [Read] does.
func Encode(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

// ReadKeyPair is [tls.LoadX509KeyPair] for files that may have a byte order mark.
func ReadKeyPair(certFile, keyFile string) (tls.Certificate, error) {
	cert, certErr := readText(certFile)
	key, keyErr := readText(keyFile)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(cert, key)
}

func readText(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if data, err = payload.CheckedText(data); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return data, nil
}
