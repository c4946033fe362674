package olm

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/internal/layers"
	"github.com/relmirror/relmirror/payload/scan"
)

// A bundleReader finds the images of one bundle.
type bundleReader struct {
	reader payload.Reader
	scan   scan.Options
	object object
	// skipSamples is as in [Selection].
	skipSamples bool
	// origin is the bundle's place in the catalog.
	origin payload.Origin

	images   []payload.Image
	problems payload.Problems
}

func (b *bundleReader) read(ctx context.Context) error {
	var image payload.Image
	if b.object.Image != "" && b.declare(b.object.Image, "image", payload.RoleBundle) {
		image = b.images[0]
	}
	for i, related := range b.object.RelatedImages {
		if related.Image != "" && related.Image != b.object.Image {
			b.declare(related.Image, fmt.Sprintf("relatedImages[%d].image", i), payload.RoleRelatedImage)
		}
	}
	manifests, err := b.inlineManifests()
	if err != nil {
		return layers.Malformed(fmt.Errorf("bundle %s: %w", b.object.Name, err))
	}
	if len(manifests) > 0 {
		return b.scanManifests(ctx, manifests, b.inCatalog)
	}
	if image.Source.IsZero() {
		return nil
	}
	if manifests, err = b.pullManifests(ctx, image.Source); err != nil {
		// The other bundles are still read, so that one run names all that are missing.
		b.problems = append(b.problems, layers.Problem(image, err))
		return ctx.Err()
	}
	return b.scanManifests(ctx, manifests, func(origins []payload.Origin) []payload.Origin { return layers.Within(image.Source, origins) })
}

func (b *bundleReader) declare(name, field string, role payload.Role) bool {
	origin := b.origin
	origin.Field, origin.Role = field, role
	// Operators that mount an image, such as a model, list it with the scheme that their own resources use.
	ref, err := payload.ParseRef(strings.TrimPrefix(strings.TrimPrefix(name, "oci://"), "docker://"))
	if err != nil {
		b.problems = append(b.problems, payload.Problem{
			Severity: payload.Finding, Code: payload.CodeInvalid, Image: name, Origins: []payload.Origin{origin},
			Message: fmt.Sprintf("bundle %s cannot pull it: %v", b.object.Name, err), Err: err,
			Hint: fmt.Sprintf("choose another version of package %s; or, to go on without the image, pass --exclude %q", b.object.Package, name),
		})
		return false
	}
	b.images = append(b.images, payload.Image{Source: ref, Origins: []payload.Origin{origin}})
	return true
}

// inlineManifests returns the manifests that older catalogs carry, and that OLM then installs from.
func (b *bundleReader) inlineManifests() ([]payload.Document, error) {
	var manifests []payload.Document
	for i, property := range b.object.Properties {
		if property.Type != propertyManifest {
			continue
		}
		var value struct{ Data []byte }
		if err := json.Unmarshal(property.Value, &value); err != nil {
			return nil, fmt.Errorf("property %s: %w", property.Type, err)
		}
		if len(value.Data) > 0 {
			manifests = append(manifests, payload.Document{Path: fmt.Sprintf("properties-%d.yaml", i), Data: value.Data})
		}
	}
	return manifests, nil
}

func (b *bundleReader) inCatalog(origins []payload.Origin) []payload.Origin {
	placed := make([]payload.Origin, len(origins))
	for i, o := range origins {
		o.File, o.Line = b.origin.File, 0
		placed[i] = o
	}
	return placed
}

func (b *bundleReader) pullManifests(ctx context.Context, ref payload.Ref) ([]payload.Document, error) {
	root, err := layers.Open(ctx, b.reader, ref)
	if err != nil {
		return nil, err
	}
	b.images[0].Digest = root.Digest
	config, err := root.Images[0].Config(ctx)
	if err != nil {
		return nil, err
	}
	dir := "manifests"
	if label := config.Config.Labels["operators.operatorframework.io.bundle.manifests.v1"]; label != "" {
		dir = layers.Clean(label)
	}
	files := layers.Collector{Limit: b.scan.Limits.OrDefault().FileSize}
	err = root.Images[0].Walk(ctx, func(f layers.File) error {
		if !f.Regular() || !strings.HasPrefix(f.Path, dir+"/") {
			return nil
		}
		return files.Add(f)
	})
	if err == nil && len(files.Documents) == 0 {
		b.problems = append(b.problems, b.images[0].Problem(payload.Warning, CodeUndeclared,
			"the bundle has nothing in /"+dir+", so only its relatedImages are mirrored", ""))
	}
	return files.Documents, err
}

// scanManifests adds the images that the manifests name and relatedImages does not.
func (b *bundleReader) scanManifests(ctx context.Context, manifests []payload.Document, place func([]payload.Origin) []payload.Origin) error {
	opts := b.scan
	opts.LastKeyWins = true
	found, err := scan.Scan(ctx, manifests, opts)
	if err != nil {
		return fmt.Errorf("bundle %s: %w", b.object.Name, err)
	}
	for _, p := range found.Problems() {
		p.Severity, p.Origins, p.Hint = min(p.Severity, payload.Warning), place(p.Origins), ""
		b.problems = append(b.problems, p)
	}
	declared := map[payload.Ref]bool{}
	for _, img := range b.images {
		declared[img.Source.Pulled()] = true
	}
	for _, img := range found.Images() {
		if declared[img.Source.Pulled()] {
			continue
		}
		if img.Origins = place(img.Origins); b.skipSamples {
			img.Origins = slices.DeleteFunc(img.Origins, isSample)
		}
		if len(img.Origins) == 0 {
			continue
		}
		for i, o := range img.Origins {
			// OLM only displays a bundle's annotations, so a name that is gone upstream goes unnoticed in them.
			img.Origins[i].Guess = o.Guess || o.Role == payload.RoleAnnotation || isSample(o)
		}
		b.images = append(b.images, img)
		message := "bundle " + b.object.Name + " names it and its relatedImages do not; it is mirrored too"
		if img.Guess() {
			message += " if its registry has it"
		}
		b.problems = append(b.problems, img.Problem(payload.Warning, CodeUndeclared, message, ""))
	}
	return nil
}

// isSample reports whether the place is in a ClusterServiceVersion's own annotations, such as alm-examples.
func isSample(o payload.Origin) bool {
	return strings.HasPrefix(o.Object, "ClusterServiceVersion") && strings.HasPrefix(o.Field, "metadata.annotations")
}
