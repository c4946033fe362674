// Package fetch gives followers the charts, OCI artifacts and URLs that a release names, each once, and records what
// it served. A [Fetcher] reads from [Upstream], from a [Stored] release, or from what a run has [Mirrored].
package fetch

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/payload"
)

// A Download is what a request gave.
type Download struct {
	payload.Fetched
	// Data is a chart's archive, an artifact's layer, or a file.
	Data []byte `json:"-"`
}

// Image returns what the mirror needs for a chart or an artifact that is named at origin.
func (d Download) Image(kind payload.Kind, origin payload.Origin) payload.Image {
	img := payload.Image{Source: d.Source, Kind: kind, Origins: []payload.Origin{origin}}
	if d.Source.Repo.Host != payload.LocalHost {
		img.Digest = d.Digest
	}
	return img
}

// Version returns a chart's version. Its tag has "_" for "+".
func (d Download) Version() string { return strings.ReplaceAll(d.Source.Tag, "_", "+") }

// LocalPath returns HOST/PATH, for a copy of a file. It has no password, and never leads out of a folder.
func (d Download) LocalPath() string {
	_, address, _ := strings.Cut(d.Request, "://")
	return path.Join("/", strings.NewReplacer(":", "_", "?", "_").Replace(address))[1:]
}

// A request has either an artifact or an address.
type request struct {
	// name identifies it in the lock.
	name     string
	artifact Artifact
	address  *url.URL
	// chart and version are set for a chart of the repository at address.
	chart, version string
	// isArchive is set if address is that of a chart's archive.
	isArchive bool
}

// A Fetcher is safe for concurrent use.
type Fetcher struct {
	serve   func(context.Context, request) (Download, error)
	results work.Memo[string, Download]

	mu     sync.Mutex
	served []Download
}

func (f *Fetcher) get(ctx context.Context, r request) (Download, error) {
	return f.results.Do(r.name, func() (Download, error) {
		d, err := f.serve(ctx, r)
		if d.Request = r.name; err == nil {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.served = append(f.served, d)
		}
		return d, err
	})
}

// Served returns all that was fetched, sorted by request.
func (f *Fetcher) Served() []Download {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.SortedFunc(slices.Values(f.served), func(a, b Download) int { return cmp.Compare(a.Request, b.Request) })
}

// ChartLayer is the media type of a chart's archive in a registry.
const ChartLayer = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"

// Chart returns a chart of a Helm repository, whose address starts with https://, http:// or oci://.
// version may be a range. If it is empty, the highest version that is no pre-release is taken.
func (f *Fetcher) Chart(ctx context.Context, repository, name, version string) (Download, error) {
	if registry, isOCI := strings.CutPrefix(repository, "oci://"); isOCI {
		repo, err := payload.ParseRepo(strings.TrimRight(registry, "/") + "/" + name)
		if err != nil {
			return Download{}, err
		}
		a := Artifact{Repo: repo, Range: cmp.Or(version, "*"), MediaType: ChartLayer}
		if parseVersion(version) != nil {
			a.Tag, a.Range = strings.ReplaceAll(version, "+", "_"), ""
		}
		return f.Artifact(ctx, a)
	}
	address, err := parseAddress(repository)
	if err != nil {
		return Download{}, err
	}
	return f.get(ctx, request{name: strings.TrimSuffix(public(address.JoinPath(name))+":"+version, ":"), address: address, chart: name, version: version})
}

// Artifact returns one layer of an OCI artifact.
func (f *Fetcher) Artifact(ctx context.Context, a Artifact) (Download, error) {
	return f.get(ctx, request{name: a.String(), artifact: a})
}

// File returns what is at an http or https address.
func (f *Fetcher) File(ctx context.Context, location string) (Download, error) {
	return f.download(ctx, location, false)
}

// ChartArchive returns the chart whose archive is at an http or https address.
func (f *Fetcher) ChartArchive(ctx context.Context, location string) (Download, error) {
	return f.download(ctx, location, true)
}

func (f *Fetcher) download(ctx context.Context, location string, isArchive bool) (Download, error) {
	address, err := parseAddress(location)
	if err != nil {
		return Download{}, err
	}
	name := public(address)
	if address.RawQuery != "" { // It may choose the file, and it may hold a token.
		name += "?" + digest.FromString(address.RawQuery).Encoded()[:12]
	}
	return f.get(ctx, request{name: name, address: address, isArchive: isArchive})
}

func parseAddress(location string) (*url.URL, error) {
	address, err := url.Parse(location)
	if err != nil || (address.Scheme != "https" && address.Scheme != "http") || address.Host == "" {
		return nil, fmt.Errorf("%q is not an http or https address", Redacted(location))
	}
	return address, nil
}

// public returns an address without its credentials and its query.
func public(address *url.URL) string {
	return address.Scheme + "://" + address.Host + "/" + strings.TrimPrefix(address.Path, "/")
}

// Redacted returns an address for a message: with "***" for its credentials, and without its query. It need not be a
// valid URL.
func Redacted(address string) string {
	redacted, _, _ := strings.Cut(payload.HidePasswords(address), "?")
	return redacted
}

// WithoutSecrets is [Redacted] with nothing in the place of the credentials.
func WithoutSecrets(address string) string { return strings.Replace(Redacted(address), "***@", "", 1) }
