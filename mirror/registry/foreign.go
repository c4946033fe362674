package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/registry/internal/wire"
	"github.com/relmirror/relmirror/payload"
)

// foreignBlob opens a layer at the first of its URLs that has it. fromRegistry is why repo did not give it.
// The error is [payload.ErrNotFound] whatever the URLs answered, since their hosts say nothing about the registry.
func (c *Client) foreignBlob(ctx context.Context, repo payload.Repo, d ocispec.Descriptor, offset int64, fromRegistry error) (io.ReadCloser, error) {
	var causes []string
	if !errors.Is(fromRegistry, payload.ErrNotFound) {
		causes = append(causes, fromRegistry.Error())
	}
	for _, address := range d.URLs {
		at, err := url.Parse(address)
		if err != nil {
			causes = append(causes, "one URL is not valid")
			continue
		}
		// Plain HTTP will do, since no credential is sent and the layer has a digest.
		if err = c.checkRedirect(&url.URL{Scheme: "http", Host: repo.Host}, at); err == nil {
			var body io.ReadCloser
			if body, err = (&remoteBlob{client: c, repo: repo, Descriptor: d, foreign: at}).open(ctx, offset); err == nil {
				return body, nil
			}
		}
		causes = append(causes, fmt.Sprintf("%s: %v", wire.Redact(at), err))
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return nil, fmt.Errorf("%w in %s or at its URLs: %s", payload.ErrNotFound, repo, strings.Join(causes, "; "))
}
