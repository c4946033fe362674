package release

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/mirror/media"
	"github.com/relmirror/relmirror/mirror/registry"
	"github.com/relmirror/relmirror/mirror/release/internal/inventory"
	"github.com/relmirror/relmirror/mirror/release/internal/ocmirror"
	"github.com/relmirror/relmirror/mirror/release/internal/output"
	"github.com/relmirror/relmirror/mirror/release/internal/record"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/payload"
)

// A destination is the mirror and the output folder of a sync, with what earlier runs left in them.
type destination struct {
	to     payload.Mirror
	client *registry.Client
	out    *output.Folder
	step   func(name string)
	// adopted are the repositories in which the oc-mirror layout found releases.
	adopted ocmirror.Repositories
	// publisher and lastOutput wait for reads that run while the sources are gathered.
	publisher  func() (publisher, error)
	lastOutput func() []payload.Image
}

func openDestination(ctx context.Context, s *session, opts SyncOptions) (d destination, err error) {
	if d.to, err = opts.Target.Mirror(); err != nil {
		return d, err
	}
	if err := opts.Publish.validate(opts.commits(), s.report); err != nil {
		return d, err
	}
	// Loading would say so too, but by then the reads of the mirror have begun.
	if opts.From == nil {
		return d, errNoSources
	}
	if d.client, err = s.client(); err != nil {
		return d, err
	}
	if err := d.adopt(ctx, opts.Target); err != nil {
		return d, err
	}
	d.out = output.NewFolder(cmp.Or(opts.Out, "relmirror-out"), s.env.Logger)
	s.onEnd(d.out.Close)
	d.step = s.env.Step
	// The folder is locked before any tag is resolved, so that of two overlapping runs the later one has the newer digests.
	if opts.commits() && d.out.IsOutput() {
		if err := d.out.Acquire(ctx); err != nil {
			return d, err
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	d.publisher = sync.OnceValues(func() (publisher, error) { return newPublisher(ctx, d.client, d.to, opts) })
	d.lastOutput = sync.OnceValue(d.out.LastImages)
	var reads sync.WaitGroup
	reads.Go(func() { _, _ = d.publisher() }) // preflight reports the error.
	reads.Go(func() { d.lastOutput() })
	s.onEnd(func() {
		cancel()
		reads.Wait()
	})
	return d, nil
}

// previous returns the images of the last runs to the same place, as far as they are known.
func (d destination) previous() []payload.Image {
	pub, _ := d.publisher() // preflight reports the error.
	return slices.Concat(d.lastOutput(), pub.NewestImages())
}

func (d destination) nameOf(ref payload.Ref) string {
	return payload.Ref{Repo: d.to.Repo(ref.Repo), Tag: d.to.Tag(ref.Repo, ref.Tag), Digest: ref.Digest}.String()
}

// repositories returns those that a sync of images writes to, sorted.
func (d destination) repositories(images []payload.Image, publishes bool) (names []string) {
	for _, img := range images {
		if !d.to.Holds(img.Source.Repo) {
			names = append(names, d.to.Repo(img.Source.Repo).String())
		}
	}
	if publishes {
		names = append(names, record.Repo(d.to).String())
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// preflight makes every check that comes before the first write. The publisher is nil if the run must stop.
func (d destination) preflight(ctx context.Context, opts SyncOptions, t transfer, rel inventory.Release, rep *report.Report) (inventory.Release, *publisher, error) {
	if opts.Shard.Count > 0 && rel.Pins == nil {
		return rel, nil, report.Usagef("--shard needs --lock, because all shards must see the same images: make a lock with `relmirror lock`, and give it to each with --lock")
	}
	pub, err := d.publisher()
	if err != nil {
		return rel, nil, err
	}
	pub.to = d.to
	pub.UseNames(d.to)
	if opts.commits() {
		d.out.Preflight(rel, d.to, rep, output.LockName)
	}
	if err := pub.check(ctx, rel, opts.Publish.IncludeSecrets, rep); err != nil {
		return rel, nil, err
	}
	// Whether a published version has this run's content depends on the digests.
	rel, ok, err := t.preflight(ctx, rel, d.to, pub.Republishes(), rep)
	if ok && pub.Republishes() {
		err = pub.CheckSameContent(placedLock(rel.Inventory, d.to), rel.Sources)
	}
	if !ok || err != nil {
		return rel, nil, err
	}
	return rel, &pub, nil
}

// completeDelta makes sure that the mirror has what media leaves out, and mounts it where it is needed.
// If the mirror does not, it writes nothing and returns the list of what is missing.
func (d destination) completeDelta(ctx context.Context, t transfer, rel inventory.Release) (_ transfer, missing string, _ error) {
	m, ok := t.source.(*media.Media)
	if !ok {
		return t, "", nil
	}
	located, err := m.Locate(ctx, d.client, d.to, rel.Images)
	if err != nil {
		return t, "", err
	}
	if located.Missing != nil {
		list, err := located.Missing.MarshalText()
		if err != nil {
			return t, "", err
		}
		return t, string(list), report.At(m.Dir(), payload.Finding, payload.CodeMissing,
			fmt.Sprintf("the delta leaves out blobs that %s does not have, for %s", d.to, listFirstFew(located.Incomplete)),
			missingBlobsHint(m))
	}
	// The mirror may have a manifest and have lost one of its blobs, which this media brings, so every blob is checked.
	t.source, t.opts.Repair = located, true
	if t.opts.DryRun {
		return t, "", nil
	}
	return t, "", located.Mount(ctx)
}

// missingBlobsHint gives the ways to import a delta that the mirror cannot complete.
func missingBlobsHint(m *media.Media) string {
	dir, signing := payload.ShellQuote(m.Dir()), ""
	if m.Signed() {
		// Only the public key is known inside the air gap.
		signing = ", adding --media-key with the private key so that the media stays signed"
	}
	return "add the earlier media that it builds on as another --media; " +
		"or, if you imported that media to another --to, first copy it to this mirror with sync --from and the lock.json of that import; " +
		"or save the list of missing blobs from standard output as missing.txt, take it and the media to the connected side, " +
		"and run this there" + signing + ": relmirror pack --media " + dir + " --lock " + dir + " --since missing.txt"
}

// render makes the output for the copied release. others are the releases that its configuration must also cover.
func (d destination) render(ctx context.Context, target Target, rel inventory.Release, others []*payload.Lock, rep *report.Report) (output.Output, error) {
	d.step("rewriting and checking the manifests")
	endpoint, err := d.client.Endpoint(ctx, d.to.Host)
	if err == nil {
		err = checkImagePolicies(ctx, rel, mirror.Relocate(d.client, d.to.Repo), rep)
	}
	// After a failure the output is made only to show its findings, and the mirror need not answer for that.
	if err != nil && rep.Worst() < payload.Failure {
		return output.Output{}, err
	}
	to := target.output(d.to, endpoint.CA, endpoint.PlainHTTP)
	to.Others = others
	out, err := output.Render(ctx, rel, to, rep)
	rep.AddAdvice(out.Notes...)
	return out, err
}

// checkImagePolicies reports the signatures that a copied release needs, and that neither the copy nor mirror has.
func checkImagePolicies(ctx context.Context, rel inventory.Release, mirror payload.Reader, rep *report.Report) error {
	if rep.Worst() >= payload.Failure {
		return nil // The signatures of an image that failed were never looked for.
	}
	problems, err := inventory.CheckImagePolicies(ctx, &rel.Inventory, mirror)
	rep.Add(problems...)
	return err
}

// commitGrace is how long a commit may go on after an interrupt.
const commitGrace = 20 * time.Second

// commit moves the tags, replaces the output and publishes the record, and notes in result how far it got.
func (d destination) commit(ctx context.Context, rel inventory.Release, copied *mirror.Result, out output.Output, pub *publisher, rep *report.Report, result *SyncResult) error {
	d.step("preparing the output")
	var err error
	if out.Files, err = out.WithLock(); err != nil {
		return err
	}
	out.Files = d.out.WithReadme(out)
	var staged *record.Record
	if !pub.denied {
		if staged, err = pub.Stage(ctx, out.Lock, rel.Sources); err != nil {
			return err
		}
	}
	// Once begun, the commit outlasts an interrupt, since stopping would leave some tags on the old release and
	// some on the new, or all on one that is not published.
	graced, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(commitGrace, cancel) })()
	moveTags := func() error {
		if err := ctx.Err(); err != nil {
			return err
		}
		d.step("moving tags in the mirror")
		return copied.Commit(graced)
	}
	published, err := pub.Publish(graced, staged, func() error {
		d.step("writing the output folder")
		if err := d.out.Write(ctx, out.Files, rep, moveTags); err != nil {
			return err
		}
		d.step("recording the run in the mirror")
		result.Committed, result.Files, result.Steps = true, output.Paths(out.Files), out.Steps(result.Out, rel)
		return nil
	})
	if result.MovedTags = published.Moves; published.Record != nil {
		result.Record = new(recordOf(published.Record))
	}
	return err
}
