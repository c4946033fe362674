package payload

import (
	"crypto/x509"
	"encoding/pem"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/relmirror/relmirror/payload/internal/charset"
)

// Text returns the content of a text file as UTF-8, without its byte order mark. Only the mark
// decides: UTF-16 with one is decoded, and all other bytes pass through unchanged, valid UTF-8 or not.
func Text(data []byte) []byte {
	// This cannot fail: the decoder puts U+FFFD in the place of damaged UTF-16.
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text
}

// CheckedText is [Text], with an error that says what to do about UTF-16 without a mark, and UTF-32.
func CheckedText(data []byte) ([]byte, error) {
	text := Text(data)
	return text, charset.Check(string(text))
}

// Certificates returns the certificates in PEM text, each encoded afresh. It leaves out all else, since
// such a file often holds a private key too.
func Certificates(text []byte) (certificates []byte) {
	const blockType = "CERTIFICATE"
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		// Bundles carry old certificates that Go cannot parse, and that another program may need.
		if _, err := x509.ParseCertificate(block.Bytes); err == nil || block.Type == blockType {
			certificates = append(certificates, pem.EncodeToMemory(&pem.Block{Type: blockType, Bytes: block.Bytes})...)
		}
	}
	return certificates
}
