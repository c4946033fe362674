package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/config"
	"github.com/relmirror/relmirror/cmd/relmirror/internal/secrets"
	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/mirror/media"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/helm"
	"github.com/relmirror/relmirror/rewrite"
)

// rehearsalMirror stands for a mirror whose name is not known yet.
const rehearsalMirror = "mirror.invalid/release"

// PackOptions are the choices of one pack that no configuration file makes.
type PackOptions struct {
	Dir string
	// KeyFile holds the private key that signs the media.
	KeyFile    string
	VolumeSize config.Size
	// Since are media, locks, outputs of sync, release records or a list of missing blobs.
	Since                 []string
	DryRun, Repair, Prune bool
}

// Packed is the result of [Run.Pack].
type Packed struct {
	Media  string `json:"media"`
	DryRun bool   `json:"dryRun"`
	// Committed is set once the media holds the release.
	Committed bool `json:"committed"`
	// Size is the release on the media, and Omitted what a delta leaves out.
	Size     int64 `json:"size"`
	Omitted  int64 `json:"omitted"`
	Volumes  int   `json:"volumes"`
	Repaired int   `json:"repaired"`
	Signed   bool  `json:"signed"`
	Moved
}

// A packRun is one pack under way.
type packRun struct {
	*Run
	PackOptions
	*transfer
	// to is the mirror of the rehearsal, and there are the images that already name it.
	to     payload.Mirror
	there  []payload.Image
	writer *media.Writer
	// mending is set when the media's own release is restored as it stands.
	mending bool
	result  Packed
}

// Pack copies the release to media and, only if a rehearsal of the far side leaves no failure and no
// finding, makes it the media's release.
func (r *Run) Pack(ctx context.Context, opts PackOptions) (*Packed, error) {
	p := &packRun{Run: r, PackOptions: opts, result: Packed{Media: opts.Dir, DryRun: opts.DryRun}}
	writeOpts, err := p.writeOptions(ctx)
	if err != nil {
		return nil, err
	}
	if ok, err := p.prepare(ctx, writeOpts.Since); !ok {
		return nil, err
	}
	if p.writer, err = media.Create(ctx, opts.Dir, writeOpts); err != nil {
		return nil, err
	}
	defer p.writer.Close()
	copied, err := p.copy(ctx)
	if err != nil {
		return nil, err
	}
	err = p.finish(ctx)
	p.result.Moved = r.moved(p.release, copied, nil)
	return &p.result, err
}

func (p *packRun) writeOptions(ctx context.Context) (opts media.WriteOptions, err error) {
	switch {
	case p.Dir == "":
		return opts, Usagef("no media was named: add --media DIR")
	case p.DryRun && (p.Repair || p.PackOptions.Prune):
		return opts, Usagef("--dry-run goes with neither --repair nor --prune; verify --media shows what a repair would fetch")
	}
	opts = media.WriteOptions{VolumeSize: int64(p.VolumeSize), Repair: p.Repair, Prune: p.PackOptions.Prune, DryRun: p.DryRun, Limits: p.Limits.Effective()}
	if opts.Key, err = readMediaKey(p.KeyFile, media.ParsePrivateKey); err != nil {
		return opts, err
	}
	for _, name := range p.Since {
		if err := p.addBase(ctx, &opts.Since, name); err != nil {
			return opts, err
		}
	}
	return opts, nil
}

func (p *packRun) addBase(ctx context.Context, base *media.Base, name string) error {
	if text, err := p.readFile(name); err == nil {
		switch list, err := media.ParseMissing(text); {
		case errors.Is(err, media.ErrNotList):
			// Read once, since it may be a pipe.
			lock, err := p.decodeLockFile(text)
			if err != nil {
				return badInput(fmt.Errorf("--since %s is no list of missing blobs, and: %w", name, err))
			}
			base.Locks = append(base.Locks, lock)
		case err != nil:
			return badInput(fmt.Errorf("--since %s: %w", name, err))
		case base.Missing != nil:
			return Usagef("--since takes one list of missing blobs: give the latest")
		default:
			base.Missing = list
		}
		return nil
	}
	stored, err := p.open(ctx, config.PathOrRef(name))
	base.Locks = append(base.Locks, stored.lock)
	return err
}

// prepare does all that comes before the first write, and reports whether to go on.
func (p *packRun) prepare(ctx context.Context, since media.Base) (ok bool, err error) {
	if p.To == "" {
		p.To = rehearsalMirror
	}
	if p.to, err = p.mirror(); err != nil {
		return false, err
	}
	p.private, p.keyFiles = append([]string{p.Dir}, p.Since...), []string{p.KeyFile}
	if slices.ContainsFunc(p.Sources, func(source config.Path) bool { return realPath(string(source)) == realPath(p.Dir) }) {
		return false, Usagef("%s is both a source and the media: give --media a directory of its own", p.Dir)
	}
	rel, err := p.loadRelease(ctx)
	if err != nil {
		return false, err
	}
	if err := remakeCharts(rel); err != nil {
		return false, err
	}
	if err := p.warnOfSecrets(ctx, rel.sources); err != nil {
		return false, err
	}
	if !p.mending {
		p.setAside(rel)
	}
	if p.transfer, err = p.newTransfer(ctx, rel); err != nil || p.mending {
		return err == nil, err
	}
	// A list speaks of one release, so all of that must be known before the list is believed.
	if since.Missing != nil {
		if err := p.resolve(ctx, p.transfer); err != nil || p.has(payload.Failure) {
			return false, err
		}
	}
	return p.mayWrite(ctx, p.transfer, p.to)
}

func (p *packRun) warnOfSecrets(ctx context.Context, sources *payload.Sources) error {
	found, err := secrets.Find(ctx, sources, p.Limits.Effective())
	if err != nil {
		return badInput(err)
	}
	for _, where := range found {
		p.report(payload.Problem{
			Severity: payload.Warning, Code: codeSecret, Origins: []payload.Origin{where},
			Message: where.Why + " goes onto the media, which is not encrypted",
			Hint:    "keep secrets out of the sources, or guard the media as you do them",
		})
	}
	return nil
}

// loadRelease is load, except that a repair restores the release on the media, wherever its tags have moved since.
func (p *packRun) loadRelease(ctx context.Context) (*release, error) {
	if !p.Repair || p.Lock != "" || p.From != "" {
		return p.load(ctx)
	}
	stored, err := p.openDir(p.Dir)
	switch {
	case err != nil && p.hasInputs():
		return p.load(ctx)
	case err != nil:
		problems := payload.AsProblems(err, payload.BadInput, payload.CodeUnreadable)
		problems[0].Hint = "the media's own lock cannot be read, so name the sources as the first pack did"
		return nil, problems
	case !p.hasInputs() && !p.reshapes() && stored.sources != nil:
		// The first pack rehearsed it, with options that this run need not know.
		p.mending = true
		rel := &release{sources: stored.sources, pins: stored.lock}
		rel.inventory.Images = slices.Clone(stored.lock.Content.Images)
		return rel, nil
	}
	p.Lock = config.PathOrRef(p.Dir)
	rel, err := p.load(ctx)
	for i := range p.problems {
		if p.problems[i].Code == payload.CodeNotLocked {
			p.problems[i].Hint = "the media holds another release: repair that with no sources named, and then pack this one"
		}
	}
	return rel, err
}

// reshapes reports whether the run has options that may change which images a release needs.
func (p *packRun) reshapes() bool {
	return !reflect.DeepEqual(p.Options, payload.Options{}) || !reflect.DeepEqual(p.Helm, config.HelmOptions{})
}

// remakeCharts gives a release that is packed again from its lock the charts that no registry has.
func remakeCharts(rel *release) error {
	if rel.store != nil || len(rel.artifacts) > 0 {
		return nil
	}
	for _, chart := range rel.sources.Charts {
		if chart.Source.Repo.Host != payload.LocalHost {
			continue
		}
		artifact, err := helm.Artifact(chart)
		if err != nil {
			return err
		}
		rel.artifacts = append(rel.artifacts, artifact)
	}
	return nil
}

// setAside takes out the images that already name the mirror. They are on the far side, where sync checks them.
func (p *packRun) setAside(rel *release) {
	rel.inventory.Images = slices.DeleteFunc(rel.inventory.Images, func(img payload.Image) bool {
		held := p.to.Holds(img.Source.Repo)
		if held {
			p.there = append(p.there, img)
			p.report(img.Problem(payload.Note, codeSkipped, "names the mirror, so it is not packed", ""))
		}
		return held
	})
}

func (p *packRun) copy(ctx context.Context) (*mirror.Result, error) {
	if earlier := p.writer.Earlier(); earlier != nil {
		p.opts.Known = append(p.opts.Known, earlier.Content.Images...)
	}
	gate := newGatedWriter(p.writer, p.inventory.Images)
	if p.opts.DryRun = p.DryRun; !p.DryRun {
		p.opts.Resolved = func(images []payload.Image) error {
			_, err := p.writer.Measure(images, p.sources)
			if err == nil {
				close(gate.measured)
			}
			return err
		}
	}
	copied, err := mirror.Copy(ctx, gate, p.source, p.inventory.Images, nil, p.opts)
	if err := cmp.Or(err, p.writer.Err()); err != nil {
		return nil, err
	}
	p.absorb(p.release, copied)
	return copied, nil
}

func unresolved(img payload.Image) bool { return len(img.Manifests) == 0 }

// finish rehearses the far side, and then commits if the promise would hold there.
func (p *packRun) finish(ctx context.Context) error {
	if err := p.checkImagePolicies(ctx, p.release, nil); err != nil {
		return err
	}
	content, err := p.rehearse(ctx)
	if err != nil {
		return err
	}
	if p.DryRun {
		resolved := slices.DeleteFunc(slices.Clone(content.Images), unresolved)
		usage, err := p.writer.Measure(resolved, p.sources)
		p.result.Size, p.result.Omitted = usage.Size, usage.Omitted
		return err
	}
	if p.has(payload.Finding) {
		return nil
	}
	packed, err := p.writer.Commit(ctx, content, p.sources)
	if packed != nil {
		r := &p.result
		r.Committed, r.Size, r.Omitted, r.Volumes, r.Repaired, r.Signed = true, packed.Size, packed.Omitted, packed.Volumes, packed.Repaired, packed.Signed
		p.warnOf(packed)
	}
	return err
}

// warnOf tells what a commit did that the user did not ask for.
func (p *packRun) warnOf(packed *media.Packed) {
	if packed.LostSignature {
		p.reportAt(p.Dir, payload.Warning, codeMedia, "it was signed, and now it is not: its release has changed",
			"if the far side checks the signature, run this again with --media-key")
	}
	for _, name := range packed.SetAside {
		p.reportAt(filepath.Join(p.Dir, name), payload.Warning, codeMedia, "was in the place of another volume, and now has this name",
			"move it back to its own media, or delete it")
	}
}

// rehearse rewrites, proves and emits as sync will, and keeps only the problems. It returns what the lock on the media holds.
func (p *packRun) rehearse(ctx context.Context) (payload.Inventory, error) {
	if p.mending {
		return p.pins.Content, nil
	}
	packed, before := p.inventory.Images, len(p.problems)
	p.inventory.Images = payload.Merge(packed, p.there)
	_, lock, err := p.emit(ctx, p.release, p.to, rewrite.ConfigOptions{})
	if p.inventory.Images = packed; err != nil {
		return payload.Inventory{}, err
	}
	// Notes on the output are for the run that writes it.
	kept := slices.DeleteFunc(p.problems[before:], func(problem payload.Problem) bool { return problem.Severity == payload.Note })
	p.problems = p.problems[:before+len(kept)]
	lock.Content.Images = packed
	return lock.Content, nil
}
