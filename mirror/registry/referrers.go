package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/mirror/internal/lists"
	"github.com/relmirror/relmirror/mirror/internal/storeerr"
	"github.com/relmirror/relmirror/payload"
)

var errNoReferrersAPI = errors.New("no referrers API")

// Referrers lists the manifests whose subject is d, from the referrers API or else from the index that
// stands in for it under a tag.
func (c *Client) Referrers(ctx context.Context, repo payload.Repo, d digest.Digest) ([]ocispec.Descriptor, error) {
	if err := d.Validate(); err != nil {
		return nil, fmt.Errorf("subject %q: %w", d, err)
	}
	listed, err := c.referrersByAPI(ctx, repo, d)
	if !errors.Is(err, errNoReferrersAPI) {
		return listed, err
	}
	index, err := c.fallbackIndex(ctx, fallbackTag(repo, d))
	if errors.Is(err, errTagTaken) {
		return nil, nil
	}
	return index.Manifests, err
}

func (c *Client) referrersByAPI(ctx context.Context, repo payload.Repo, subject digest.Digest) ([]ocispec.Descriptor, error) {
	h := c.host(repo.Host)
	if h.noReferrers.Load() {
		return nil, errNoReferrersAPI
	}
	var listed []ocispec.Descriptor
	pages := 0
	list := request{repo: repo, path: "referrers/" + subject.String(), header: http.Header{"Accept": {ocispec.MediaTypeImageIndex}}}
	err := c.eachPage(ctx, list, func(page reply) error {
		var index ocispec.Index
		err := json.Unmarshal(page.body, &index)
		if pages++; pages == 1 && contentType(page.Header) != ocispec.MediaTypeImageIndex && index.MediaType != ocispec.MediaTypeImageIndex {
			return errNoReferrersAPI
		}
		if err != nil {
			return fmt.Errorf("the referrers of %s@%s are not a valid index: %w", repo, subject, err)
		}
		listed = append(listed, index.Manifests...)
		return nil
	})
	if status := statusOf(err); pages == 0 && status.Status != 0 && !status.Transient() {
		// A 404 without a registry's error comes from its router, and so holds for every repository.
		if answered(err, http.StatusNotFound) && len(status.Diagnostics) == 0 && status.Host == h.name {
			h.noReferrers.Store(true)
		}
		return nil, errNoReferrersAPI
	}
	return listed, c.explainRead(ctx, repo, err)
}

func fallbackTag(repo payload.Repo, subject digest.Digest) payload.Ref {
	sum := subject.Encoded()
	return payload.Ref{Repo: repo, Tag: subject.Algorithm().String() + "-" + sum[:min(len(sum), 64)]}
}

func isFallbackTag(tag string) bool {
	parts := attachmentTag.FindStringSubmatch(tag)
	return parts != nil && parts[2] == ""
}

// tagReadAsDigest explains why a list of referrers cannot be stored under its tag. cause may be nil.
func tagReadAsDigest(tag payload.Ref, cause error) error {
	return &failure{
		kind: payload.ErrRefused, cause: cause,
		message: fmt.Sprintf("its signatures and other referrers cannot be listed: %s has no referrers API, and the tag %s, which would list them, "+
			"names the image itself; GitLab reads every tag of that form as a digest", tag.Repo.Host, tag.Tag),
		hint: "copy without signatures and other attachments with --no-attachments, or use a registry that has the referrers API",
	}
}

var (
	errTagTaken     = errors.New("the tag holds something other than a list of referrers")
	errTagIsSubject = fmt.Errorf("%w: the subject itself", errTagTaken)
)

// fallbackIndex returns an empty index if the tag is absent.
func (c *Client) fallbackIndex(ctx context.Context, tag payload.Ref) (ocispec.Index, error) {
	index := ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex}
	// Most subjects have none, and HEAD does not count against Docker Hub's pull limit.
	d, err := c.Head(ctx, tag)
	switch {
	case errors.Is(err, payload.ErrNotFound):
		return index, nil
	case err != nil:
		return index, err
	// Some tools tag an image with its own digest in this form, and GitLab reads the tag as that digest.
	case fallbackTag(tag.Repo, d.Digest) == tag:
		return index, errTagIsSubject
	case d.MediaType != ocispec.MediaTypeImageIndex:
		return index, &failure{cause: errTagTaken, message: tag.String(), hint: "delete that tag, or copy without attachments with --no-attachments"}
	}
	_, body, err := c.Manifest(ctx, payload.Ref{Repo: tag.Repo, Digest: d.Digest})
	if err != nil {
		return index, err
	}
	if err := json.Unmarshal(body, &index); err != nil {
		return index, fmt.Errorf("%s is not a valid index: %w", tag, err)
	}
	return index, nil
}

// PutReferrers stores manifests whose subject is the given one. Where the registry does not list them
// itself, it adds them to the index under the subject's fallback tag.
func (c *Client) PutReferrers(ctx context.Context, repo payload.Repo, subject digest.Digest, referrers []mirror.Referrer) error {
	if err := subject.Validate(); err != nil {
		return fmt.Errorf("subject %q: %w", subject, err)
	}
	c.testHead(ctx, payload.Ref{Repo: repo, Digest: subject})
	var unlisted []ocispec.Descriptor
	for _, r := range referrers {
		ref := payload.Ref{Repo: repo, Digest: r.Descriptor.Digest}
		listed := false
		if _, err := c.Head(ctx, ref); err != nil {
			if listed, err = c.putManifest(ctx, ref, r.Descriptor, r.Body); err != nil {
				return err
			}
		}
		if !listed {
			unlisted = append(unlisted, r.Descriptor)
		}
	}
	if len(unlisted) == 0 {
		return nil
	}
	// Quay lists referrers without saying that it will.
	listed, err := c.referrersByAPI(ctx, repo, subject)
	if err != nil && !errors.Is(err, errNoReferrersAPI) {
		return err
	}
	if unlisted = without(unlisted, listed); len(unlisted) == 0 {
		return nil
	}
	return c.extendFallback(ctx, fallbackTag(repo, subject), unlisted)
}

func (c *Client) extendFallback(ctx context.Context, tag payload.Ref, referrers []ocispec.Descriptor) error {
	defer c.fallbackTags.Lock(tag)()
	index, err := c.fallbackIndex(ctx, tag)
	if errors.Is(err, errTagIsSubject) {
		return tagReadAsDigest(tag, nil)
	}
	if err != nil && !errors.Is(err, storeerr.ErrEmptyFile) {
		return err
	}
	added := without(referrers, index.Manifests)
	if len(added) == 0 {
		return nil
	}
	index.Manifests = append(index.Manifests, added...)
	body, err := json.Marshal(index)
	if err != nil {
		return err
	}
	d := ocispec.Descriptor{MediaType: ocispec.MediaTypeImageIndex, Digest: digest.FromBytes(body), Size: int64(len(body))}
	if _, err = c.putManifest(ctx, tag, d, body); err != nil {
		return err
	}
	// distribution accepts a manifest whose file a full disk has left empty, and keeps that file.
	if _, err := c.Head(ctx, payload.Ref{Repo: tag.Repo, Digest: d.Digest}); errors.Is(err, storeerr.ErrEmptyFile) {
		return &failure{cause: err, message: "the list of referrers " + tag.String(), hint: storeerr.RemovalHint(d.Digest)}
	}
	return nil
}

// without returns the descriptors of all that are not in some, each once.
func without(all, some []ocispec.Descriptor) []ocispec.Descriptor {
	digestOf := func(d ocispec.Descriptor) digest.Digest { return d.Digest }
	known := lists.Index(some, digestOf)
	return lists.Filter(lists.Distinct(all, digestOf), func(d ocispec.Descriptor) bool { return known[d.Digest].Digest == "" })
}
