package attached

import (
	"bytes"
	"encoding/json"
)

// Unwrap returns the document inside a Sigstore bundle, a DSSE envelope or an in-toto statement, which nest in
// that order. Anything else is returned as it is. No signature is checked.
func Unwrap(data []byte) []byte {
	var wrapper struct {
		Envelope      json.RawMessage `json:"dsseEnvelope"`
		PayloadType   string          `json:"payloadType"`
		Payload       []byte          `json:"payload"`
		PredicateType string          `json:"predicateType"`
		Predicate     json.RawMessage `json:"predicate"`
	}
	switch {
	case json.Unmarshal(data, &wrapper) != nil:
	case wrapper.Envelope != nil:
		return Unwrap(wrapper.Envelope)
	case wrapper.PayloadType != "":
		return Unwrap(wrapper.Payload)
	case wrapper.PredicateType != "" && wrapper.Predicate != nil:
		return predicateDocument(wrapper.Predicate)
	}
	return data
}

// predicateDocument undoes cosign's packing: an SBOM that is not JSON becomes a string, and cosign 1 put each under "Data".
func predicateDocument(predicate json.RawMessage) []byte {
	var old struct{ Data json.RawMessage }
	if json.Unmarshal(predicate, &old) == nil && old.Data != nil {
		predicate = old.Data
	}
	var text string
	if json.Unmarshal(predicate, &text) == nil {
		return []byte(text)
	}
	return predicate
}

// Extension returns the file name ending by which scanners know an SBOM's format.
func Extension(sbom []byte) string {
	var head struct{ SPDXVersion, BOMFormat string }
	isJSON := json.Unmarshal(sbom, &head) == nil
	switch {
	case head.SPDXVersion != "":
		return ".spdx.json"
	case head.BOMFormat != "":
		return ".cdx.json"
	case isJSON:
		return ".json"
	case bytes.Contains(sbom, []byte("SPDXVersion:")):
		return ".spdx"
	case bytes.Contains(sbom, []byte("cyclonedx.org/schema")):
		return ".cdx.xml"
	}
	return ".sbom"
}
