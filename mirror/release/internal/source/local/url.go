package local

import (
	"context"
	"net/http"
	"path"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/checkout"
	"github.com/relmirror/relmirror/mirror/release/internal/fetch"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
)

// A URL is the http or https address of a file. In the output, the file is at HOST/PATH.
type URL string

// Key implements [source.Source].
func (u URL) Key() string { return string(u) }

// Read implements [source.Source].
func (u URL) Read(ctx context.Context, env source.Env) (y source.Yield, _ error) {
	place := fetch.Redacted(string(u))
	d, err := env.Fetch.File(ctx, string(u))
	if err != nil {
		return y, report.UnreadableAt(place, err)
	}
	if strings.HasPrefix(http.DetectContentType(d.Data), "text/html") {
		return y, report.At(place, payload.BadInput, payload.CodeUnreadable, "it is a web page",
			"give the address of the file itself, which GitHub and GitLab call raw; if the server wants a login, put USER:PASSWORD@ before the host")
	}
	// The name is that of no local file, so a relative path in the file leads nowhere.
	name := path.Join("/url:", d.LocalPath())
	env.Checkouts.AddNamed(name, checkout.Named{Path: d.LocalPath()})
	y.Paths, y.Roots, y.Fetched = []string{d.Request}, []string{name}, []payload.Fetched{d.Fetched}
	y.Files = []source.File{{Document: payload.Document{Path: d.LocalPath(), Data: d.Data}, Name: d.Request, InRepository: name, Root: name}}
	return y, nil
}
