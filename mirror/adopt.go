package mirror

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/internal/manifest"
	"github.com/relmirror/relmirror/payload"
)

// A tag in a mirror that oc-mirror filled has no keep tag to say where its image came from. The oc-mirror layout
// works that out from the image itself, so that it can refresh such a tag and still refuse to replace somebody's own.

// copiedByOtherTool reports whether old, which a tag of j's names in the mirror, is an earlier image of j's source.
func (t *tagger) copiedByOtherTool(ctx context.Context, j *job, old digest.Digest) (bool, error) {
	own := t.dst.names.KeepTag(j.image.Source.Repo, old)
	fromOtherSource, err := t.dst.findKeepTag(ctx, j.repo, own, func(k payload.KeepTag) (bool, error) { return t.dst.hadKeepTag(ctx, j.repo, k) })
	if fromOtherSource || err != nil {
		return false, err
	}
	before, err := t.writer.content.traits(ctx, t.inMirror(j), old)
	if err != nil {
		return false, err
	}
	after, err := t.writer.content.traits(ctx, j.item, j.image.Digest)
	if err != nil || slices.ContainsFunc(before, func(trait string) bool { return slices.Contains(after, trait) }) {
		return err == nil, err
	}
	// Media has only the new image, so there two images that say nothing about themselves get the benefit of the doubt.
	if t.stored {
		return len(before)+len(after) == 0, nil
	}
	if _, err = j.from.head(ctx, j.at(old)); errors.Is(err, payload.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

// namingLabels say what an image is, and stay the same from one build to the next. The last marks an operator catalog.
var namingLabels = []string{
	"name", "com.redhat.component", ocispec.AnnotationSource, ocispec.AnnotationTitle, "operators.operatorframework.io.index.configs.v1",
}

// traits returns what two builds of one image have in common: its naming labels and its command. An index has those of
// its first image.
func (c *contentReader) traits(ctx context.Context, it *item, d digest.Digest) (traits []string, _ error) {
	doc, err := c.document(ctx, it, d)
	if err != nil {
		return nil, err
	}
	if children := doc.Describe(d).Children; len(children) > 0 {
		return c.traits(ctx, it, children[0])
	}
	if doc.Config == nil || !manifest.IsImageConfig(*doc.Config) {
		return nil, nil
	}
	data, err := c.smallBlob(ctx, it, *doc.Config)
	if err != nil {
		return nil, err
	}
	var image struct{ Config ocispec.ImageConfig }
	_ = json.Unmarshal(data, &image) // A configuration that cannot be parsed has no traits.
	for _, label := range namingLabels {
		if value := image.Config.Labels[label]; value != "" {
			traits = append(traits, label+"="+value)
		}
	}
	// A shell with no arguments is the command of nearly every base image, and so tells nothing.
	command := strings.Join(slices.Concat(image.Config.Entrypoint, image.Config.Cmd), " ")
	if !slices.Contains([]string{"", "sh", "bash", "/bin/sh", "/bin/bash"}, command) {
		traits = append(traits, command)
	}
	return traits, nil
}

// keepFound gives the image old a keep tag of [payload.FoundOwner] before its readable tag moves away. Clusters may
// still run it, and a registry's garbage collection deletes what has no tag.
func (t *tagger) keepFound(ctx context.Context, j *job, old digest.Digest) error {
	keep := t.dst.names.KeepTag(j.image.Source.Repo, old)
	keep.Owner = payload.FoundOwner
	m, body, err := t.dst.manifest(ctx, payload.Ref{Repo: j.repo, Digest: old})
	if err == nil {
		err = t.dst.putManifest(ctx, j.named(keep.String()), m, body)
	}
	if err != nil {
		return fmt.Errorf("keeping the earlier image %s: %w", old, err)
	}
	return nil
}
