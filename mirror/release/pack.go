package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/mirror/media"
	"github.com/relmirror/relmirror/mirror/release/internal/files"
	"github.com/relmirror/relmirror/mirror/release/internal/inventory"
	"github.com/relmirror/relmirror/mirror/release/internal/output"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/secrets"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
)

// checkMirror is a made-up mirror, used to test the rewrite before the real one is known.
const checkMirror = "mirror.invalid/release"

// PackOptions are the options of [Pack].
type PackOptions struct {
	Env Env
	Input
	// Dir is the media.
	Dir string
	// Target is the mirror inside the gap, as far as it is known.
	Target Target
	// KeyFile, if set, holds the private key that signs the media.
	KeyFile string
	// VolumeSize, if set, writes numbered files of at most that many bytes, in place of an OCI layout.
	VolumeSize int64
	// Since makes a delta. Each is a [Lock] of what the far side has, or a file with [SyncResult.Missing].
	Since []string
	// DryRun writes nothing, and reports the size.
	DryRun bool
	// Repair hashes the media, and fetches again what is damaged. It needs no From.
	Repair bool
	// Prune deletes from the media what only earlier releases needed.
	Prune bool
}

// A PackResult says what [Pack] did.
type PackResult struct {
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
	Totals
}

// Pack copies a release to air-gap media. It also rewrites and proves the release as [Sync] will inside the gap,
// and only if that leaves no failure and no finding does the release become the media's.
func Pack(ctx context.Context, opts PackOptions) (_ *PackResult, err error) {
	s := begin(opts.Env, opts.Options)
	defer s.end(&err)
	write, err := opts.writeOptions(ctx, s)
	if err != nil {
		return nil, err
	}
	if opts.Target.To == "" {
		// Which nodes can be configured depends on the real mirror's name, so the made-up one must not warn of any.
		opts.Target.To, opts.Target.Nodes = checkMirror, nil
	}
	to, err := opts.Target.Mirror()
	if err != nil {
		return nil, err
	}
	env := s.sourceEnv(opts.Input, to, opts.KeyFile)
	env.Skip, env.Resolves = slices.Concat(env.Skip, opts.Since, []string{opts.Dir}), true
	env.EarlierLocks = func() []*payload.Lock { return append(s.lockIn(ctx, opts.Dir), write.Since.Locks...) }
	if opts.Repair {
		var whole *storedRelease
		if opts.From, whole, err = opts.repairInput(s); err != nil {
			return nil, err
		} else if whole != nil {
			return restore(ctx, s, env, opts, write, *whole)
		}
	}

	// Gather and find.
	rel, content, err := opts.load(ctx, s, env)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(rel.Paths, func(path string) bool { return files.RealPath(path) == files.RealPath(opts.Dir) }) {
		return nil, report.Usagef("%s is both a source and the media: give --media a directory of its own", opts.Dir)
	}
	if err := warnOfSecrets(ctx, rel.Gathered.Searched(), env, s.report); err != nil {
		return nil, err
	}
	to = placingReleases(to, rel.Releases)
	rel, inMirror := withoutMirrored(rel, to, s.report)
	t, err := content.transfer(ctx, s, rel, opts.Input)
	if err != nil {
		return nil, err
	}
	// A list of missing blobs is valid for one release only, so every image is resolved before comparing with it.
	rel, ok, err := t.preflight(ctx, rel, to, write.Since.Missing != nil, s.report)
	if !ok {
		return nil, err
	}

	// Copy, then rewrite and prove.
	return writeMedia(ctx, s, opts.Dir, write, t, rel, func(rel inventory.Release) (payload.Inventory, error) {
		if err := checkImagePolicies(ctx, rel, nil, s.report); err != nil {
			return payload.Inventory{}, err
		}
		whole := rel
		whole.Images = payload.Merge(rel.Images, inMirror)
		_, err := output.Render(ctx, whole, opts.Target.output(to, nil, false), s.report)
		return rel.Final(s.report).Inventory, err
	})
}

func (o PackOptions) writeOptions(ctx context.Context, s *session) (opts media.WriteOptions, err error) {
	switch {
	case o.Dir == "":
		return opts, report.Usagef("no media was named: add --media DIR")
	case o.DryRun && (o.Repair || o.Prune):
		return opts, report.Usagef("--dry-run cannot be combined with --repair or --prune; to see what a repair would fetch, run: relmirror verify --media %s", payload.ShellQuote(o.Dir))
	}
	opts = media.WriteOptions{VolumeSize: o.VolumeSize, Repair: o.Repair, Prune: o.Prune, DryRun: o.DryRun, Limits: s.env.Limits}
	if opts.Key, err = files.Parse("--media-key", o.KeyFile, media.ParsePrivateKey); err != nil {
		return opts, err
	}
	for _, name := range o.Since {
		if err := addBase(ctx, s, &opts.Since, name); err != nil {
			return opts, err
		}
	}
	return opts, nil
}

func addBase(ctx context.Context, s *session, base *media.Base, name string) error {
	data, err := s.files.Read(name) // It may be a pipe, which can be read only once.
	if err != nil {
		stored, err := s.open(ctx, name)
		base.Locks = append(base.Locks, stored.lock)
		return err
	}
	switch list, err := media.ParseMissing(data); {
	case errors.Is(err, media.ErrNotList):
		lock, err := decodeLock(data, s.env.Limits.FileSize)
		if err != nil {
			return report.Unreadable(fmt.Errorf("--since %s is not a list of missing blobs, and cannot be read as media or a lock either: %w", name, err))
		}
		base.Locks = append(base.Locks, lock)
	case err != nil:
		return report.Unreadable(fmt.Errorf("--since %s: %w", name, err))
	case base.Missing != nil:
		return report.Usagef("--since takes one list of missing blobs: give the latest")
	default:
		base.Missing = list
	}
	return nil
}

func warnOfSecrets(ctx context.Context, sources *payload.Sources, env source.Env, rep *report.Report) error {
	found, err := secrets.Find(ctx, sources, env.Limits)
	if err != nil {
		return report.Unreadable(err)
	}
	rep.Add(secrets.Problems(found, payload.Warning, "goes onto the media, which is not encrypted",
		"keep secrets out of the sources, or protect the media as you protect those secrets")...)
	return nil
}

// withoutMirrored takes out the images that already name the mirror. They are on the far side, where sync checks them.
func withoutMirrored(rel inventory.Release, to payload.Mirror, rep *report.Report) (_ inventory.Release, mirrored []payload.Image) {
	rel.Images = slices.DeleteFunc(slices.Clone(rel.Images), func(img payload.Image) bool {
		held := to.Holds(img.Source.Repo)
		if held {
			mirrored = append(mirrored, img)
			rep.Add(img.Problem(payload.Note, report.CodeSkipped, "this name already points to the mirror, so the image is not packed", ""))
		}
		return held
	})
	return rel, mirrored
}

func unresolved(img payload.Image) bool { return len(img.Manifests) == 0 }

// writeMedia copies rel to the media in dir. Then prove returns what the media's lock is to hold, and that is
// committed unless the report blocks.
func writeMedia(ctx context.Context, s *session, dir string, opts media.WriteOptions, t transfer, rel inventory.Release,
	prove func(inventory.Release) (payload.Inventory, error)) (*PackResult, error) {
	w, err := media.Create(ctx, dir, opts)
	if err != nil {
		return nil, err
	}
	defer w.Close()
	t.opts.DryRun = opts.DryRun
	if earlier := w.Earlier(); earlier != nil {
		t.opts.Known = append(t.opts.Known, earlier.Content.Images...)
	}
	if !opts.DryRun {
		// A release that does not fit is refused before any blob is written.
		t.opts.Resolved = func(images []payload.Image) error {
			_, err := w.Measure(images, rel.Sources)
			return err
		}
	}
	copied, err := mirror.Copy(ctx, w, t.source, rel.Images, nil, t.opts)
	if err = cmp.Or(err, w.Err()); err != nil {
		return nil, err
	}
	rel = t.resolved(ctx, rel, copied, s.report)
	s.env.Step("testing the rewrite of the manifests")
	content, err := prove(rel)
	result := &PackResult{Media: dir, DryRun: opts.DryRun, Totals: totals(rel, copied.Stats, s.report.Waivers(), func(payload.Ref) string { return "" })}
	if err == nil && opts.DryRun {
		var usage media.Usage
		usage, err = w.Measure(slices.DeleteFunc(slices.Clone(content.Images), unresolved), rel.Sources)
		result.Size, result.Omitted = usage.Size, usage.Omitted
	}
	if err != nil || opts.DryRun || s.report.Blocks() {
		return result, err
	}
	s.env.Step("writing the media's index and checksums")
	packed, err := w.Commit(ctx, content, rel.Sources)
	if packed == nil {
		return result, err
	}
	result.Committed, result.Size, result.Omitted = true, packed.Size, packed.Omitted
	result.Volumes, result.Repaired, result.Signed = packed.Volumes, packed.Repaired, packed.Signed
	if packed.LostSignature {
		s.report.Add(report.At(dir, payload.Warning, codeMedia, "the media is no longer signed, because its release has changed",
			"if the signature is checked inside the air gap, run this again with --media-key"))
	}
	for _, name := range packed.SetAside {
		s.report.Add(report.At(filepath.Join(dir, name), payload.Warning, codeMedia, "this file had the name of one of the media's volumes but other content, so it was renamed",
			"move it back to its own media, or delete it"))
	}
	return result, err
}
