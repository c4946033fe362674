package openshift

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/blang/semver/v4"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/internal/weburl"
)

// An answer is one channel, as an update service gives it.
type answer struct {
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

func compareNodes(a, b *node) int { return a.version.Compare(b.version) }

// A graph is the channels of one update service and architecture that have been fetched, joined.
type graph struct {
	client                *http.Client
	service, architecture string
	byVersion             map[string]*node
	channels              map[string][]*node
}

func (c Channel) newGraph(client *http.Client) *graph {
	return &graph{
		client: client, service: cmp.Or(c.Graph, defaultGraph), architecture: cmp.Or(c.Architecture, "amd64"),
		byVersion: map[string]*node{}, channels: map[string][]*node{},
	}
}

// channel returns a channel's releases, oldest first.
func (g *graph) channel(ctx context.Context, name string) ([]*node, error) {
	if nodes, fetched := g.channels[name]; fetched {
		return nodes, nil
	}
	address, err := weburl.Parse(g.service)
	if err != nil {
		return nil, badSelection(err.Error(), "")
	}
	query := address.Query()
	query.Set("channel", name)
	query.Set("arch", g.architecture)
	address.RawQuery = query.Encode()
	a, err := getJSON[answer](ctx, g.client, address)
	if err == nil {
		g.channels[name], err = g.link(a)
	}
	if err != nil {
		return nil, failedSelection("channel "+name, err)
	}
	return g.channels[name], nil
}

func (g *graph) link(a answer) ([]*node, error) {
	nodes := make([]*node, len(a.Nodes))
	for i, listed := range a.Nodes {
		version, badVersion := semver.Parse(listed.Version)
		image, badImage := payload.ParseRef(listed.Payload)
		if err := cmp.Or(badVersion, badImage); err != nil {
			return nil, fmt.Errorf("the graph's release %q: %w", listed.Version, err)
		}
		nodes[i] = cmp.Or(g.byVersion[listed.Version], &node{version: version, image: image})
		g.byVersion[listed.Version] = nodes[i]
	}
	for _, edge := range a.Edges {
		if min(edge[0], edge[1]) < 0 || max(edge[0], edge[1]) >= len(nodes) {
			return nil, fmt.Errorf("the graph's edge %v joins no releases", edge)
		}
		nodes[edge[0]].next = append(nodes[edge[0]].next, nodes[edge[1]])
	}
	for _, conditional := range a.ConditionalEdges {
		for _, edge := range conditional.Edges {
			if from, to := g.byVersion[edge.From], g.byVersion[edge.To]; from != nil && to != nil {
				from.risky = append(from.risky, to)
			}
		}
	}
	slices.SortFunc(nodes, compareNodes)
	return nodes, nil
}

// update returns the shortest recommended update to a release of channel. A channel reaches back only a
// minor version or two, so where it has no such update, those before it are searched as well.
func (g *graph) update(ctx context.Context, channel string, from semver.Version, to *node) ([]*node, error) {
	recommended := func(n *node) []*node { return n.next }
	if path := shortestPath(g.byVersion[from.String()], to, recommended); path != nil {
		return path, nil
	}
	if err := g.fetchChannelsBefore(ctx, channel, from); err != nil {
		return nil, err
	}
	start := g.byVersion[from.String()]
	if start == nil {
		return nil, badSelection(fmt.Sprintf("the channel %s has no OpenShift version %s to update from", channel, from), span(g.channels[channel]))
	}
	if path := shortestPath(start, to, recommended); path != nil {
		return path, nil
	}
	hint := "choose another maxVersion"
	if shortestPath(start, to, func(n *node) []*node { return slices.Concat(n.next, n.risky) }) != nil {
		hint = "every path has an update with known risks; " + hint + ", or take the whole range without shortestPath"
	}
	return nil, badSelection(fmt.Sprintf("the channel %s recommends no update from %s to %s", channel, from, to.version), hint)
}

func span(nodes []*node) string {
	return fmt.Sprintf("it has %s to %s", nodes[0].version, nodes[len(nodes)-1].version)
}

// fetchChannelsBefore fetches the channels of the same kind from the version from up to channel: for stable-4.20 and
// 4.18.1, stable-4.18 and stable-4.19. Nothing says which minor version is the last of an earlier major one, so that
// ends at the second empty channel in a row. One is not enough: EUS channels exist for every other minor version.
func (g *graph) fetchChannelsBefore(ctx context.Context, channel string, from semver.Version) error {
	const maxNumber = 99
	dash := strings.LastIndex(channel, "-")
	own, err := semver.Parse(channel[dash+1:] + ".0")
	numbered := err == nil && max(own.Major, own.Minor) <= maxNumber
	at, empty := semver.Version{Major: from.Major, Minor: from.Minor}, 0
	for numbered && at.LT(own) {
		nodes, err := g.channel(ctx, fmt.Sprintf("%s%d.%d", channel[:dash+1], at.Major, at.Minor))
		if err != nil {
			return err
		}
		if empty++; len(nodes) > 0 {
			empty = 0
		}
		if at.Minor++; at.Major < own.Major && (empty == 2 || at.Minor > maxNumber) {
			at, empty = semver.Version{Major: at.Major + 1}, 0
		}
	}
	return nil
}

// shortestPath searches breadth first. Of paths of one length, it takes the one through the newest releases.
func shortestPath(from, to *node, updates func(*node) []*node) []*node {
	if from == nil {
		return nil
	}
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
