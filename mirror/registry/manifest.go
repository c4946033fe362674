package registry

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/registry/internal/wire"
	"github.com/relmirror/relmirror/payload"
)

const digestHeader = "Docker-Content-Digest"

var manifestTypes = []string{
	ocispec.MediaTypeImageIndex, ocispec.MediaTypeImageManifest,
	string(types.DockerManifestList), string(types.DockerManifestSchema2),
}

var acceptManifests = http.Header{"Accept": {strings.Join(manifestTypes, ", ")}}

func manifestRequest(method string, ref payload.Ref) request {
	return request{
		method: method, repo: ref.Repo, path: "manifests/" + cmp.Or(ref.Digest.String(), ref.Tag),
		header: acceptManifests, want: []int{http.StatusOK},
	}
}

// contradicts reports whether a header's digest is valid, comparable with d and different.
func contradicts(claimed, d digest.Digest) bool {
	return claimed.Validate() == nil && d.Validate() == nil && claimed.Algorithm() == d.Algorithm() && claimed != d
}

func contentType(header http.Header) string {
	mediaType, _, _ := mime.ParseMediaType(header.Get("Content-Type"))
	return mediaType
}

// Manifest returns the manifest that ref names, by digest if it has one, with its verified bytes.
func (c *Client) Manifest(ctx context.Context, ref payload.Ref) (d ocispec.Descriptor, body []byte, err error) {
	if ref.Digest != "" {
		if err := ref.Digest.Validate(); err != nil {
			return d, nil, fmt.Errorf("%s: %w", ref, err)
		}
	}
	r := manifestRequest(http.MethodGet, ref)
	err = c.retryLookup(ctx, r, manifestLink(ref), func(ctx context.Context) error {
		got, err := c.fetch(ctx, r, c.manifestSize)
		if err != nil {
			return err
		}
		body = got.body
		d, err = describeManifest(ref, got)
		return err
	})
	if errors.Is(err, errTooLong) {
		const hint = "raise the limit with --max-manifest-size"
		message := fmt.Sprintf("the manifest is larger than %d bytes", c.manifestSize)
		err = &failure{message: message, hint: hint, kind: payload.Problem{Severity: payload.BadInput, Code: payload.CodeLimit, Message: message, Hint: hint}}
	}
	if err != nil {
		return ocispec.Descriptor{}, nil, c.explainRead(ctx, ref.Repo, err)
	}
	return d, body, nil
}

// manifestFields are the fields of a manifest that the client needs.
type manifestFields struct {
	SchemaVersion int                 `json:"schemaVersion"`
	MediaType     string              `json:"mediaType"`
	Config        *ocispec.Descriptor `json:"config"`
	Manifests     json.RawMessage     `json:"manifests"`
}

func describeManifest(ref payload.Ref, got reply) (ocispec.Descriptor, error) {
	var m manifestFields
	parseErr := json.Unmarshal(got.body, &m)
	served := contentType(got.Header)
	// A signed schema 1 manifest does not hash to its digest, so this comes first.
	if types.MediaType(served).IsSchema1() || (m.SchemaVersion == 1 && !slices.Contains(manifestTypes, served)) {
		return ocispec.Descriptor{}, &failure{
			kind: errors.ErrUnsupported, message: "the image is in Docker's schema 1 format, which current registries and runtimes refuse",
			hint: "use a newer build of it, or convert it with skopeo copy --format v2s2 and name the result, which has another digest",
		}
	}
	d := ocispec.Descriptor{MediaType: m.mediaType(served), Digest: digest.FromBytes(got.body), Size: int64(len(got.body))}
	if ref.Digest != "" {
		d.Digest = ref.Digest.Algorithm().FromBytes(got.body)
	}
	if want := cmp.Or(ref.Digest, digest.Digest(got.Header.Get(digestHeader))); want.Validate() == nil && want.Algorithm().FromBytes(got.body) != want {
		return d, wire.Retryable(corrupt("manifest %s from %s", want, ref.Repo), corruptAttempts)
	}
	if parseErr != nil || d.MediaType == "" {
		return d, wire.Retryable(&failure{
			kind: payload.ErrUnreachable, message: fmt.Sprintf("%s answered with %q, which is not a manifest", ref.Repo.Host, served),
			hint: "check that " + ref.Repo.Host + " is a registry, and that no proxy or login page answers in its place",
		}, 2)
	}
	return d, nil
}

// mediaType trusts the body, which the digest covers, over the header, which object stores make up.
func (m manifestFields) mediaType(served string) string {
	switch {
	case m.MediaType != "":
		return m.MediaType
	case slices.Contains(manifestTypes, served):
		return served
	case m.Manifests != nil:
		return ocispec.MediaTypeImageIndex
	case m.Config != nil:
		return ocispec.MediaTypeImageManifest
	}
	return ""
}
