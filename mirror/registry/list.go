package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/relmirror/relmirror/mirror/registry/internal/wire"
	"github.com/relmirror/relmirror/payload"
)

const (
	// A registry that does not page sends all of a list at once.
	maxPageSize = 64 << 20
	maxPages    = 100_000
)

// notFoundErrorCode is what Harbor says of a repository that does not exist.
const notFoundErrorCode transport.ErrorCode = "NOT_FOUND"

// Tags lists all of a repository's tags. A 404 that does not say that the repository is unknown may come
// from a registry without lists, so its error wraps [errors.ErrUnsupported] too.
func (c *Client) Tags(ctx context.Context, repo payload.Repo) ([]string, error) {
	var tags []string
	// ECR refuses pages above 1000.
	err := c.eachPage(ctx, request{repo: repo, path: "tags/list?n=1000"}, func(page reply) error {
		var list struct {
			Tags []string `json:"tags"`
		}
		if err := json.Unmarshal(page.body, &list); err != nil {
			return fmt.Errorf("the tag list of %s is not valid: %w", repo, err)
		}
		tags = append(tags, list.Tags...)
		return nil
	})
	if answered(err, http.StatusNotFound) && !statusOf(err).Has(transport.NameUnknownErrorCode, notFoundErrorCode) {
		return nil, &failure{kind: errors.ErrUnsupported, cause: c.explainRead(ctx, repo, err), message: "no list of tags",
			hint: "check the name " + repo.String() + ", and that its registry lists tags"}
	}
	if err != nil {
		return nil, c.explainRead(ctx, repo, err)
	}
	return tags, nil
}

// eachPage follows Link headers from the first page to the last.
func (c *Client) eachPage(ctx context.Context, r request, visit func(reply) error) error {
	r.method, r.want = http.MethodGet, []int{http.StatusOK}
	seen := map[string]bool{}
	for {
		var page reply
		err := c.wire.Retry(ctx, func(ctx context.Context) (err error) {
			page, err = c.fetch(ctx, r, maxPageSize)
			if err == nil && strings.HasSuffix(contentType(page.Header), "json") && len(page.body) > 0 && !json.Valid(page.body) {
				return wire.Again(fmt.Errorf("a list from %s is not valid JSON", r.repo), corruptAttempts)
			}
			return err
		})
		if err != nil {
			return err
		}
		if err := visit(page); err != nil {
			return err
		}
		next := nextLink(page.Header)
		if next == "" {
			return nil
		}
		if seen[next] || len(seen) == maxPages {
			return fmt.Errorf("the pages of a list from %s never end", r.repo)
		}
		seen[next] = true
		if r.url, err = c.locate(page.Response, next); err != nil {
			return err
		}
	}
}

var linkToNext = regexp.MustCompile(`<([^>]*)>[^<]*;\s*(?i:rel)\s*=\s*"?next\b`)

func nextLink(header http.Header) string {
	if match := linkToNext.FindStringSubmatch(strings.Join(header.Values("Link"), ",")); match != nil {
		return match[1]
	}
	return ""
}
