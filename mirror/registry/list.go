package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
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
//
// The list may be out of date: Quay serves it from a cache for two minutes.
func (c *Client) Tags(ctx context.Context, repo payload.Repo) ([]string, error) {
	return c.listTags(ctx, repo, "", 1000) // ECR refuses larger pages.
}

// UncachedTags lists the tags that start with prefix, in a way that a cache is unlikely to answer: Quay
// keeps a list for each page size up to 100, so this draws one at random. That takes more requests than
// [Client.Tags], and is no guarantee. Some registries refuse a prefix.
func (c *Client) UncachedTags(ctx context.Context, repo payload.Repo, prefix string) ([]string, error) {
	return c.listTags(ctx, repo, prefix, 50+rand.IntN(50))
}

// errEnough ends a walk through pages early.
var errEnough = errors.New("no more pages are needed")

func (c *Client) listTags(ctx context.Context, repo payload.Repo, prefix string, pageSize int) ([]string, error) {
	query := url.Values{"n": {strconv.Itoa(pageSize)}}
	if prefix != "" {
		query.Set("last", prefix[:len(prefix)-1]) // The list begins after this, and prefix may itself be a tag.
	}
	var tags []string
	err := c.eachPage(ctx, request{repo: repo, path: "tags/list?" + query.Encode()}, func(page reply) error {
		var list struct {
			Tags []string `json:"tags"`
		}
		if err := json.Unmarshal(page.body, &list); err != nil {
			return fmt.Errorf("the tag list of %s is not valid: %w", repo, err)
		}
		pastPrefix := false
		for _, tag := range list.Tags {
			if strings.HasPrefix(tag, prefix) {
				tags = append(tags, tag)
			} else if tag > prefix {
				pastPrefix = true
			}
		}
		if pastPrefix && slices.IsSorted(list.Tags) {
			return errEnough
		}
		return nil
	})
	if answered(err, http.StatusNotFound) && !statusOf(err).Has(transport.NameUnknownErrorCode, notFoundErrorCode) {
		return nil, &failure{kind: errors.ErrUnsupported, cause: c.explainRead(ctx, repo, err), message: "the registry gives no list of tags",
			hint: "check the name " + repo.String() + ", and that its registry lists tags"}
	}
	if err != nil && !errors.Is(err, errEnough) {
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
				return wire.Retryable(fmt.Errorf("a list from %s is not valid JSON", r.repo), corruptAttempts)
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
