package media

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/payload"
)

const minRSABits = 2048

// ParsePrivateKey reads an unencrypted Ed25519, ECDSA or RSA key in PEM, as openssl writes it.
func ParsePrivateKey(data []byte) (crypto.Signer, error) {
	block, err := keyBlock(data)
	if err != nil {
		return nil, err
	}
	var key crypto.PrivateKey
	switch block.Type {
	case "PRIVATE KEY":
		key, err = x509.ParsePKCS8PrivateKey(block.Bytes)
	case "EC PRIVATE KEY":
		key, err = x509.ParseECPrivateKey(block.Bytes)
	case "RSA PRIVATE KEY":
		key, err = x509.ParsePKCS1PrivateKey(block.Bytes)
	default:
		return nil, fmt.Errorf("it holds a %s, but signing takes a private key: create one with `openssl genpkey -algorithm ed25519 -out media.key`", block.Type)
	}
	if err != nil {
		return nil, err
	}
	signer, ok := key.(crypto.Signer)
	if !ok {
		return nil, errKeyType
	}
	return signer, checkKey(signer.Public())
}

// ParsePublicKey reads a public key in PEM, or takes it from a certificate or a private key.
func ParsePublicKey(data []byte) (crypto.PublicKey, error) {
	block, err := keyBlock(data)
	if err != nil {
		return nil, err
	}
	var key crypto.PublicKey
	switch block.Type {
	case "PUBLIC KEY":
		key, err = x509.ParsePKIXPublicKey(block.Bytes)
	case "RSA PUBLIC KEY":
		key, err = x509.ParsePKCS1PublicKey(block.Bytes)
	case "CERTIFICATE":
		var certificate *x509.Certificate
		if certificate, err = x509.ParseCertificate(block.Bytes); err == nil {
			key = certificate.PublicKey
		}
	default:
		var signer crypto.Signer
		if signer, err = ParsePrivateKey(data); err == nil {
			key = signer.Public()
		}
	}
	if err != nil {
		return nil, err
	}
	return key, checkKey(key)
}

func keyBlock(data []byte) (*pem.Block, error) {
	data, err := payload.CheckedText(data)
	if err != nil {
		return nil, err
	}
	for {
		var block *pem.Block
		switch block, data = pem.Decode(data); {
		case block == nil:
			return nil, errors.New("it holds no key in PEM form")
		case strings.HasPrefix(block.Type, "ENCRYPTED") || block.Headers["DEK-Info"] != "":
			return nil, errors.New("the key is encrypted: decrypt it with `openssl pkey -in FILE -out media.key`")
		case block.Type != "EC PARAMETERS": // "openssl ecparam -genkey" writes these first.
			return block, nil
		}
	}
}

var errKeyType = errors.New("the key is not an Ed25519, ECDSA or RSA key")

func checkKey(key crypto.PublicKey) error {
	switch key := key.(type) {
	case ed25519.PublicKey, *ecdsa.PublicKey:
		return nil
	case *rsa.PublicKey:
		if key.N.BitLen() < minRSABits {
			return fmt.Errorf("an RSA key needs at least %d bits", minRSABits)
		}
		return nil
	}
	return errKeyType
}

// signedMessage returns the bytes to sign. They begin with their purpose, so that no other signature by the key is valid for
// media.
func signedMessage(archive []byte) []byte {
	return fmt.Appendf(nil, "relmirror media %s\n", digest.FromBytes(archive))
}

func sign(key crypto.Signer, archive []byte) ([]byte, error) {
	hash := crypto.SHA256
	if _, ok := key.Public().(ed25519.PublicKey); ok {
		hash = 0 // Ed25519 hashes the message itself.
	}
	return crypto.SignMessage(key, rand.Reader, signedMessage(archive), hash)
}

func signedBy(key crypto.PublicKey, archive, signature []byte) bool {
	message := signedMessage(archive)
	sum := sha256.Sum256(message)
	switch key := key.(type) {
	case ed25519.PublicKey:
		return len(key) == ed25519.PublicKeySize && ed25519.Verify(key, message, signature)
	case *ecdsa.PublicKey:
		return ecdsa.VerifyASN1(key, sum[:], signature)
	case *rsa.PublicKey:
		return rsa.VerifyPKCS1v15(key, crypto.SHA256, sum[:], signature) == nil
	}
	return false
}
