package release

import (
	"cmp"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/mirror/internal/keychain"
	"github.com/relmirror/relmirror/mirror/media"
	"github.com/relmirror/relmirror/mirror/registry"
	"github.com/relmirror/relmirror/mirror/release/internal/checkout"
	"github.com/relmirror/relmirror/mirror/release/internal/files"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/secrets"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/cluster"
)

// Env says how a verb reaches registries and clusters, and where it reports. The zero value works.
type Env struct {
	// Options say how registries are reached. Their Limits bound all input, their Logger gets the whole run's
	// log, and their Connections is also the number of transfers at once.
	registry.Options
	// SourceMirrors are read in place of upstream. The longest match wins.
	SourceMirrors []SourceMirror
	// Kubernetes chooses the cluster, for a verb that is told to read one.
	Kubernetes cluster.Options
	// Stdin is read for the path "-". The default is empty.
	Stdin io.Reader
	// SettingsFiles are the files that the options came from. They are no part of a release, even inside a source.
	SettingsFiles []string
	// Progress is told the totals of a transfer as they change.
	Progress func(mirror.Progress)
	// Step is told in a few words of each stage of the work that follows a transfer, as it begins.
	Step func(name string)
	// Warn is given each note and warning, mildest first, before the verb returns.
	Warn func(payload.Problem)
}

// A SourceMirror is a cache or an earlier mirror through which upstream's images are read.
type SourceMirror struct {
	Upstream, Mirror payload.Mirror
}

// locate returns where repo is read.
func (e Env) locate(repo payload.Repo) payload.Repo {
	found, longest := repo, 0
	for _, s := range e.SourceMirrors {
		if prefix := s.Upstream.String(); s.Upstream.Holds(repo) && len(prefix) >= longest {
			path := s.Mirror.Path + strings.TrimPrefix(repo.String(), prefix)
			found, longest = payload.Repo{Host: s.Mirror.Host, Path: strings.TrimPrefix(path, "/")}, len(prefix)
		}
	}
	return found
}

// A session holds what one verb has opened, and its report.
type session struct {
	env    Env
	report *report.Report
	files  *files.Reader
	// client connects on first use, so that local work does not depend on the credential files.
	client func() (*registry.Client, error)

	mu      sync.Mutex
	closers []func()
}

// begin starts a verb. rules has the user's waivers. The caller defers [session.end].
func begin(env Env, rules payload.Options) *session {
	env.Limits, env.Logger = env.Limits.OrDefault(), cmp.Or(env.Logger, slog.New(slog.DiscardHandler))
	env.Kubernetes.UserAgent = cmp.Or(env.Kubernetes.UserAgent, env.UserAgent)
	if env.Step == nil {
		env.Step = func(string) {}
	}
	s := &session{env: env, report: report.New(rules), files: files.NewReader(env.Stdin, env.Limits.FileSize)}
	s.client = sync.OnceValues(func() (*registry.Client, error) {
		client, err := registry.New(env.Options)
		if err != nil {
			return nil, report.Unreadable(err)
		}
		s.onEnd(client.Close)
		s.onEnd(func() { s.report.Add(client.Warnings()...) }) // Any goroutine may be the first to connect, and the report has no lock.
		return client, nil
	})
	return s
}

func (s *session) onEnd(release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closers = append(s.closers, release)
}

// end closes what the verb opened, delivers the warnings, and replaces its error by all the findings and failures.
func (s *session) end(err *error) {
	for _, release := range slices.Backward(s.closers) {
		release()
	}
	*err = s.env.deliver(s.report.Problems(payload.Classify(*err, payload.Failure, report.CodeFailed)...))
}

// deliver gives the notes and warnings among problems to Warn, and returns the others, or nil.
func (e Env) deliver(problems payload.Problems) error {
	for i, p := range problems {
		// A failure means that a rerun may succeed. Damaged media stays damaged, so it is a finding, as in Verify.
		if p.Severity == payload.Failure && media.IsDamage(p.Err) {
			problems[i].Severity, problems[i].Code = payload.Finding, payload.CodeDamaged
		}
	}
	var blocking payload.Problems
	for _, p := range problems.Sorted() {
		if p.Severity >= payload.Finding {
			blocking = append(blocking, p)
		} else if e.Warn != nil {
			e.Warn(p)
		}
	}
	if blocking == nil {
		return nil
	}
	return blocking
}

// upstream returns where images are read: their own registries, or the source mirrors that stand in for them.
func (s *session) upstream() (mirror.Source, error) {
	client, err := s.client()
	if err != nil {
		return nil, err
	}
	if len(s.env.SourceMirrors) == 0 {
		return client, nil
	}
	return mirror.Relocate(client, s.env.locate), nil
}

// sourceEnv returns what the sources of in may use, for a release that goes to the mirror to, if that is known.
// keyFiles are the verb's own keys and passwords.
func (s *session) sourceEnv(in Input, to payload.Mirror, keyFiles ...string) source.Env {
	env := s.env
	sources := source.Env{
		Kinds: kinds, Options: in.Options, Limits: env.Limits, Jobs: env.Connections, Files: s.files,
		Repos: convert(in.Repos, func(r Repo) checkout.Repo { return checkout.Repo(r) }), Offline: in.Offline,
		Skip: slices.Concat(env.SettingsFiles, in.valuesFiles()),
		Credentials: secrets.Files{
			Secret:      slices.Concat(env.AuthFiles, keychain.UsualFiles(), env.Kubernetes.CredentialFiles(), keyFiles),
			MaybeSecret: slices.Concat(env.CAFiles, env.SettingsFiles, in.keyFiles(), []string{os.Getenv("SSL_CERT_FILE")}),
			CertDirs:    env.CertDirs,
		}.Identify(),
		Connect: func() (source.Remote, error) {
			upstream, err := s.upstream()
			if err != nil {
				return source.Remote{}, err
			}
			client, err := s.client()
			return source.Remote{Images: upstream, Web: client.HTTPClient()}, err
		},
		InMirror:   func(repo payload.Repo) bool { return to.Host != "" && to.Holds(repo) },
		Previous:   func() []payload.Image { return nil },
		CloseLater: func(c io.Closer) { s.onEnd(func() { c.Close() }) },
	}
	sources.Overrides = in.overrides(sources)
	return sources
}
