package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/internal/manifest"
	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/mirror/media"
	"github.com/relmirror/relmirror/mirror/release/internal/attached"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/payload"
)

const codeNotAtHand payload.Code = "content-not-at-hand"

const concurrentInspects = 16

// An inspector adds to what a lock says of an image that which only its content shows.
type inspector struct {
	// content is nil for a lock file, and sboms where none are wanted.
	content payload.Reader
	sboms   *os.Root
	// isDelta is set if content leaves out blobs by design.
	isDelta  bool
	releases map[digest.Digest][]SignedRelease
	limit    int64
	report   *report.Report
}

func newInspector(s *session, subject reportSubject, sbomDir string) (*inspector, error) {
	in := &inspector{content: subject.content, releases: signedReleases(subject.lock.Content), limit: s.env.Limits.FileSize, report: s.report}
	if m, ok := subject.content.(*openMedia); ok {
		omitted, _ := m.Omitted()
		in.isDelta = omitted > 0
	}
	switch {
	case in.content == nil && sbomDir != "":
		return nil, report.Usagef("%s lists SBOMs but does not hold them: give --sboms with media or a release record", subject.name)
	case in.content == nil:
		s.report.Add(report.At(subject.name, payload.Warning, codeNotAtHand,
			"a lock file holds no images and no source files, so platforms and checksums are left out, and an SBOM inside an attestation counts as an attestation",
			"run report on the media or the release record for those"))
		return in, nil
	case sbomDir == "":
		return in, nil
	}
	err := os.MkdirAll(sbomDir, 0o755)
	if err == nil {
		in.sboms, err = os.OpenRoot(sbomDir)
	}
	if err != nil {
		return nil, report.Usagef("--sboms: %v", err)
	}
	s.onEnd(func() { in.sboms.Close() })
	return in, nil
}

// signedReleases returns, for each digest, the OpenShift versions with a verified signature that cover it.
func signedReleases(content payload.Inventory) map[digest.Digest][]SignedRelease {
	versions := map[digest.Digest][]SignedRelease{}
	for _, r := range content.Releases {
		if len(r.Signatures) == 0 {
			continue
		}
		for _, d := range append(convert(r.Components, func(c payload.Component) digest.Digest { return c.Image.Digest }), r.Digest) {
			if !slices.ContainsFunc(versions[d], func(s SignedRelease) bool { return s.Version == r.Version }) {
				versions[d] = append(versions[d], SignedRelease{Version: r.Version, Keys: append([]string{}, r.SigningKeys...)})
			}
		}
	}
	return versions
}

func (in *inspector) describe(ctx context.Context, images []payload.Image) []ImageReport {
	type described struct {
		ImageReport
		err error
	}
	all, _ := work.Map(images, concurrentInspects, func(img payload.Image) (described, error) {
		platforms, platformErr := in.platforms(ctx, img)
		documents, documentErr := in.documents(ctx, img)
		return described{ImageReport{
			Source: img.Source, Kind: img.Kind, Digest: img.Digest, UpstreamDigest: img.UpstreamDigest,
			Platforms: append([]string{}, platforms...), Bytes: payload.Size([]payload.Image{img}), Origins: img.Origins,
			Attachments: documents, Signers: append([]payload.Signer{}, img.Signers...), SignedReleases: in.releases[img.Digest],
		}, cmp.Or(documentErr, platformErr)}, nil
	})
	reports := make([]ImageReport, len(all))
	for i, d := range all {
		if reports[i] = d.ImageReport; d.err != nil && ctx.Err() == nil {
			in.report.Add(in.explain(images[i], d.err)...)
		}
	}
	return reports
}

func (in *inspector) explain(img payload.Image, err error) payload.Problems {
	if in.isDelta && errors.Is(err, payload.ErrNotFound) && !media.IsDamage(err) {
		return payload.Problems{img.Problem(payload.Warning, codeNotAtHand,
			"this media is a delta that leaves out the image's configuration or one of its SBOMs, so the report lacks its platform or that SBOM",
			"add the earlier media that it builds on as another --media, or report only what is new with --since")}
	}
	problems := payload.Classify(err, payload.Failure, payload.CodeDamaged)
	for i := range problems {
		problems[i].Image = img.Source.String()
	}
	return problems
}

func (in *inspector) platforms(ctx context.Context, img payload.Image) ([]string, error) {
	root := img.Manifests[0]
	switch {
	case in.content == nil:
	case len(root.Children) > 0:
		index, err := in.manifest(ctx, img, root.Digest)
		if err != nil {
			return nil, err
		}
		return index.Platforms(), nil
	case len(root.Blobs) > 0 && manifest.IsImageConfig(root.Blobs[0]):
		data, err := in.blob(ctx, img, root.Blobs[0])
		if name := manifest.PlatformName(new(manifest.ParseConfig(data).Platform)); name != "" {
			return []string{name}, nil
		}
		return nil, err
	}
	return nil, nil
}

// documents lists what is attached to an image, and the attestations that BuildKit put in its index. It returns all
// that it can beside the first error.
func (in *inspector) documents(ctx context.Context, img payload.Image) ([]AttachedDocument, error) {
	attachments := slices.Clone(img.Attachments)
	for _, m := range img.Manifests[1:] {
		if slices.ContainsFunc(m.Blobs, func(b ocispec.Descriptor) bool { return b.MediaType == attached.InToto }) {
			attachments = append(attachments, payload.Attachment{Subject: img.Digest, Manifests: []payload.Manifest{m}})
		}
	}
	documents := []AttachedDocument{}
	var failed error
	for _, a := range attachments {
		for _, m := range a.Manifests {
			layers, err := in.layers(ctx, img, m)
			failed = cmp.Or(failed, err)
			for _, layer := range layers {
				kind, documentType := attached.Classify(a.Tag, a.Manifests[0].Descriptor, layer)
				doc := AttachedDocument{Kind: AttachmentKind(kind), Type: documentType, Subject: a.Subject, Digest: layer.Digest}
				if kind == attached.SBOM && in.sboms != nil {
					doc.File, err = in.writeSBOM(ctx, img, layer)
					failed = cmp.Or(failed, err)
				}
				documents = append(documents, doc)
			}
		}
	}
	return documents, failed
}

// layers returns a manifest's layers, with their annotations if the manifest can be read.
func (in *inspector) layers(ctx context.Context, img payload.Image, m payload.Manifest) ([]ocispec.Descriptor, error) {
	locked := m.Blobs
	if len(locked) > 1 {
		locked = locked[1:] // The first is the configuration.
	}
	if in.content == nil || len(locked) == 0 {
		return locked, nil
	}
	doc, err := in.manifest(ctx, img, m.Digest)
	if err != nil || len(doc.Layers) == 0 {
		return locked, err
	}
	return doc.Layers, nil
}

// writeSBOM names the file after the image's repository and digest, and the SBOM's own digest.
func (in *inspector) writeSBOM(ctx context.Context, img payload.Image, layer ocispec.Descriptor) (string, error) {
	data, err := in.blob(ctx, img, layer)
	if err != nil {
		return "", err
	}
	data = attached.Unwrap(data)
	repo := strings.NewReplacer("/", "_", ":", "_").Replace(img.Source.Repo.String())
	name := fmt.Sprintf("%.180s_%.12s_%.12s%s", repo, img.Digest.Encoded(), layer.Digest.Encoded(), attached.Extension(data))
	if err := in.sboms.WriteFile(name, data, 0o644); err != nil {
		return "", err
	}
	return filepath.Join(in.sboms.Name(), name), nil
}

func (in *inspector) manifest(ctx context.Context, img payload.Image, d digest.Digest) (*manifest.Document, error) {
	_, body, err := in.content.Manifest(ctx, payload.Ref{Repo: img.Source.Repo, Digest: d})
	if err != nil {
		return nil, err
	}
	return manifest.Parse(body)
}

func (in *inspector) blob(ctx context.Context, img payload.Image, d ocispec.Descriptor) ([]byte, error) {
	if d.Size > in.limit {
		return nil, img.Problem(payload.BadInput, payload.CodeLimit,
			fmt.Sprintf("%s has %d bytes, and the limit is %d", d.Digest, d.Size, in.limit), "raise the limit with --max-file-size")
	}
	return manifest.ReadBlob(ctx, in.content, img.Source.Repo, d)
}
