package registry

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
)

// CodeExpires is the code of the warning about an image that the mirror will remove by itself.
const CodeExpires payload.Code = "expires"

const expiryLabel = "quay.expires-after"

type expiringImages struct {
	mu       sync.Mutex
	checked  map[payload.Ref]bool
	warnings payload.Problems
}

// Warnings returns what the user should know about the writes so far: the images that Quay will expire.
func (c *Client) Warnings() payload.Problems {
	c.expiring.mu.Lock()
	defer c.expiring.mu.Unlock()
	return c.expiring.warnings.Sorted()
}

// isQuay goes by the path of the token server, which is Quay's alone.
func (h *host) isQuay() bool { return strings.HasSuffix(h.currentChallenge().Realm, "/v2/auth") }

// noteExpiry warns if a manifest that was stored in Quay has the label that makes its tags expire.
func (c *Client) noteExpiry(ctx context.Context, repo payload.Repo, manifest []byte) {
	var m outline
	if !c.host(repo.Host).isQuay() || json.Unmarshal(manifest, &m) != nil || m.Config == nil || !types.MediaType(m.Config.MediaType).IsConfig() {
		return
	}
	image := payload.Ref{Repo: repo, Digest: digest.FromBytes(manifest)}
	if !c.expiring.first(image) {
		return
	}
	warning := payload.Problem{Severity: payload.Warning, Code: CodeExpires, Image: image.String()}
	switch after, err := c.label(ctx, repo, *m.Config, expiryLabel); {
	case err != nil:
		warning.Message, warning.Err = fmt.Sprintf("cannot tell whether it has the label %s: %v", expiryLabel, err), err
	case after == "":
		return
	default:
		warning.Message = fmt.Sprintf("its label %s=%q makes Quay expire its tags, and then delete it", expiryLabel, after)
		warning.Hint = "clear the expiry of its tags in Quay, or use a build without the label"
	}
	c.expiring.mu.Lock()
	defer c.expiring.mu.Unlock()
	c.expiring.warnings = append(c.expiring.warnings, warning)
}

func (e *expiringImages) first(image payload.Ref) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.checked == nil {
		e.checked = map[payload.Ref]bool{}
	}
	seen := e.checked[image]
	e.checked[image] = true
	return !seen
}

func (c *Client) label(ctx context.Context, repo payload.Repo, config ocispec.Descriptor, name string) (string, error) {
	blob, err := c.Blob(ctx, repo, config)
	if err != nil {
		return "", err
	}
	defer blob.Close()
	var image struct {
		Config struct{ Labels map[string]string }
	}
	err = json.NewDecoder(io.LimitReader(blob, c.manifestSize)).Decode(&image)
	return image.Config.Labels[name], err
}
