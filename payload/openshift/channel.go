package openshift

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/blang/semver/v4"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/internal/versions"
)

// DefaultGraph is Red Hat's update service.
const DefaultGraph = "https://api.openshift.com/api/upgrades_info/v1/graph"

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
	ShortestPath bool
	// Graph is the update service. The default is [DefaultGraph].
	Graph string
}

type graph struct {
	Nodes []struct {
		Version string `json:"version"`
		Payload string `json:"payload"`
	} `json:"nodes"`
	// Edges are indexes into Nodes, and ConditionalEdges name versions.
	Edges            [][2]int `json:"edges"`
	ConditionalEdges []struct {
		Edges []struct {
			From string `json:"from"`
			To   string `json:"to"`
		} `json:"edges"`
	} `json:"conditionalEdges"`
}

// A node is one release of a graph.
type node struct {
	version semver.Version
	image   payload.Ref
	// next are the recommended updates, and risky those that hold for some clusters only.
	next, risky []*node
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
	_, err := parseEndpoint(cmp.Or(c.Graph, DefaultGraph))
	return err
}

// Select returns the release images, oldest first. The error is a [payload.Problem].
func (c Channel) Select(ctx context.Context, client *http.Client) ([]payload.Ref, error) {
	if err := c.Validate(); err != nil {
		return nil, badSelection(err.Error(), "")
	}
	nodes, err := c.fetch(ctx, client)
	if err != nil {
		return nil, failedSelection("channel "+c.Name, err)
	}
	if nodes, err = c.choose(nodes); err != nil {
		return nil, err
	}
	refs := make([]payload.Ref, len(nodes))
	for i, n := range nodes {
		refs[i] = n.image
	}
	return refs, nil
}

// fetch returns the channel's releases, oldest first.
func (c Channel) fetch(ctx context.Context, client *http.Client) ([]*node, error) {
	address, err := parseEndpoint(cmp.Or(c.Graph, DefaultGraph))
	if err != nil {
		return nil, err
	}
	query := address.Query()
	query.Set("channel", c.Name)
	query.Set("arch", cmp.Or(c.Architecture, "amd64"))
	address.RawQuery = query.Encode()
	g, err := getJSON[graph](ctx, client, address)
	if err != nil {
		return nil, err
	}
	return g.link()
}

func (g graph) link() ([]*node, error) {
	nodes := make([]*node, len(g.Nodes))
	byVersion := map[string]*node{}
	for i, listed := range g.Nodes {
		version, badVersion := semver.Parse(listed.Version)
		image, badImage := payload.ParseRef(listed.Payload)
		if err := cmp.Or(badVersion, badImage); err != nil {
			return nil, fmt.Errorf("the graph's release %q: %w", listed.Version, err)
		}
		nodes[i] = &node{version: version, image: image}
		byVersion[listed.Version] = nodes[i]
	}
	for _, edge := range g.Edges {
		if min(edge[0], edge[1]) < 0 || max(edge[0], edge[1]) >= len(nodes) {
			return nil, fmt.Errorf("the graph's edge %v joins no releases", edge)
		}
		nodes[edge[0]].next = append(nodes[edge[0]].next, nodes[edge[1]])
	}
	for _, conditional := range g.ConditionalEdges {
		for _, edge := range conditional.Edges {
			if from, to := byVersion[edge.From], byVersion[edge.To]; from != nil && to != nil {
				from.risky = append(from.risky, to)
			}
		}
	}
	slices.SortFunc(nodes, compareNodes)
	return nodes, nil
}

func compareNodes(a, b *node) int { return a.version.Compare(b.version) }

func (c Channel) choose(all []*node) ([]*node, error) {
	if len(all) == 0 {
		return nil, badSelection("the channel "+c.Name+" has no releases", "check its name, as in stable-4.18, and the architecture")
	}
	wanted, err := versions.ParseRange(c.MinVersion, c.MaxVersion)
	if err != nil {
		return nil, err
	}
	if wanted.IsZero() && !c.Full {
		return all[len(all)-1:], nil
	}
	nodes := slices.DeleteFunc(slices.Clone(all), func(n *node) bool { return !wanted.Has(n.version) })
	span := fmt.Sprintf("it has %s to %s", all[0].version, all[len(all)-1].version)
	switch {
	case len(nodes) == 0:
		return nil, badSelection(fmt.Sprintf("the channel %s has no release %s", c.Name, wanted), span)
	case !c.ShortestPath:
		return nodes, nil
	case wanted.Min != nil && !wanted.Min.EQ(nodes[0].version):
		return nil, badSelection(fmt.Sprintf("the channel %s has no release %s to update from", c.Name, wanted.Min), span)
	}
	from, to := nodes[0], nodes[len(nodes)-1]
	if path := shortestPath(from, to, func(n *node) []*node { return n.next }); path != nil {
		return path, nil
	}
	hint := "choose another maxVersion"
	if shortestPath(from, to, func(n *node) []*node { return slices.Concat(n.next, n.risky) }) != nil {
		hint = "every path has an update with known risks; " + hint + ", or drop shortestPath to take the whole range"
	}
	return nil, badSelection(fmt.Sprintf("the channel %s recommends no update from %s to %s", c.Name, from.version, to.version), hint)
}

// shortestPath searches breadth first. Of paths of one length, it takes the one through the newest releases.
func shortestPath(from, to *node, updates func(*node) []*node) []*node {
	previous := map[*node]*node{from: nil}
	for queue := []*node{from}; len(queue) > 0; queue = queue[1:] {
		for _, next := range slices.Backward(slices.SortedFunc(slices.Values(updates(queue[0])), compareNodes)) {
			if _, seen := previous[next]; !seen {
				previous[next] = queue[0]
				queue = append(queue, next)
			}
		}
	}
	if _, reached := previous[to]; !reached {
		return nil
	}
	var path []*node
	for n := to; n != nil; n = previous[n] {
		path = append(path, n)
	}
	slices.Reverse(path)
	return path
}

func badSelection(message, hint string) error {
	return payload.Problem{Severity: payload.BadInput, Code: CodeSelection, Message: message, Hint: hint}
}

func failedSelection(what string, err error) error {
	return payload.Problem{Severity: payload.Failure, Code: CodeSelection, Message: what + ": " + err.Error(), Err: err}
}
