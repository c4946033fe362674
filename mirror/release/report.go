package release

import (
	"context"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/media"
	"github.com/relmirror/relmirror/mirror/release/internal/attached"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
)

// ReportOptions are the options of [Report]. They name either a lock or media.
type ReportOptions struct {
	Env   Env
	Lock  Lock
	Media Media
	// Since leaves out what one of these has already.
	Since []Lock
	// SBOMs, if set, is a folder to write the attached SBOMs to.
	SBOMs string
}

// A ReportResult says what media, a lock or a release record holds, and who was verified as having made it.
type ReportResult struct {
	// Subject names the media, the lock or the record.
	Subject string `json:"subject"`
	// Signature is set for media.
	Signature *MediaSignature `json:"signature,omitempty"`
	Images    []ImageReport   `json:"images"`
	// Bytes counts each manifest and blob of Images once. Unchanged counts the images that Since left out.
	Bytes     int64            `json:"bytes"`
	Unchanged int              `json:"unchanged"`
	Waivers   []payload.Waiver `json:"waivers"`
	Files     []SourceFile     `json:"files"`
}

// An ImageReport describes an image or a chart.
type ImageReport struct {
	Source         payload.Ref   `json:"source"`
	Kind           payload.Kind  `json:"kind,omitempty"`
	Digest         digest.Digest `json:"digest"`
	UpstreamDigest digest.Digest `json:"upstreamDigest,omitempty"`
	// Platforms is empty for a chart, and where the content that tells is not at hand.
	Platforms   []string           `json:"platforms"`
	Bytes       int64              `json:"bytes"`
	Origins     []payload.Origin   `json:"origins"`
	Attachments []AttachedDocument `json:"attachments"`
	// Signers were verified by the run that wrote the lock.
	Signers []payload.Signer `json:"signers"`
	// SignedReleases are the OpenShift versions that name the image by digest, and whose OpenPGP signature that run verified.
	SignedReleases []SignedRelease `json:"signedReleases,omitempty"`
}

// A SignedRelease is an OpenShift version, and who signed it.
type SignedRelease struct {
	Version string `json:"version"`
	// Keys are fingerprints of OpenPGP keys. Older locks do not record them.
	Keys []string `json:"keys"`
}

// An AttachmentKind is what an attached document is for.
type AttachmentKind string

// The kinds.
const (
	AttachedSignature   = AttachmentKind(attached.Signature)
	AttachedAttestation = AttachmentKind(attached.Attestation)
	AttachedSBOM        = AttachmentKind(attached.SBOM)
	AttachedOther       = AttachmentKind(attached.Other)
)

// An AttachedDocument travels with an image. That it is there does not mean that it was verified.
type AttachedDocument struct {
	Kind AttachmentKind `json:"kind"`
	// Type is its predicate type, artifact type or media type.
	Type string `json:"type"`
	// Subject is the manifest that it is attached to, and Digest its own blob.
	Subject digest.Digest `json:"subject"`
	Digest  digest.Digest `json:"digest"`
	// File is where an SBOM was written.
	File string `json:"file,omitempty"`
}

// A SourceFile is one of the files that were read or downloaded to find the images.
type SourceFile struct {
	// Path is a download's address, with the version that was asked for.
	Path   string        `json:"path"`
	Digest digest.Digest `json:"digest"`
	Bytes  int           `json:"bytes"`
}

// Report describes media, a lock or a release record. It contacts nothing but the registry that holds a record.
func Report(ctx context.Context, opts ReportOptions) (_ *ReportResult, err error) {
	s := begin(opts.Env, payload.Options{})
	defer s.end(&err)
	subject, err := openSubject(ctx, s, opts)
	if err != nil {
		return nil, err
	}
	var since []storedRelease
	for _, name := range opts.Since {
		base, err := s.open(ctx, string(name))
		if err != nil {
			return nil, err
		}
		since = append(since, base)
	}
	content := subject.lock.Content
	images := newSince(subject.storedRelease, since, func(r storedRelease) []payload.Image { return r.lock.Content.Images }, imageKey)
	result := &ReportResult{
		Subject: subject.name, Signature: subject.signature, Bytes: payload.Size(images), Unchanged: len(content.Images) - len(images),
		Waivers: newSince(subject.storedRelease, since, func(r storedRelease) []payload.Waiver { return r.lock.Content.Waivers }, waiverKey),
		Files:   newSince(subject.storedRelease, since, sourceFiles, func(f SourceFile) SourceFile { return f }),
	}
	inspector, err := newInspector(s, subject, opts.SBOMs)
	if err != nil {
		return nil, err
	}
	result.Images = inspector.describe(ctx, images)
	return result, ctx.Err()
}

// A reportSubject is a stored release, with the place where its content can be read, if there is one.
type reportSubject struct {
	storedRelease
	content   payload.Reader
	signature *MediaSignature
}

func openSubject(ctx context.Context, s *session, opts ReportOptions) (reportSubject, error) {
	switch named := string(opts.Lock); {
	case named != "" && media.Exists(named):
		opts.Media.Dirs = append([]string{named}, opts.Media.Dirs...)
	case named != "" && (len(opts.Media.Dirs) > 0 || opts.Media.KeyFile != ""):
		return reportSubject{}, report.Usagef("%s is not media, so --media and --media-key do not apply to it", named)
	case named != "":
		return openLockSubject(ctx, s, named)
	}
	m, err := opts.Media.open(s)
	if err != nil {
		return reportSubject{}, err
	}
	return reportSubject{storedRelease{name: m.Dir(), lock: m.Lock(), sources: m.Sources()}, m, &m.signature}, nil
}

func openLockSubject(ctx context.Context, s *session, name string) (reportSubject, error) {
	stored, err := s.open(ctx, name)
	// Apart from media, only a record has sources.
	if err != nil || stored.sources == nil || stored.lock.Placement == nil {
		return reportSubject{storedRelease: stored}, err
	}
	client, err := s.client()
	return reportSubject{storedRelease: stored, content: placedIn(client, stored.lock.Placement)}, err
}

// newSince returns those of a release's items that none of its bases has. It is never nil.
func newSince[T any, K comparable](r storedRelease, bases []storedRelease, items func(storedRelease) []T, key func(T) K) []T {
	known := map[K]bool{}
	for _, base := range bases {
		for _, item := range items(base) {
			known[key(item)] = true
		}
	}
	return slices.DeleteFunc(append([]T{}, items(r)...), func(item T) bool { return known[key(item)] })
}

// imageKey changes with an image's content, and with what is attached to it.
func imageKey(img payload.Image) string {
	key := img.Source.String() + " " + img.Digest.String()
	for _, a := range img.Attachments {
		key += " " + a.Manifests[0].Digest.String()
	}
	return key
}

// waiverKey leaves out lines, which move whenever a file is edited.
func waiverKey(w payload.Waiver) string {
	key := string(w.Code) + "\n" + w.Image + "\n" + w.Reason
	for _, o := range w.Origins {
		key += "\n" + o.File
	}
	return key
}

func sourceFiles(r storedRelease) []SourceFile {
	if r.sources == nil {
		return nil
	}
	documents := slices.Concat(r.sources.Documents, r.sources.Builds, source.FollowedFiles(r.sources))
	for _, c := range r.sources.Charts {
		documents = slices.Concat(documents, []payload.Document{{Path: "charts/" + c.Name + "/chart.tgz", Data: c.Archive}}, c.Values)
	}
	var files []SourceFile
	seen := map[SourceFile]bool{}
	for _, doc := range documents {
		if file := (SourceFile{doc.Path, digest.FromBytes(doc.Data), len(doc.Data)}); !seen[file] {
			files, seen[file] = append(files, file), true
		}
	}
	return files
}
