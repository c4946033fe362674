// Package source reads a release from its sources. Start with [Gather].
//
// Each kind of source is a package below this one. A source may yield further sources, and a [Kind] may find
// more in what was read: a folder yields a chart, and its kustomization files a build.
package source

import (
	"context"
	"io"
	"io/fs"
	"net/http"

	"github.com/relmirror/relmirror/mirror/release/internal/files"
	"github.com/relmirror/relmirror/mirror/release/internal/secrets"
	"github.com/relmirror/relmirror/payload"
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

// A Kind recognises its sources. Either function may be nil.
type Kind struct {
	// Open returns the source that a local file or folder is, or nil. The path is then not read as files.
	Open func(path string, info fs.FileInfo) Source
	// Follow returns the sources that are named in what was read so far. It is called again after those are
	// read, and may repeat itself.
	Follow func(read Yield) []Source
}

// Env is what sources may use. It is read-only.
type Env struct {
	Kinds   []Kind
	Options payload.Options
	Limits  payload.Limits
	Jobs    int
	// Helm applies to every chart, after the chart's own options.
	Helm HelmOptions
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
	// Pins is nil unless a lock says what tags mean.
	Pins *Pins
	// InMirror reports whether a repository is in the mirror that the run is for.
	InMirror func(payload.Repo) bool
	// Previous returns the images of the last run to the same place.
	Previous func() []payload.Image
	// CloseLater keeps the temporary files behind an artifact until the run ends.
	CloseLater func(io.Closer)
}

// Remote is the way to upstream.
type Remote struct {
	// Images reads tags as they are now. Use [Pins.Reader] to read them as the lock has them.
	Images payload.Reader
	Web    *http.Client
}

// HelmOptions shape the rendering of a chart, as helm's flags of the same names do.
type HelmOptions struct {
	Values, Set, APIVersions            []string
	KubeVersion, ReleaseName, Namespace string
}

// IsZero reports whether no option is set.
func (o HelmOptions) IsZero() bool {
	return len(o.Values)+len(o.Set)+len(o.APIVersions) == 0 && o.KubeVersion+o.ReleaseName+o.Namespace == ""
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
