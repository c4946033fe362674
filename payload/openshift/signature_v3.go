package openshift

import (
	"bytes"
	"errors"
	"io"

	"github.com/ProtonMail/go-crypto/openpgp"
	legacy "golang.org/x/crypto/openpgp" //nolint:staticcheck // The cluster version operator's library; its successor dropped version 3.
)

var errNotVersion3 = errors.New("not a version 3 signature by a known key")

// readVersion3 is readSigned for a version 3 signature, the form that Red Hat has used for many releases.
func readVersion3(signature []byte, ring openpgp.EntityList) (*signedMessage, error) {
	message, err := legacy.ReadMessage(bytes.NewReader(signature), legacyRing(ring), nil, nil)
	if err != nil {
		return nil, errNotVersion3
	}
	// The library sets SignatureV3 only when it has reached the body's end and checked it with a key of the ring.
	body, err := io.ReadAll(io.LimitReader(message.UnverifiedBody, maxSignatureSize))
	if err != nil || message.SignatureV3 == nil {
		return nil, errNotVersion3
	}
	return &signedMessage{body, message.SignedBy.Entity.PrimaryKey.Fingerprint[:]}, message.SignatureError
}

// legacyRing leaves out the keys that the older library cannot read. None of them can make a version 3 signature.
func legacyRing(ring openpgp.EntityList) legacy.EntityList {
	var converted legacy.EntityList
	for _, entity := range ring {
		var key bytes.Buffer
		if entity.Serialize(&key) != nil {
			continue
		}
		if entities, err := legacy.ReadKeyRing(&key); err == nil {
			converted = append(converted, entities...)
		}
	}
	return converted
}
