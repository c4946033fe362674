package registry

import (
	"context"
	"net/http"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/internal/storeerr"
	"github.com/relmirror/relmirror/mirror/registry/internal/wire"
	"github.com/relmirror/relmirror/payload"
)

// Before version 3.1, distribution writes its small files in place, so a full disk leaves them empty. It then answers
// 500 for that blob, manifest or tag for ever, and no retry helps.

// emptyFileReadings is how many attempts must meet an empty file. One may be empty for a moment while a push rewrites it.
const emptyFileReadings = 3

// retryLookup calls try, which makes the request r, with the usual retries. It ends them with [storeerr.ErrEmptyFile]
// if an empty file is the cause. link is the path of the file or folder that leads to what r asks for.
func (c *Client) retryLookup(ctx context.Context, r request, link string, try func(context.Context) error) error {
	readings := 0
	return c.wire.Retry(ctx, func(ctx context.Context) error {
		err := try(ctx)
		if !answered(err, http.StatusInternalServerError) {
			return err
		}
		reason := err
		if r.method == http.MethodHead { // Only the reply to a GET says why.
			get := r
			get.method = http.MethodGet
			_, reason = c.sendForHeaders(ctx, get)
		}
		if !showsEmptyFile(reason) || !c.looksUpTags(ctx, r.repo) {
			return err
		}
		if readings++; readings < emptyFileReadings {
			return err
		}
		return wire.Final(&failure{
			kind: storeerr.ErrEmptyFile, message: r.repo.Host + " cannot read it, because a file in its storage is empty, which happens when the registry's disk fills up",
			hint: "repeat the sync that failed, which writes the file again, or delete " + link + " from the registry's storage",
		})
	})
}

// showsEmptyFile recognises distribution's errors for a link that holds no digest, whose detail is an empty object, and for a
// manifest that is not JSON, whose detail is the offset of the syntax error. A failure of the storage has other details.
func showsEmptyFile(err error) bool {
	status := statusOf(err)
	if len(status.Diagnostics) != 1 || !status.Has(transport.UnknownErrorCode) {
		return false
	}
	detail, isObject := status.Diagnostics[0].Detail.(map[string]any)
	return isObject && (len(detail) == 0 || detail["Offset"] != nil)
}

// looksUpTags reports whether the registry can tell that a tag is absent from repo. One whose database is down cannot, and
// its errors must not be taken for empty files: the caller may go on to overwrite the tag.
func (c *Client) looksUpTags(ctx context.Context, repo payload.Repo) bool {
	_, err := c.sendForHeaders(ctx, manifestRequest(http.MethodHead, payload.Ref{Repo: repo, Tag: "relmirror-absent"}))
	return answered(err, http.StatusNotFound)
}

func manifestLink(ref payload.Ref) string {
	if ref.Digest == "" {
		return storeerr.TagFolder(ref)
	}
	return digestLink(ref.Repo, "_manifests/revisions", ref.Digest)
}

func digestLink(repo payload.Repo, folder string, d digest.Digest) string {
	return storeerr.RepoFolder(repo) + "/" + folder + "/" + strings.Replace(d.String(), ":", "/", 1) + "/link"
}
