package fetch

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/internal/manifest"
	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/helm"
)

// Options say how upstream is read.
type Options struct {
	// Connect is called once something is needed.
	Connect func() (payload.Reader, *http.Client, error)
	Limits  payload.Limits
	Offline bool
	// Lock, if set, says what each request gives, and any other is refused.
	Lock *payload.Lock
}

// ErrOffline is the error of every request under [Options.Offline].
var ErrOffline = errors.New("--offline forbids fetching it")

// Upstream returns a fetcher that uses the network.
func Upstream(opts Options) *Fetcher {
	u := &upstream{Options: opts}
	u.charts = sync.OnceValues(func() (*helm.Fetcher, error) {
		registry, web, err := opts.Connect()
		return &helm.Fetcher{Registry: registry, Web: web, Limits: opts.Limits}, err
	})
	return &Fetcher{serve: u.serve}
}

type upstream struct {
	Options
	charts func() (*helm.Fetcher, error)
	layers work.Memo[digest.Digest, []byte]
}

func (u *upstream) serve(ctx context.Context, r request) (d Download, err error) {
	if u.Offline {
		return d, fmt.Errorf("%w (%s)", ErrOffline, r.name)
	}
	pin, pinned := Pin(u.Lock, r.name)
	if u.Lock != nil && !pinned {
		return d, NotLocked(r.name)
	}
	remote, err := u.charts()
	switch {
	case err != nil:
	case r.address == nil:
		return u.artifact(ctx, remote.Registry, r.artifact, pin)
	case r.chart != "" || r.isArchive:
		d, err = webChart(ctx, remote, r, pin)
	default:
		d.Data, err = payload.Download(ctx, remote.Web, r.address.String(), "*/*", u.Limits.OrDefault().FileSize)
	}
	if d.Digest = digest.FromBytes(d.Data); err == nil && pinned && d.Digest != pin.Digest {
		err = Changed(pin, d.Digest)
	}
	return d, err
}

// Pin returns what a lock, which may be nil, has for a request.
func Pin(lock *payload.Lock, request string) (payload.Fetched, bool) {
	if lock != nil {
		if i := slices.IndexFunc(lock.Content.Fetched, func(f payload.Fetched) bool { return f.Request == request }); i >= 0 {
			return lock.Content.Fetched[i], true
		}
	}
	return payload.Fetched{}, false
}

// NotLocked is the problem of a request that a lock lacks.
func NotLocked(request string) payload.Problem {
	return payload.Problem{
		Severity: payload.BadInput, Code: payload.CodeNotLocked, Message: "the lock has no digest for " + request, Hint: "make a new lock from these sources",
	}
}

// Changed is the problem of a download that differs from the lock's.
func Changed(pin payload.Fetched, got digest.Digest) payload.Problem {
	return payload.Problem{
		Severity: payload.BadInput, Code: payload.CodeNotLocked, Message: fmt.Sprintf("%s has changed: the lock has %s, and it is now %s", pin.Request, pin.Digest, got),
		Hint: "if you trust the new content, make a new lock; to keep the earlier content, use media or a release record that was made with this lock",
	}
}

func webChart(ctx context.Context, remote *helm.Fetcher, r request, pin payload.Fetched) (Download, error) {
	address, repository := r.address, r.address.JoinPath("..")
	if !r.isArchive {
		address, repository = r.address.JoinPath(r.chart), r.address
		address.Path += ":" + cmp.Or(strings.ReplaceAll(pin.Source.Tag, "_", "+"), r.version)
	}
	chart, _, err := remote.Fetch(ctx, address.String())
	// Two repositories may have a chart of one name and version.
	chart.Source.Repo.Path = path.Join("charts", asRepoPath(repository), chart.Name)
	return Download{Fetched: payload.Fetched{Source: chart.Source}, Data: chart.Archive}, err
}

var notInRepoPath = regexp.MustCompile(`[^a-z0-9./-]+|[.-]{2,}`)

// asRepoPath spells the host and the path of an address as a path in a registry.
func asRepoPath(address *url.URL) string {
	parts := strings.Split(notInRepoPath.ReplaceAllString(strings.ToLower(address.Host+"/"+address.Path), "_"), "/")
	for i, part := range parts {
		parts[i] = strings.Trim(part, "._-")
	}
	return path.Join(parts...)
}

func (u *upstream) artifact(ctx context.Context, registry payload.Reader, a Artifact, pin payload.Fetched) (d Download, err error) {
	if d.Source = pin.Source; d.Source.IsZero() {
		if d.Source, err = resolve(ctx, registry, a); err != nil {
			return d, err
		}
	}
	at := d.Source
	at.Digest = cmp.Or(at.Digest, pin.Digest)
	root, data, err := registry.Manifest(ctx, at)
	if err != nil {
		return d, fmt.Errorf("%s: %w", d.Source, err)
	}
	layer, err := selectLayer(data, a.MediaType)
	if err != nil {
		return d, fmt.Errorf("%s: %w", d.Source, err)
	}
	if limit := u.Limits.OrDefault().FileSize; layer.Size > limit {
		return d, report.OverLimit(fmt.Sprintf("%s is larger than the limit of %d bytes", d.Source, limit), "raise it with --max-file-size")
	}
	d.Digest = root.Digest
	d.Data, err = u.layers.Do(layer.Digest, func() ([]byte, error) { return manifest.ReadBlob(ctx, registry, d.Source.Repo, layer) })
	return d, err
}

func resolve(ctx context.Context, registry payload.Reader, a Artifact) (payload.Ref, error) {
	ref, exact := a.ref()
	if exact {
		return payload.ParseRef(ref.String())
	}
	tags, err := registry.Tags(ctx, a.Repo)
	if err != nil {
		return ref, fmt.Errorf("%s: %w", a.Repo, err)
	}
	ref.Tag, err = a.choose(tags)
	return ref, err
}

func selectLayer(data []byte, mediaType string) (ocispec.Descriptor, error) {
	const oldChartLayer = "application/tar+gzip" // before Helm 3.7
	var image ocispec.Manifest
	if err := json.Unmarshal(data, &image); err != nil {
		return ocispec.Descriptor{}, err
	}
	for _, layer := range image.Layers {
		if mediaType == "" || layer.MediaType == mediaType || (mediaType == ChartLayer && layer.MediaType == oldChartLayer) {
			return layer, layer.Digest.Validate()
		}
	}
	return ocispec.Descriptor{}, errors.New(strings.TrimSuffix("it has no layer of the type "+mediaType, " of the type "))
}
