// Package pipeline puts relmirror's steps in order: gather, find, resolve, copy, rewrite, prove, commit.
// It has no flags and prints nothing.
//
// Each command is a method of [Run]. A step records what the user must hear about and goes on, so that
// one run shows every problem; it returns an error only when nothing more can be learnt.
package pipeline

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/config"
	"github.com/relmirror/relmirror/cmd/relmirror/internal/outdir"
	"github.com/relmirror/relmirror/cmd/relmirror/internal/secrets"
	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/mirror/media"
	"github.com/relmirror/relmirror/mirror/registry"
	"github.com/relmirror/relmirror/payload"
)

// DefaultOut is the output folder of a sync that names none.
const DefaultOut = "relmirror-out"

// Codes of the problems that only the pipeline reports.
const (
	CodeUsage   payload.Code = "usage"
	CodeFailed  payload.Code = "failed"
	codeSkipped payload.Code = "skipped"
	codeOutput  payload.Code = "output"
	codeUnused  payload.Code = "unused-setting"
	codeNoImage payload.Code = "no-images"
)

// A Run carries out one command. It is not safe for concurrent use.
type Run struct {
	config.Settings
	Media MediaInput
	Stdin io.Reader
	Log   *slog.Logger
	// Progress is told the totals of a transfer as they change.
	Progress func(mirror.Progress)
	// Tell shows problems at once, for a run whose end is far off.
	Tell      func(payload.Problems)
	UserAgent string

	client *registry.Client
	opened *media.Media
	// scratch holds the temporary files of artifacts.
	scratch   []io.Closer
	unlockOut func()
	problems  payload.Problems
	waivers   []payload.Waiver
	// given maps a document's path to its path as the user wrote it, which no stored file may hold.
	given map[string]string
	// replaying is set when the release is one that an earlier run stored.
	replaying bool
	// lastOutput waits for the images of the last run to the same folder, which are read in the background.
	lastOutput func() []payload.Image
	// lastRelease has the images of the name's newest release.
	lastRelease []payload.Image
	// usedExcludes are the patterns that kept an image from ever entering the inventory.
	usedExcludes []payload.Pattern
	// private are files and folders that a scan of a directory must not take for sources.
	private []string
	// keyFiles are the command's own keys and passwords, beside those that the settings name.
	keyFiles []string
	// knownCredentials is nil until credentials is called.
	knownCredentials *secrets.Credentials
}

// Close releases the run's connections and its hold on the output folder.
func (r *Run) Close() {
	if r.client != nil {
		r.client.Close()
	}
	if r.opened != nil {
		r.opened.Close()
	}
	for _, files := range r.scratch {
		_ = files.Close()
	}
	if r.unlockOut != nil {
		r.unlockOut()
	}
}

// connect returns the run's registry client. It is made on first use, so that local work does not
// depend on the credential files.
func (r *Run) connect() (*registry.Client, error) {
	if r.client != nil {
		return r.client, nil
	}
	client, err := registry.New(registry.Options{
		AuthFiles:   config.Strings(r.AuthFiles),
		CAFiles:     config.Strings(r.CAFiles),
		CertDirs:    config.Strings(r.CertDirs),
		PlainHTTP:   r.PlainHTTP,
		LimitRate:   int64(r.LimitRate),
		Connections: int(r.Jobs),
		Limits:      r.Limits.Effective(),
		UserAgent:   r.UserAgent,
		Logger:      r.Log,
	})
	if err != nil {
		return nil, badInput(err)
	}
	r.client = client
	return client, nil
}

// upstream returns where images are read: their own registries, or the source mirrors that stand in for them.
func (r *Run) upstream() (mirror.Source, error) {
	client, err := r.connect()
	if err != nil {
		return nil, err
	}
	if len(r.SourceMirrors) == 0 {
		return client, nil
	}
	return mirror.Relocate(client, r.Locate), nil
}

func (r *Run) mirror() (payload.Mirror, error) {
	m, err := r.Mirror()
	if err != nil {
		return m, Usagef("%w", err)
	}
	return m, nil
}

func (r *Run) out() outdir.Dir { return outdir.Dir(cmp.Or(r.Out, DefaultOut)) }

// Usagef returns an error for a command line that cannot be carried out.
func Usagef(format string, args ...any) error {
	return payload.AsProblems(fmt.Errorf(format, args...), payload.BadInput, CodeUsage)
}

func badInput(err error) error {
	return payload.AsProblems(err, payload.BadInput, payload.CodeUnreadable)
}
