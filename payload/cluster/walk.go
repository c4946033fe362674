package cluster

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/cluster/internal/raw"
)

const (
	pageSize = 500
	// listsAtOnce bounds the load on the server, and the pages in memory.
	listsAtOnce = 4
)

// A page is one answer to a list, or the reason why there is none.
type page struct {
	resource resource
	body     raw.Value
	err      error
}

// Walk hands each pod, workload and custom resource to visit, one at a time. An object's JSON shares memory
// with its whole page. Each resource that could not be read is a problem, and the walk goes on.
func (c *Client) Walk(ctx context.Context, visit func(payload.Object) error) (payload.Problems, error) {
	problems := c.coverageProblems(ctx)
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	pages := make(chan page)
	go func() {
		defer close(pages)
		var lists errgroup.Group
		lists.SetLimit(listsAtOnce)
		for _, r := range c.surveyed() {
			lists.Go(func() error { return c.list(ctx, r, pages) })
		}
		_ = lists.Wait() // The only error is ctx's.
	}()
	for p := range pages {
		if p.err != nil {
			problems = append(problems, p.resource.failure("not read", "list", p.err))
		}
		for item := range p.body.Get("items").Elements() {
			if ctx.Err() != nil {
				break
			}
			if err := visit(identify(item, p.resource.Object)); err != nil {
				stop(err)
			}
		}
	}
	return problems.Sorted(), context.Cause(ctx)
}

// coverageProblems returns the reasons why a walk could miss objects: an API group that is down, or a namespace that does
// not exist.
func (c *Client) coverageProblems(ctx context.Context) (problems payload.Problems) {
	for _, version := range slices.Sorted(maps.Keys(c.undiscovered)) {
		if group := (payload.Object{APIVersion: version}).Group(); mayHoldWorkloads(group) || slices.Contains([]string{"", "apps", "batch"}, group) {
			problems = append(problems, failure(Place+"/"+version, "not read", c.undiscovered[version]))
		}
	}
	if c.scope == "" {
		return problems
	}
	// A list in a misspelt namespace is empty, and no error.
	if _, err := c.Get(ctx, payload.Object{APIVersion: "v1", Kind: "Namespace", Name: c.scope}); errors.Is(err, payload.ErrNotFound) {
		problems = append(problems, noSuchNamespace(c.scope))
	}
	return problems
}

func (c *Client) list(ctx context.Context, r resource, pages chan<- page) error {
	for token := ""; ; {
		request := c.request(r, c.scope).Param("limit", strconv.Itoa(pageSize))
		if token != "" {
			request = request.Param("continue", token)
		}
		body, err := fetch(ctx, request)
		// When its snapshot has expired, the server offers to go on from the same key in the present state.
		if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsResourceExpired(err) {
			if next := status.ErrStatus.Continue; next != "" && next != token {
				token = next
				continue
			}
		}
		if err := send(ctx, pages, page{resource: r, body: body, err: err}); err != nil {
			return err
		}
		if token = raw.Value(body).Get("metadata", "continue").Text(); token == "" {
			return nil
		}
	}
}
