package openshift

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/internal/layers"
	"github.com/relmirror/relmirror/payload/scan"
)

const (
	manifestsDir        = "release-manifests"
	imageReferencesName = "image-references"
	imageReferencesPath = manifestsDir + "/" + imageReferencesName
)

// Options adjust [Read]. The zero value works.
type Options struct {
	// Client fetches signatures. The default is [http.DefaultClient].
	Client *http.Client
	// Keys are OpenPGP public keys, armored or binary. They replace the payload's own, and make a
	// signature by one of them required.
	Keys [][]byte
	// Stores are the URLs of signature stores. They replace the payload's own.
	Stores []string
	// Scan shapes the search of the payload's manifests for foreign images.
	Scan scan.Options
	// Origin is where the release was named.
	Origin payload.Origin
	// NoBootImages leaves out the KubeVirt boot disks.
	NoBootImages bool
}

// A Result is one release.
type Result struct {
	Release payload.Release
	// Images are the release image, its components, its boot images and, unless it is a vendor's, its foreign images.
	Images []payload.Image
	// Problems did not stop the reading. The images outside the payload are in Release, as Foreign and Unapplied.
	Problems payload.Problems
}

// Read reads the release image ref. Of each platform it downloads the last layer only.
// The error is a [payload.Problem].
func Read(ctx context.Context, r payload.Reader, ref payload.Ref, opts Options) (*Result, error) {
	origin := opts.Origin
	origin.File, origin.Role = cmp.Or(origin.File, ref.String()), payload.RoleRelease
	rel := &release{opts: opts, image: payload.Image{Source: ref, Kind: payload.KindRelease, Origins: []payload.Origin{origin}}}
	if err := rel.read(ctx, r); err != nil {
		return nil, layers.Problem(rel.image, err)
	}
	if rel.Release.Vendor = isVendorRelease(rel.Release); !rel.Release.Vendor {
		rel.Images = append(rel.Images, rel.Release.Foreign...)
	}
	rel.Images = payload.Merge([]payload.Image{rel.image}, rel.Images)
	return &rel.Result, nil
}

// A release is a Result in the making.
type release struct {
	Result
	opts  Options
	image payload.Image
	// tag begins the tags of the components.
	tag string
	// aliases are the names of boot images that are no components: further names, or those of images that are left out.
	aliases []payload.Ref
}

// A platform is the manifests of one platform of a release.
type platform struct {
	arch  string
	files []payload.Document
	refs  object
}

func (rel *release) read(ctx context.Context, r payload.Reader) error {
	root, err := layers.Open(ctx, r, rel.image.Source)
	if err != nil {
		return err
	}
	platforms, err := rel.readPlatforms(ctx, root)
	if err != nil {
		return err
	}
	version, arch := platforms[0].refs.Metadata.Name, platforms[0].arch
	if root.Index {
		arch = "multi"
	}
	rel.image.Digest = root.Digest
	rel.Release = payload.Release{Source: rel.image.Source, Digest: root.Digest, Version: version}
	if rel.tag = rel.image.Source.Tag; rel.tag == "" {
		rel.tag = joinTag(version, arch)
		rel.image.Tags = []string{rel.tag}
	}
	for _, v := range platforms {
		if err := rel.addComponents(v); err != nil {
			return err
		}
		if err := rel.addBootImages(v); err != nil {
			return err
		}
	}
	slices.SortFunc(rel.Release.Components, func(a, b payload.Component) int { return cmp.Compare(a.Name, b.Name) })
	if err := rel.findForeign(ctx, platforms); err != nil {
		return err
	}
	if err := rel.addPolicies(platforms[0].files); err != nil {
		return err
	}
	return rel.addSignatures(ctx, platforms[0].files)
}

// readPlatforms reads every platform, since nothing forces them to list the same components.
func (rel *release) readPlatforms(ctx context.Context, root *layers.Root) ([]platform, error) {
	var platforms []platform
	seen := map[digest.Digest]bool{}
	for _, img := range root.Images {
		if len(img.Manifest.Layers) == 0 {
			return nil, errNoRelease
		}
		last := img.Manifest.Layers[len(img.Manifest.Layers)-1]
		if seen[last.Digest] {
			continue
		}
		seen[last.Digest] = true
		config, err := img.Config(ctx)
		if err != nil {
			return nil, err
		}
		files := layers.Collector{Limit: rel.opts.Scan.Limits.OrDefault().FileSize}
		_, err = img.WalkLayer(ctx, last, func(f layers.File) error {
			if !f.Regular() || !strings.HasPrefix(f.Path, manifestsDir+"/") {
				return nil
			}
			return files.Add(f)
		})
		if err != nil {
			return nil, err
		}
		v, err := newPlatform(config.Architecture, files.Documents)
		if err != nil {
			return nil, err
		}
		platforms = append(platforms, v)
	}
	return platforms, nil
}

var errNoRelease = payload.Problem{
	Severity: payload.BadInput, Code: payload.CodeUnreadable,
	Message: "not an OpenShift release: its last layer has no " + imageReferencesPath,
	Hint:    "to mirror an ordinary image, use --image",
}

// releaseArch has the architectures that release tags spell differently from Go.
var releaseArch = map[string]string{"amd64": "x86_64", "arm64": "aarch64"}

func newPlatform(arch string, files []payload.Document) (platform, error) {
	i := slices.IndexFunc(files, func(f payload.Document) bool { return f.Path == imageReferencesPath })
	if i < 0 {
		return platform{}, errNoRelease
	}
	refs, err := parseImageStream(files[i])
	if err == nil && refs.Metadata.Name == "" {
		err = errors.New("it names no version")
	}
	if err != nil {
		return platform{}, layers.Malformed(fmt.Errorf("%s: %w", imageReferencesPath, err))
	}
	return platform{arch: cmp.Or(releaseArch[arch], arch), files: slices.Delete(files, i, i+1), refs: refs}, nil
}

func (rel *release) addComponents(v platform) error {
	for _, tag := range v.refs.Spec.Tags {
		ref, err := tag.image()
		if err != nil {
			return layers.Malformed(fmt.Errorf("%s: %w", imageReferencesPath, err))
		}
		rel.addComponent(v, imageReferencesPath, payload.RoleComponent, payload.Component{
			Name: tag.Name, Image: ref,
			Repository: tag.Annotations["io.openshift.build.source-location"],
			Commit:     tag.Annotations["io.openshift.build.commit.id"],
		})
	}
	return nil
}

func (rel *release) addComponent(v platform, file string, role payload.Role, c payload.Component) {
	if i := slices.IndexFunc(rel.Release.Components, func(have payload.Component) bool { return have.Name == c.Name }); i >= 0 {
		if rel.Release.Components[i].Image == c.Image {
			return
		}
		c.Name += "-" + v.arch
	}
	img := payload.Image{
		Source: c.Image, Kind: payload.KindComponent, Tags: []string{joinTag(rel.tag, c.Name)},
		Origins: []payload.Origin{{File: layers.FileName(rel.image.Source, file), Field: c.Name, Role: role}},
	}
	if c.Image.Digest == "" {
		rel.Problems = append(rel.Problems, img.Problem(payload.Warning, CodeUnpinned,
			"the OpenShift release names its component "+c.Name+" by tag, so its signature does not cover it", ""))
	}
	rel.Release.Components = append(rel.Release.Components, c)
	rel.Images = append(rel.Images, img)
}

var notInTag = regexp.MustCompile(`^\W|[^\w.-]`)

// joinTag returns "prefix-name" as a valid tag. One that is too long ends in a hash of the whole.
func joinTag(prefix, name string) string {
	const maxLength, hashLength = 128, 12
	tag := notInTag.ReplaceAllString(prefix+"-"+name, "_")
	if len(tag) <= maxLength {
		return tag
	}
	return tag[:maxLength-hashLength-1] + "-" + digest.FromString(tag).Encoded()[:hashLength]
}
