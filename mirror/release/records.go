package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/mirror/registry"
	"github.com/relmirror/relmirror/mirror/release/internal/files"
	"github.com/relmirror/relmirror/mirror/release/internal/output"
	"github.com/relmirror/relmirror/mirror/release/internal/record"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/rewrite"
)

// A Record describes one published release.
type Record struct {
	Name      string    `json:"name"`
	Version   string    `json:"version"`
	Published time.Time `json:"published"`
	// Ref names the record wherever a [Lock] is accepted.
	Ref payload.Ref `json:"record"`
	// Floats are the floating tags that point at it.
	Floats []string `json:"floats,omitempty"`
	// OpenShift are the OpenShift versions that it holds.
	OpenShift []string `json:"openshift,omitempty"`
}

func recordOf(r *record.Record) Record {
	return Record{Name: r.Name, Version: r.Version, Published: r.Created, Ref: r.Ref, Floats: r.Floats, OpenShift: r.OpenShift()}
}

// connectTo returns a target's mirror, and the client that reaches it.
func (s *session) connectTo(target Target) (payload.Mirror, *registry.Client, error) {
	to, err := target.Mirror()
	if err != nil {
		return to, nil, err
	}
	client, err := s.client()
	return to, client, err
}

// RecordsOptions are the options of [Records].
type RecordsOptions struct {
	Env Env
	// Target is the mirror. Without a Name, the releases of every name are listed.
	Target Target
	// Floats are moved first, on the records of the Name and on their OpenShift release images. No other tag moves.
	Floats []Float
}

// A Float is a floating tag, and the published version that it is to name.
type Float struct{ Tag, Version string }

// A RecordsResult holds the releases in order of name, and then oldest first.
type RecordsResult struct {
	Releases []Record `json:"releases"`
	// MovedTags are the existing tags that [RecordsOptions.Floats] moved.
	MovedTags []mirror.TagMove `json:"movedTags,omitempty"`
}

// Records lists the releases that are published in a mirror.
func Records(ctx context.Context, opts RecordsOptions) (_ *RecordsResult, err error) {
	s := begin(opts.Env, payload.Options{})
	defer s.end(&err)
	to, client, err := s.connectTo(opts.Target)
	if err != nil {
		return nil, err
	}
	var moved []mirror.TagMove
	for _, float := range opts.Floats {
		moves, err := float.move(ctx, client, to)
		if moved = append(moved, moves...); err != nil {
			return movedOnly(moved), err
		}
	}
	store := record.NewStore(client, to)
	contents, err := store.Releases(ctx, opts.Target.Name)
	if err != nil {
		return movedOnly(moved), err
	}
	s.report.Add(contents.Warnings...)
	if err := store.ReadOpenShift(ctx, contents.Records); err != nil {
		s.report.Add(payload.Problem{Severity: payload.Warning, Code: payload.CodeUnreadable, Message: "some OpenShift versions are not shown: " + err.Error()})
	}
	return &RecordsResult{Releases: convert(contents.Records, recordOf), MovedTags: moved}, ctx.Err()
}

// movedOnly is the result of a run that failed. It is nil unless tags have moved.
func movedOnly(moved []mirror.TagMove) *RecordsResult {
	if len(moved) == 0 {
		return nil
	}
	return &RecordsResult{Releases: []Record{}, MovedTags: moved}
}

func (f Float) move(ctx context.Context, client *registry.Client, to payload.Mirror) ([]mirror.TagMove, error) {
	if err := cmp.Or(record.ValidateVersion(f.Tag), record.ValidateVersion(f.Version)); err != nil {
		return nil, report.Usagef("invalid version or floating tag: %w", err)
	}
	pub := record.NewPublisher(client, to)
	pub.Version, pub.Floats = f.Version, []string{f.Tag}
	done, err := pub.MoveFloats(ctx)
	if done.Record == nil && errors.Is(err, payload.ErrNotFound) {
		err = noSuchVersion(to, f.Version)
	}
	return done.Moves, err
}

func noSuchVersion(to payload.Mirror, version string) payload.Problem {
	return payload.Problem{
		Severity: payload.BadInput, Code: payload.CodeNotFound, Hint: listHint(to),
		Message: fmt.Sprintf("%s has no release record with the name %q and the version %q", to, to.Owner, version),
	}
}

// ConfigureOptions are the options of [Configure].
type ConfigureOptions struct {
	Env    Env
	Target Target
	// Locks are those of further syncs to the same registry, which were not published.
	Locks []Lock
	// Waive accepts findings.
	Waive []payload.WaiveRule
	// Out is the folder for the configuration; relmirror-config by default.
	Out string
}

// A ConfigureResult says what [Configure] wrote.
type ConfigureResult struct {
	Out      string   `json:"out"`
	Releases []Record `json:"releases"`
	Files    []string `json:"files"`
	// Steps tell a person how to use Out.
	Steps []string `json:"-"`
}

// Configure writes one node configuration that covers every release in a mirror.
func Configure(ctx context.Context, opts ConfigureOptions) (_ *ConfigureResult, err error) {
	s := begin(opts.Env, payload.Options{Waive: opts.Waive})
	defer s.end(&err)
	to, client, err := s.connectTo(opts.Target)
	if err != nil {
		return nil, err
	}
	opts.Out = cmp.Or(opts.Out, "relmirror-config")
	folder := output.NewFolder(opts.Out, s.env.Logger)
	defer folder.Close()
	if files.Exists(folder.Join(output.LockName)) {
		return nil, report.Usagef("%s holds the output of a sync, which this would replace: give --out another folder", opts.Out)
	}
	locks, records, err := locksToCover(ctx, s, client, to, opts.Locks)
	if err != nil {
		return nil, err
	}
	result := &ConfigureResult{Out: opts.Out, Releases: convert(records, recordOf)}
	endpoint, err := client.Endpoint(ctx, to.Host)
	if err != nil {
		return result, err
	}
	// The objects that all owners share are named after the first lock's owner, so an empty lock of the default owner
	// goes first.
	to.Owner = payload.DefaultOwner
	locks = append([]*payload.Lock{{Placement: &payload.Placement{Mirror: to}}}, locks...)
	docs, problems := rewrite.Config(locks, opts.Target.output(to, endpoint.CA, endpoint.PlainHTTP).Config)
	if s.report.Add(problems...); s.report.Blocks() {
		return result, nil
	}
	// mapping.txt lists the copies of one sync, and has no meaning here.
	docs = slices.DeleteFunc(docs, func(f payload.Document) bool { return f.Path == output.MappingName })
	docs = folder.WithReadme(output.Output{Files: docs, Notes: problems})
	if err := folder.Write(ctx, docs, s.report, ctx.Err); err != nil {
		return result, err
	}
	result.Files, result.Steps = output.Paths(docs), output.Steps(opts.Out, &payload.Sources{}, docs)
	return result, nil
}

// locksToCover returns the named locks, and then those of the mirror's records, newest first.
func locksToCover(ctx context.Context, s *session, client *registry.Client, to payload.Mirror, names []Lock) ([]*payload.Lock, []*record.Record, error) {
	locks, err := s.openLocks(ctx, names...)
	if err != nil {
		return nil, nil, err
	}
	for i, lock := range locks {
		if lock.Placement == nil || lock.Placement.Mirror.Host != to.Host {
			return nil, nil, report.Usagef("%s was not written by a sync to %s: give the lock.json from that sync's output folder", names[i], to.Host)
		}
	}
	records := record.NewStore(client, to)
	contents, err := records.Releases(ctx, "")
	if err == nil {
		err = records.ReadLocks(ctx, contents.Records)
	}
	if err != nil {
		return nil, nil, err
	}
	s.report.Add(contents.Warnings...)
	for _, r := range slices.Backward(contents.Records) {
		locks = append(locks, r.Lock)
	}
	if len(locks) == 0 {
		err = fmt.Errorf("%s has no release record: publish one with sync --publish VERSION, or give lock files as arguments", to)
	}
	return locks, contents.Records, err
}
