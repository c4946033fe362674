package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/relmirror/relmirror/payload"
)

const (
	imageSetKind = "ImageSetConfiguration"
	imageSetV1   = "mirror.openshift.io/v1alpha2"
	imageSetV2   = "mirror.openshift.io/v2alpha1"
)

// An imageSet is oc-mirror's ImageSetConfiguration, of either version. A field tagged "ignored" has no effect, and
// gets a note that gives the tag as the reason.
type imageSet struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// ArchiveSize is in GiB.
	ArchiveSize   uint32   `json:"archiveSize"`
	StorageConfig struct{} `json:"storageConfig" ignored:"relmirror asks the mirror what it has, and keeps no other state"`
	Mirror        struct {
		Platform         setPlatform   `json:"platform"`
		Operators        []setOperator `json:"operators"`
		AdditionalImages []setImage    `json:"additionalImages"`
		BlockedImages    []setBlock    `json:"blockedImages"`
		Helm             setHelm       `json:"helm"`
		Samples          struct{}      `json:"samples" ignored:"oc-mirror does nothing with it either; to mirror those images, name them under additionalImages"`
	} `json:"mirror"`
}

// A setRef is an image's name, which may begin with oc-mirror's transport for registries.
type setRef struct{ Image }

func (r *setRef) UnmarshalText(text []byte) error {
	return r.Image.UnmarshalText(bytes.TrimPrefix(text, []byte("docker://")))
}

// A setSource is an image in a registry, or one in an OCI layout, which is written oci://DIR.
type setSource struct {
	setRef
	// written is the layout's path as the file has it, and directory the same from the working directory.
	written   string
	directory PathOrRef
}

func (s *setSource) UnmarshalText(text []byte) error {
	if dir, ok := CatalogDirectory(string(text)); ok {
		s.written, s.directory = dir, PathOrRef(dir)
		return nil
	}
	return s.setRef.UnmarshalText(text)
}

func (s *setSource) rebase(dir string) {
	if s.directory != "" {
		s.directory.rebase(dir)
	}
}

// setPlatforms holds the key by which oc-mirror leaves some platforms of an image out of the mirror.
type setPlatforms struct {
	Platforms struct{} `json:"platforms" ignored:"every platform is copied, so that the mirror need not accept incomplete indexes; --platform trims the images that are named by tag"`
}

type setImage struct {
	Name       setSource `json:"name"`
	TargetRepo string    `json:"targetRepo"`
	TargetTag  string    `json:"targetTag"`
	setPlatforms
}

func (i setImage) Validate() error {
	switch onDisk := i.Name.directory != ""; {
	case !onDisk && i.Name.Ref.IsZero():
		return errors.New(`an image needs the key "name"`)
	case onDisk && !isRepositoryPath(i.repositoryOfDirectory()):
		return fmt.Errorf("%q cannot be the image's path in the mirror: give it a targetRepo in lower case, such as team/app", i.repositoryOfDirectory())
	}
	return validateTag(i.TargetTag)
}

// repositoryOfDirectory returns where oc-mirror puts an image from an OCI layout: without a targetRepo, at the layout's path.
func (i setImage) repositoryOfDirectory() string {
	return cmp.Or(i.TargetRepo, strings.TrimPrefix(path.Clean(i.Name.written), "/"))
}

// addImage adds one of additionalImages to s.
func (d *decoder) addImage(s *Settings, i setImage) {
	img := i.Name.Image
	if img.Directory = string(i.Name.directory); img.Directory != "" {
		img.Ref = payload.Ref{Repo: payload.Repo{Host: payload.LocalHost, Path: i.repositoryOfDirectory()}, Tag: cmp.Or(i.TargetTag, "latest")}
		s.Images = append(s.Images, img)
		return
	}
	if i.TargetTag != "" {
		img.Tags = []string{i.TargetTag}
	}
	s.Images = append(s.Images, img)
	d.retarget(s, img, i.TargetRepo)
}

// A setBlock is an unanchored regular expression.
type setBlock struct {
	Name string `json:"name"`
}

func (b setBlock) Validate() error {
	if b.Name == "" {
		return errors.New(`an entry of blockedImages needs the key "name"`)
	}
	if _, err := regexp.Compile(b.Name); err != nil {
		return fmt.Errorf("%q under blockedImages is not a regular expression: %w", b.Name, err)
	}
	return nil
}

// ignore notes a key that is set and has no effect.
func (d *decoder) ignore(e entry, reason string) {
	if value := d.resolveAlias(e.value); value != nil && !isNull(value) && (len(value.Content) > 0 || value.Value != "") {
		d.note(e.key.Line, e.key.Value+" is not needed, and is ignored: "+reason)
	}
}

// isImageSet reports whether the file is one of oc-mirror's, if perhaps of a kind that is not read.
func isImageSet(root *yaml.Node) bool {
	kind := lookup(root, "kind")
	return kind != nil && strings.HasSuffix(kind.Value, imageSetKind)
}

// imageSet adds what an ImageSetConfiguration asks for to s.
func (d *decoder) imageSet(root *yaml.Node, s *Settings) {
	if kind := lookup(root, "kind"); kind.Value != imageSetKind {
		d.fail(kind, "relmirror does not support a "+kind.Value, "to delete images, use relmirror prune, which deletes the release records that sync --publish has stored, with their images")
		return
	}
	if version := lookup(root, "apiVersion"); version == nil || (version.Value != imageSetV1 && version.Value != imageSetV2) {
		d.fail(cmp.Or(version, root), "an "+imageSetKind+" needs the apiVersion "+imageSetV2+" or "+imageSetV1, "")
		return
	}
	var set imageSet
	d.anyCase = true // As in oc-mirror, which decodes the file as JSON.
	d.decode(root, reflect.ValueOf(&set).Elem())
	s.VolumeSize = cmp.Or(Size(set.ArchiveSize)<<30, s.VolumeSize)
	set.Mirror.Platform.addTo(s)
	set.Mirror.Helm.addTo(s)
	d.addCatalogs(s, set.Mirror.Operators, set.APIVersion == imageSetV1)
	for _, img := range set.Mirror.AdditionalImages {
		d.addImage(s, img)
	}
	for _, blocked := range set.Mirror.BlockedImages {
		s.Exclude = append(s.Exclude, payload.Pattern("regexp="+blocked.Name))
	}
}

// retarget turns targetCatalog or targetRepo into a map rule.
func (d *decoder) retarget(s *Settings, img Image, target string) {
	rule := payload.MapRule{Source: img.Ref.Repo.String(), Target: target}
	if target == "" || slices.Contains(s.Map, rule) {
		return
	}
	if slices.ContainsFunc(s.Map, func(other payload.MapRule) bool { return other.Source == rule.Source }) {
		d.fail(&yaml.Node{Line: img.Origin.Line}, "a second targetCatalog or targetRepo for "+rule.Source+" is not supported",
			"give all images of one repository the same target")
	}
	s.Map = append(s.Map, rule)
}
