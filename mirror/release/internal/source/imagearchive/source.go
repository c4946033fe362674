package imagearchive

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/internal/manifest"
	"github.com/relmirror/relmirror/mirror/release/internal/files"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
)

// codeArchive marks an image that goes to the mirror otherwise than its archive suggests.
const codeArchive payload.Code = "image-archive"

// Kind takes a layout or an archive of images among the local sources.
var Kind = source.Kind{Open: func(path string, info fs.FileInfo) source.Source {
	if info.IsDir() && files.Exists(filepath.Join(path, ocispec.ImageLayoutFile)) || !info.IsDir() && isImageTar(path) {
		return Source(path)
	}
	return nil
}}

// A Source is the path of a layout or an archive. It yields each image under the name that it carries there.
type Source string

// Key implements [source.Source].
func (s Source) Key() string { return files.RealPath(string(s)) }

// Read implements [source.Source].
func (s Source) Read(ctx context.Context, env source.Env) (source.Yield, error) {
	platforms, _ := manifest.Select(env.Options.Platforms) // The copy reports a malformed one.
	archive, err := Open(ctx, string(s), env.Limits)
	if err != nil {
		return source.Yield{}, report.UnreadableAt(string(s), files.Cause(err))
	}
	env.CloseLater(archive)
	r := &reader{archive: archive, path: string(s), base: filepath.Base(s.Key()), platforms: platforms, pins: env.Pins}
	roots := archive.Roots()
	if len(roots) == 0 {
		r.report(payload.Warning, report.CodeNoImage, "", "the archive holds no image", "check the command that wrote it")
	}
	// Named entries go first, so that a part of one is known as such when the index lists it again with no name.
	unnamed := func(d ocispec.Descriptor) bool { return carriedName(d) == "" }
	for _, root := range slices.DeleteFunc(slices.Clone(roots), unnamed) {
		r.add(root)
	}
	for _, root := range slices.Backward(roots) {
		if unnamed(root) && !slices.ContainsFunc(r.Artifacts, func(a payload.Artifact) bool { return a.Content[root.Digest] != nil }) {
			r.add(root)
		}
	}
	return r.Yield, nil
}

type reader struct {
	source.Yield
	archive *Archive
	// path is the archive as the user named it, and base its last element.
	path, base string
	platforms  manifest.Selection
	pins       *source.Pins
}

func (r *reader) report(severity payload.Severity, code payload.Code, image, message, hint string) {
	problem := report.At(r.path, severity, code, message, hint)
	problem.Image = image
	r.Report(problem)
}

func (r *reader) add(root ocispec.Descriptor) {
	if r.isAttachment(root) {
		r.report(payload.Warning, codeArchive, "", fmt.Sprintf("the signature or attestation %s is not copied", root.Digest),
			"to mirror it, take its image from a registry")
		return
	}
	name, err := r.nameOf(root)
	if err != nil {
		r.report(payload.BadInput, payload.CodeInvalid, carriedName(root), err.Error(), "save the image again under a valid name")
		return
	}
	artifact, lacking, err := r.archive.trimmed(name, root, r.platforms)
	if err != nil {
		for _, problem := range payload.AsProblems(err, payload.BadInput, payload.CodeUnreadable) {
			problem.Origins = []payload.Origin{{File: r.path}}
			problem.Image, problem.Hint = name.String(), cmp.Or(problem.Hint, "save or copy the archive again")
			r.Report(problem)
		}
		return
	}
	if len(lacking) > 0 {
		r.report(payload.Warning, codeArchive, name.String(),
			"the archive lacks "+strings.Join(lacking, ", ")+", so the image is copied without them and has another digest in the mirror",
			"save all platforms, as ctr images export --all-platforms does, or choose those that it has with --platform")
	}
	r.checkPin(name, root.Digest)
	origin := payload.Origin{File: r.base, Role: payload.RoleListed, Why: "the archive holds it"}
	r.Images = append(r.Images, payload.Image{Source: name, Digest: root.Digest, Origins: []payload.Origin{origin}})
	r.Artifacts = append(r.Artifacts, artifact)
}

// isAttachment reports whether root is about another image, as cosign, Hauler or the OCI referrers of a layout are.
func (r *reader) isAttachment(root ocispec.Descriptor) bool {
	if kind, isCosigns := strings.CutPrefix(root.Annotations["kind"], "dev.cosignproject.cosign/"); isCosigns {
		return !strings.HasPrefix(kind, "image")
	}
	var content struct{ Subject *ocispec.Descriptor }
	data, err := r.archive.readBlob(root.Digest)
	return err == nil && carriedName(root) == "" && json.Unmarshal(data, &content) == nil && content.Subject != nil
}

func (r *reader) checkPin(name payload.Ref, d digest.Digest) {
	if r.pins == nil {
		return
	}
	if locked, ok := r.pins.Images[name]; ok && source.UpstreamDigest(locked) != d {
		r.report(payload.BadInput, payload.CodeNotLocked, name.String(),
			fmt.Sprintf("the archive holds %s, and the lock says %s", d, source.UpstreamDigest(locked)), r.pins.Hint)
	}
}

// fullNameKey is the annotation in which Docker and containerd keep a whole name. The standard one may hold a tag alone.
const fullNameKey = "io.containerd.image.name"

func carriedName(root ocispec.Descriptor) string {
	return cmp.Or(root.Annotations[fullNameKey], root.Annotations[ocispec.AnnotationRefName])
}

var (
	archiveExtension = regexp.MustCompile(`(\.(oci|tar|tgz|gz|zst))+$`)
	notInName        = regexp.MustCompile(`[^a-z0-9]+`)
)

// nameOf returns the name that root carries. An image with no repository is named after its archive, with a warning.
func (r *reader) nameOf(root ocispec.Descriptor) (payload.Ref, error) {
	carried := carriedName(root)
	if strings.ContainsAny(carried, "/:") {
		return payload.ParseRef(carried)
	}
	repo := strings.Trim(notInName.ReplaceAllString(archiveExtension.ReplaceAllString(strings.ToLower(r.base), ""), "-"), "-")
	version := "@" + root.Digest.String()
	if carried != "" {
		version = ":" + carried
	}
	name, err := payload.ParseRef(payload.LocalHost + "/" + cmp.Or(repo, "images") + version)
	if err == nil {
		r.report(payload.Warning, codeArchive, name.String(),
			"the archive gives no repository for this image, so it is named after the archive, and no manifest is pointed at it",
			"save it with its full name, as in: skopeo copy docker://HOST/PATH:TAG oci:DIR:HOST/PATH:TAG")
	}
	return name, err
}
