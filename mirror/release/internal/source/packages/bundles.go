package packages

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"sigs.k8s.io/yaml"

	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
)

const (
	tektonKind, tektonName = "dev.tekton.image.kind", "dev.tekton.image.name"

	carvelLabel = "dev.carvel.imgpkg.bundle"
	carvelLock  = ".imgpkg/images.yml"
)

// readTekton reads a Tekton bundle, which has one Task, Pipeline or StepAction in each layer.
func readTekton(ctx context.Context, env source.Env, p pkg, content *content) (source.Yield, error) {
	var objects []payload.Document
	for _, layer := range content.Layers {
		if layer.Annotations[tektonKind] == "" {
			continue
		}
		name := path.Join("/", layer.Annotations[tektonKind], layer.Annotations[tektonName]+".yaml")[1:]
		files, err := content.files(ctx, layer, name, func(string) bool { return true })
		if err != nil {
			return source.Yield{}, err
		}
		if len(files) > 0 { // Tekton reads the first, whatever its name.
			objects = append(objects, payload.Document{Path: name, Data: files[0].Data})
		}
	}
	if objects == nil {
		return source.Yield{}, nil
	}
	y, err := p.scan(ctx, env, objects, "a Tekton bundle holds it")
	for _, img := range y.Images {
		if formatOf(img) != nil {
			y.Further = append(y.Further, p.within(img))
		}
	}
	y.Report(p.nested("Tekton", fmt.Sprintf("save the object with `tkn bundle list %s -o yaml`, and use that file in place of the outer bundle", p.parent))...)
	return y, err
}

// readCarvel reads an imgpkg bundle. Its lock lists its images by digest, and those may be bundles too, as the
// packages of a package repository are.
func readCarvel(ctx context.Context, env source.Env, p pkg, content *content) (y source.Yield, _ error) {
	if isBundle, err := content.hasLabel(ctx, carvelLabel); err != nil || !isBundle && !p.parent.IsZero() {
		return y, err
	}
	var files []payload.Document
	for _, layer := range content.Layers {
		found, err := content.files(ctx, layer, "", func(name string) bool {
			return name == carvelLock || strings.HasPrefix(name, "packages/") && (path.Ext(name) == ".yml" || path.Ext(name) == ".yaml")
		})
		if err != nil {
			return y, err
		}
		files = append(files, found...)
	}
	locked, replaced, err := p.imagesLock(files)
	if err != nil {
		return y, err
	}
	files = slices.DeleteFunc(files, func(f payload.Document) bool { return f.Path == carvelLock })
	inPackages, err := p.scan(ctx, env, files, "a Carvel package repository holds it")
	unlocked := slices.DeleteFunc(inPackages.Images, func(img payload.Image) bool { return formatOf(img) == nil || replaced[img.Source] })
	y.Images = payload.Merge(locked, unlocked)
	for _, img := range y.Images {
		y.Further = append(y.Further, p.within(img))
	}
	y.Report(p.nested("kapp-controller", fmt.Sprintf("unpack the outer bundle with `imgpkg pull -b %s -o DIR`, and use the files of DIR in its place", p.parent))...)
	return y, err
}

// imagesLock returns the images of the lock among files, and the names in the bundle's manifests that they replace.
func (p pkg) imagesLock(files []payload.Document) (images []payload.Image, replaced map[payload.Ref]bool, _ error) {
	var lock struct {
		Images []struct {
			Image       string
			Annotations map[string]string
		}
	}
	for _, f := range files {
		if f.Path != carvelLock {
			continue
		}
		if err := yaml.Unmarshal(f.Data, &lock); err != nil {
			return nil, nil, fmt.Errorf("%s: %w", carvelLock, err)
		}
	}
	replaced = map[payload.Ref]bool{}
	for i, entry := range lock.Images {
		ref, err := payload.ParseRef(entry.Image)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", carvelLock, err)
		}
		images = append(images, payload.Image{Source: ref, Origins: []payload.Origin{{
			File: p.fileName(carvelLock), Field: fmt.Sprintf("images[%d].image", i), Role: payload.RoleRelatedImage, Why: "a Carvel bundle lists it in its lock",
		}}})
		if id, err := payload.ParseRef(entry.Annotations["kbld.carvel.dev/id"]); err == nil {
			replaced[id] = true
		}
	}
	return images, replaced, nil
}

func (c *content) hasLabel(ctx context.Context, label string) (bool, error) {
	if c.Config == nil {
		return false, nil
	}
	blob, err := c.reader.Blob(ctx, c.repo, *c.Config)
	if err != nil {
		return false, err
	}
	defer blob.Close()
	data, err := io.ReadAll(io.LimitReader(blob, c.limit))
	var config ocispec.Image
	_ = json.Unmarshal(data, &config) // Another kind of configuration has no labels.
	_, found := config.Config.Labels[label]
	return found, err
}
