// Package certs reads the certificate files that users give.
package certs

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"

	"github.com/relmirror/relmirror/mirror/internal/charset"
)

// Read returns the certificates in a PEM file, as PEM. It leaves out all else, since the file may hold a
// private key too. A file with no usable certificate is an error.
func Read(path string) ([]byte, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	var certificates []byte
	usable := false
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		// Bundles carry old certificates that Go cannot parse, and that another program may need.
		if _, err := x509.ParseCertificate(block.Bytes); err == nil || block.Type == blockType {
			certificates, usable = append(certificates, Encode(block.Bytes)...), usable || err == nil
		}
	}
	if !usable {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return certificates, nil
}

const blockType = "CERTIFICATE"

// Encode returns a DER certificate as PEM, exactly as [Read] does.
func Encode(der []byte) []byte { return pem.EncodeToMemory(&pem.Block{Type: blockType, Bytes: der}) }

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
	if data, err = charset.Decode(data); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return data, nil
}
