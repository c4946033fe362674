package pipeline

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/config"
	"github.com/relmirror/relmirror/cmd/relmirror/internal/diff"
	"github.com/relmirror/relmirror/cmd/relmirror/internal/record"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/rewrite"
)

// openRecord reads a release record whole.
func (r *Run) openRecord(ctx context.Context, ref payload.Ref) (storedRelease, error) {
	stored := storedRelease{name: ref.String()}
	client, err := r.connect()
	if err != nil {
		return stored, err
	}
	rec, err := record.Open(ctx, client, ref)
	if at, ok := record.MirrorOf(ref.Repo); ok && errors.Is(err, payload.ErrNotFound) {
		return stored, payload.Problem{Severity: payload.Failure, Code: payload.CodeNotFound, Err: err,
			Message: fmt.Sprintf("there is no release record %s", ref), Hint: listHint(at)}
	}
	if err == nil {
		err = rec.ReadLock(ctx, client)
	}
	if err == nil {
		stored.lock = rec.Lock
		stored.sources, err = rec.ReadSources(ctx, client)
	}
	if err != nil {
		return stored, unreadable(err)
	}
	return stored, nil
}

func listHint(m payload.Mirror) string {
	return "relmirror releases --to " + m.String() + " lists them"
}

func (r *Run) openLocks(ctx context.Context, names []string) ([]*payload.Lock, error) {
	var locks []*payload.Lock
	for _, name := range names {
		stored, err := r.open(ctx, config.PathOrRef(name))
		if err != nil {
			return nil, err
		}
		locks = append(locks, stored.lock)
	}
	return locks, nil
}

func (r *Run) openShelf() (*record.Shelf, payload.Mirror, error) {
	to, err := r.mirror()
	if err != nil {
		return nil, to, err
	}
	client, err := r.connect()
	return record.In(client, to), to, err
}

// releasesIn returns the releases of a name, or of all, and reports any that it has to leave out.
func (r *Run) releasesIn(ctx context.Context, shelf *record.Shelf, name string) ([]*record.Record, error) {
	contents, err := shelf.Releases(ctx, name)
	r.report(contents.Warnings...)
	return contents.Records, err
}

// Listed is the result of [Run.Releases].
type Listed struct {
	Releases []*record.Record `json:"releases"`
}

// Releases lists the mirror's releases: those of the run's name if it has one, and otherwise all.
func (r *Run) Releases(ctx context.Context) (*Listed, error) {
	shelf, _, err := r.openShelf()
	if err != nil {
		return nil, err
	}
	releases, err := r.releasesIn(ctx, shelf, r.Name)
	if err != nil {
		return nil, err
	}
	return &Listed{Releases: append([]*record.Record{}, releases...)}, nil
}

// Configured is the result of [Run.Configure].
type Configured struct {
	Out      string           `json:"out"`
	Releases []*record.Record `json:"releases"`
	Files    []string         `json:"files"`
}

// Configure writes one node configuration for every release in the mirror, and for the locks named.
func (r *Run) Configure(ctx context.Context, lockNames []string) (*Configured, error) {
	shelf, to, err := r.openShelf()
	if err != nil {
		return nil, err
	}
	locks, err := r.openLocks(ctx, lockNames)
	if err != nil {
		return nil, err
	}
	for i, lock := range locks {
		if lock.Placement == nil || lock.Placement.Mirror.Host != to.Host {
			return nil, Usagef("%s is not the lock of a sync to %s", lockNames[i], to.Host)
		}
	}
	result := &Configured{Out: string(r.out())}
	if result.Releases, err = r.releasesIn(ctx, shelf, ""); err != nil {
		return nil, err
	}
	if err := shelf.ReadLocks(ctx, result.Releases); err != nil {
		return nil, err
	}
	for _, rec := range slices.Backward(result.Releases) {
		locks = append(locks, rec.Lock)
	}
	if len(locks) == 0 {
		return nil, fmt.Errorf("%s has no published release: publish one with sync --publish, or name locks", to)
	}
	return result, r.writeConfig(ctx, to, locks, result)
}

func (r *Run) writeConfig(ctx context.Context, to payload.Mirror, locks []*payload.Lock, result *Configured) error {
	endpoint, err := r.client.Endpoint(ctx, to.Host)
	if err != nil {
		return err
	}
	// The first lock names the objects that all owners share. An empty one keeps that from depending on who has published.
	to.Owner = payload.DefaultOwner
	locks = append([]*payload.Lock{{Placement: &payload.Placement{Mirror: to}}}, locks...)
	files, problems := rewrite.Config(locks, rewrite.ConfigOptions{CA: endpoint.CA, PlainHTTP: endpoint.PlainHTTP, AllowFallback: r.AllowFallback})
	if r.report(problems...); r.has(payload.Finding) {
		return nil
	}
	// The list of copies belongs to one run.
	files = slices.DeleteFunc(files, func(f payload.Document) bool { return f.Path == mappingName })
	if _, err := os.Stat(r.out().Join(lockName)); err == nil {
		return Usagef("%s holds the output of a sync, which this would replace: give --out another folder", r.out())
	}
	if err := r.writeOut(ctx, files, ctx.Err); err != nil {
		return err
	}
	for _, f := range files {
		result.Files = append(result.Files, f.Path)
	}
	return nil
}

// Diff compares two locks or release records.
func (r *Run) Diff(ctx context.Context, older, newer string) (*diff.Diff, error) {
	locks, err := r.openLocks(ctx, []string{older, newer})
	if err != nil {
		return nil, err
	}
	return diff.Compare(locks[0].Content, locks[1].Content), nil
}
