package keyless

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"

	protobundle "github.com/sigstore/protobuf-specs/gen/pb-go/bundle/v1"
	protocommon "github.com/sigstore/protobuf-specs/gen/pb-go/common/v1"
	protorekor "github.com/sigstore/protobuf-specs/gen/pb-go/rekor/v1"
	"github.com/sigstore/sigstore-go/pkg/bundle"

	"github.com/relmirror/relmirror/mirror/internal/cosign"
)

const (
	certificateAnnotation = "dev.sigstore.cosign/certificate"
	logEntryAnnotation    = "dev.sigstore.cosign/bundle"
	// firstBundleType is the only version of a bundle that takes a log's signed promise in place of an inclusion proof.
	firstBundleType = "application/vnd.dev.sigstore.bundle+json;version=0.1"
)

// fromAnnotations builds a bundle from a signature under cosign's .sig tag. data is the text that was signed.
func fromAnnotations(annotations map[string]string, data []byte) (*bundle.Bundle, error) {
	certificate, _ := pem.Decode([]byte(annotations[certificateAnnotation]))
	switch {
	case certificate == nil:
		return nil, errNoCertificate
	case annotations[logEntryAnnotation] == "":
		return nil, errNotLogged
	}
	signature, signatureErr := base64.StdEncoding.DecodeString(annotations[cosign.SignatureAnnotation])
	entry, entryErr := parseLogEntry(annotations[logEntryAnnotation])
	if err := errors.Join(signatureErr, entryErr); err != nil {
		return nil, fmt.Errorf("a keyless signature cannot be read: %w", err)
	}
	sum := sha256.Sum256(data)
	return bundle.NewBundle(&protobundle.Bundle{
		MediaType: firstBundleType,
		VerificationMaterial: &protobundle.VerificationMaterial{
			Content: &protobundle.VerificationMaterial_X509CertificateChain{
				X509CertificateChain: &protocommon.X509CertificateChain{Certificates: []*protocommon.X509Certificate{{RawBytes: certificate.Bytes}}},
			},
			TlogEntries: []*protorekor.TransparencyLogEntry{entry},
		},
		Content: &protobundle.Bundle_MessageSignature{MessageSignature: &protocommon.MessageSignature{
			MessageDigest: &protocommon.HashOutput{Algorithm: protocommon.HashAlgorithm_SHA2_256, Digest: sum[:]},
			Signature:     signature,
		}},
	})
}

func parseLogEntry(text string) (*protorekor.TransparencyLogEntry, error) {
	var entry struct {
		SignedEntryTimestamp []byte
		Payload              struct {
			Body                     []byte
			IntegratedTime, LogIndex int64
			LogID                    string
		}
	}
	var body struct{ Kind, APIVersion string }
	if err := json.Unmarshal([]byte(text), &entry); err != nil {
		return nil, err
	}
	logID, err := hex.DecodeString(entry.Payload.LogID)
	if err := errors.Join(err, json.Unmarshal(entry.Payload.Body, &body)); err != nil {
		return nil, err
	}
	return &protorekor.TransparencyLogEntry{
		LogIndex: entry.Payload.LogIndex, LogId: &protocommon.LogId{KeyId: logID}, IntegratedTime: entry.Payload.IntegratedTime,
		KindVersion:       &protorekor.KindVersion{Kind: body.Kind, Version: body.APIVersion},
		InclusionPromise:  &protorekor.InclusionPromise{SignedEntryTimestamp: entry.SignedEntryTimestamp},
		CanonicalizedBody: entry.Payload.Body,
	}, nil
}
