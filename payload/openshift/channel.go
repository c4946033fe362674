package openshift

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/internal/versions"
	"github.com/relmirror/relmirror/payload/internal/weburl"
)

const defaultGraph = "https://api.openshift.com/api/upgrades_info/v1/graph"

// A Channel selects releases from an update graph. With only a name, it selects the newest.
type Channel struct {
	// Name is as "stable-4.18".
	Name string
	// Architecture is a Go name, or "multi". The default is "amd64".
	Architecture string
	// MinVersion and MaxVersion are inclusive. With either one, every release in the range is selected.
	MinVersion, MaxVersion string
	// Full selects every release even with no range.
	Full bool
	// ShortestPath keeps only the releases on the shortest update from the range's oldest to its newest.
	// If MinVersion is too old for the channel, the update leads through the channels before it.
	ShortestPath bool
	// Graph is the update service. The default is Red Hat's.
	Graph string
}

// Validate reports what is wrong with c, without the network.
func (c Channel) Validate() error {
	if c.Name == "" {
		return errors.New("the channel has no name")
	}
	if _, err := versions.ParseRange(c.MinVersion, c.MaxVersion); err != nil {
		return err
	}
	if c.ShortestPath && c.MinVersion == "" && !c.Full {
		return errors.New("shortestPath needs a minVersion to start from")
	}
	_, err := weburl.Parse(cmp.Or(c.Graph, defaultGraph))
	return err
}

// Select returns the release images, oldest first. The error is a [payload.Problem].
func (c Channel) Select(ctx context.Context, client *http.Client) ([]payload.Ref, error) {
	nodes, err := c.choose(ctx, c.newGraph(client))
	return imagesOf(nodes), err
}

// Join returns the release images on the shortest update from the oldest release that channels select to the
// newest. The first channel's update service and architecture hold for all. The error is a [payload.Problem].
func Join(ctx context.Context, client *http.Client, channels []Channel) ([]payload.Ref, error) {
	if len(channels) == 0 {
		return nil, nil
	}
	g := channels[0].newGraph(client)
	var oldest, newest *node
	var last string
	for _, c := range channels {
		nodes, err := c.choose(ctx, g)
		if err != nil {
			return nil, err
		}
		if oldest == nil || compareNodes(nodes[0], oldest) < 0 {
			oldest = nodes[0]
		}
		if head := nodes[len(nodes)-1]; newest == nil || compareNodes(head, newest) > 0 {
			newest, last = head, c.Name
		}
	}
	path, err := g.update(ctx, last, oldest.version, newest)
	return imagesOf(path), err
}

func imagesOf(nodes []*node) (refs []payload.Ref) {
	for _, n := range nodes {
		refs = append(refs, n.image)
	}
	return refs
}

// choose returns at least one release, oldest first, or an error.
func (c Channel) choose(ctx context.Context, g *graph) ([]*node, error) {
	if err := c.Validate(); err != nil {
		return nil, badSelection(err.Error(), "")
	}
	all, err := g.channel(ctx, c.Name)
	if err != nil {
		return nil, err
	}
	if len(all) == 0 {
		return nil, badSelection("the channel "+c.Name+" has no OpenShift versions", "check its name, as in stable-4.18, and the architecture, as in amd64 or multi")
	}
	wanted, _ := versions.ParseRange(c.MinVersion, c.MaxVersion) // Validate has passed.
	if wanted.IsZero() && !c.Full {
		return all[len(all)-1:], nil
	}
	nodes := slices.DeleteFunc(slices.Clone(all), func(n *node) bool { return !wanted.Has(n.version) })
	if len(nodes) == 0 {
		return nil, badSelection(fmt.Sprintf("the channel %s has no OpenShift version %s", c.Name, wanted), span(all))
	}
	if !c.ShortestPath {
		return nodes, nil
	}
	return g.update(ctx, c.Name, *cmp.Or(wanted.Min, &nodes[0].version), nodes[len(nodes)-1])
}

func badSelection(message, hint string) error {
	return payload.Problem{Severity: payload.BadInput, Code: CodeSelection, Message: message, Hint: hint}
}

func failedSelection(what string, err error) error {
	return payload.Classify(fmt.Errorf("%s: %w", what, err), payload.Failure, CodeSelection)[0]
}
