package openshift

import (
	"context"
	"net/http"

	"github.com/relmirror/relmirror/payload"
)

// A ListedRelease is one release of a channel.
type ListedRelease struct {
	Channel string      `json:"channel"`
	Version string      `json:"version"`
	Image   payload.Ref `json:"image"`
}

// List returns every release of the channel that is in its range, if it has one, oldest first. The error is a [payload.Problem].
func (c Channel) List(ctx context.Context, client *http.Client) (releases []ListedRelease, _ error) {
	c.Full = true
	nodes, err := c.choose(ctx, c.newGraph(client))
	for _, n := range nodes {
		releases = append(releases, ListedRelease{Channel: c.Name, Version: n.version.String(), Image: n.image})
	}
	return releases, err
}
