// Package source reads a release from its sources. Start with [Gather].
//
// Each kind of source is a package below this one. A source may yield further sources, and a [Kind] may find
// more in what was read: a folder yields a chart, and its kustomization files a build.
package source

import (
	"cmp"
	"context"
	"io"
	"io/fs"
	"net/http"

	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/mirror/release/internal/checkout"
	"github.com/relmirror/relmirror/mirror/release/internal/fetch"
	"github.com/relmirror/relmirror/mirror/release/internal/files"
	"github.com/relmirror/relmirror/mirror/release/internal/secrets"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/helm"
	"github.com/relmirror/relmirror/payload/scan"
)

// A Source is anything that a release is read from. It never pushes.
type Source interface {
	// Key is equal for two sources of one type that yield the same, so that each is read once.
	Key() string
	// Read may run beside other sources. An error says that nothing is known of what the source needs: it is
	// reported, and the release is [Yield.Partial].
	Read(ctx context.Context, env Env) (Yield, error)
}

// A Kind recognises its sources. Any of its functions may be nil.
type Kind struct {
	// Open returns the source that a local file or folder is, or nil. The path is then not read as files.
	Open func(path string, info fs.FileInfo) Source
	// Beside are the names of files that are read even in a folder which Open takes for another source.
	Beside []string
	// Follow returns all the sources that are named in what was read so far. It is called again whenever that
	// changes, and what a source yielded no longer counts once Follow stops returning it.
	Follow func(read Yield) []Source
	// Install is Follow for sources that are costly to read, such as charts. It is called only while no Follow has
	// anything new, and so does not see an object that a build is about to patch.
	Install func(read Yield) []Source
}

// Env is what sources may use. It is read-only.
type Env struct {
	Kinds   []Kind
	Options payload.Options
	Limits  payload.Limits
	Jobs    int
	// Overrides apply to the charts that they select, after each chart's own options.
	Overrides []Override
	// Namespace is for a chart that is given none.
	Namespace string

	Files *files.Reader
	// Credentials are the files that the run logs in or signs with. None of them is ever a source.
	Credentials secrets.Credentials
	// Skip are the other files and folders that the run reads or writes for itself.
	Skip []string
	// Out is the run's output folder, if it has one.
	Out string

	// Connect is called only by a source that needs the network, so that local work needs no credentials.
	Connect func() (Remote, error)
	// Resolves is set if the verb pins the release's images, and so must know them all.
	Resolves bool
	// Pins is nil unless a lock says what tags mean.
	Pins *Pins
	// InMirror reports whether a repository is in the mirror that the run is for.
	InMirror func(payload.Repo) bool
	// Previous returns the images of the last run to the same place.
	Previous func() []payload.Image
	// EarlierLocks, if set, returns the locks of the earlier runs to the same place that clusters may have installed from.
	EarlierLocks func() []*payload.Lock
	// Mirrored, if set, reads what the mirror has under the names of upstream.
	Mirrored payload.Reader
	// CloseLater keeps the temporary files behind an artifact until the run ends.
	CloseLater func(io.Closer)

	// Repos are the other git repositories. Offline forbids fetching charts, artifacts and URLs.
	Repos   []checkout.Repo
	Offline bool
	// Stored, if set, takes the place of the disk and the network for followers.
	Stored *Repo
	// Checkouts and Fetch are a follower's only way to files and to the network, so that it works the same from
	// a stored release and in the proof. [Gather] sets them, and Fetch only if it is nil.
	Checkouts *checkout.Checkouts
	Fetch     *fetch.Fetcher
	// Renderings keeps a chart that several clusters install alike from being rendered for each.
	Renderings *work.Memo[string, *helm.Rendering]
}

// opened returns the environment of one gathering.
func (e Env) opened() Env {
	e.Renderings = &work.Memo[string, *helm.Rendering]{}
	if e.Stored != nil {
		e.Checkouts, e.Fetch = checkout.FromTree(&e.Stored.Tree), cmp.Or(e.Fetch, fetch.Stored(e.Stored.Downloads))
		return e
	}
	e.Checkouts = checkout.OnDisk(checkout.Disk{Reader: e.Files, Limits: e.Limits, Credentials: e.Credentials, Hides: e.Skipper().hides, Repos: e.Repos})
	opts := fetch.Options{Limits: e.Limits, Offline: e.Offline, Connect: func() (payload.Reader, *http.Client, error) {
		remote, err := e.Connect()
		return remote.Images, remote.Web, err
	}}
	if e.Pins != nil {
		opts.Lock = e.Pins.Lock
	}
	e.Fetch = cmp.Or(e.Fetch, fetch.Upstream(opts))
	return e
}

// Remote is the way to upstream.
type Remote struct {
	// Images reads tags as they are now. Use [Pins.Reader] to read them as the lock has them.
	Images payload.Reader
	Web    *http.Client
}

// Scan returns the options for a scan of what a source holds.
func (e Env) Scan() scan.Options {
	return scan.Options{Rules: e.Options.Rules, Vars: e.Options.Vars, Limits: e.Limits}
}

// IsCredential reports whether a file, or standard input, is one of the run's credentials.
func (e Env) IsCredential(name string) bool {
	info, err := e.Files.Stat(name)
	return err == nil && e.Credentials.Include(info)
}

// Known is a source that needs no reading: the images that the user named, or a stored release. Use at most one.
type Known Yield

// Key implements [Source].
func (Known) Key() string { return "" }

// Read implements [Source].
func (k Known) Read(context.Context, Env) (Yield, error) { return Yield(k), nil }
