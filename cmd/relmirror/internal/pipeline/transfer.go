package pipeline

import (
	"context"
	"crypto"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/config"
	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/payload"
)

// A transfer is a release on its way: where it is read, and how.
type transfer struct {
	*release
	source mirror.Source
	opts   mirror.Options
}

func (r *Run) newTransfer(ctx context.Context, rel *release) (*transfer, error) {
	if err := r.rebuildCatalogs(ctx, rel); err != nil {
		return nil, err
	}
	t := &transfer{release: rel, source: rel.store, opts: mirror.Options{
		Jobs:          int(r.Jobs),
		Platforms:     r.Platforms,
		NoAttachments: r.NoAttachments,
		OverwriteTags: r.OverwriteTags,
		Stored:        rel.store != nil,
		Artifacts:     rel.artifacts,
		Limits:        r.Limits.Effective(),
		Progress:      r.Progress,
	}}
	if rel.pins != nil {
		t.opts.Known = slices.Clone(rel.pins.Content.Images)
	}
	var err error
	if t.opts.Keys, err = readKeys(r.VerifyKeys); err != nil {
		return nil, badInput(err)
	}
	if t.source == nil {
		t.source, err = r.upstream()
	}
	return t, err
}

func readKeys(files []config.Path) ([]crypto.PublicKey, error) {
	var keys []crypto.PublicKey
	for _, file := range config.Strings(files) {
		data, err := os.ReadFile(file)
		if err != nil {
			return nil, fmt.Errorf("--verify-key: %w", err)
		}
		key, err := mirror.ParseKey(data)
		if err != nil {
			return nil, fmt.Errorf("--verify-key: %s: %w", file, err)
		}
		keys = append(keys, key)
	}
	return keys, nil
}

// resolve pins the release's images without copying any.
func (r *Run) resolve(ctx context.Context, t *transfer) error {
	result, err := mirror.Resolve(ctx, t.source, t.inventory.Images, t.opts)
	if err == nil {
		r.absorb(t.release, result)
	}
	return err
}

// mayWrite reports whether the input is good enough to start writing for, and makes sure of the names
// in the mirror first. If it is not, the images are still looked up, so that one run shows all problems.
func (r *Run) mayWrite(ctx context.Context, t *transfer, to payload.Mirror) (bool, error) {
	_, collisions := payload.Place(t.inventory.Images, to)
	if len(collisions) == 0 && !r.has(payload.BadInput) && !t.incomplete {
		return true, nil
	}
	// Two names for one image are no collision, which only their digests can tell.
	if t.store == nil {
		if err := r.resolve(ctx, t); err != nil {
			return false, err
		}
	}
	_, collisions = payload.Place(t.inventory.Images, to)
	r.report(collisions...)
	return !r.has(payload.BadInput) && !t.incomplete, nil
}

// absorb takes what the engine learnt into rel's inventory. An image that could not be had stays in
// it unresolved, unless that was waived, so that the proof does not report it a second time.
func (r *Run) absorb(rel *release, result *mirror.Result) {
	r.report(result.Problems...)
	r.excuseDropped(result.Dropped)
	inv := &rel.inventory
	resolved, gone := bySource(result.Images), map[string]bool{}
	for _, img := range result.Dropped {
		gone[img.Source.String()] = true
	}
	for _, w := range r.waivers {
		gone[w.Image] = gone[w.Image] || leavesOut(w)
	}
	var images []payload.Image
	for _, img := range inv.Images {
		if done, ok := resolved[img.Source]; ok {
			images = append(images, done)
			r.waiveTrimming(done)
		} else if !gone[img.Source.String()] {
			images = append(images, img)
		}
	}
	inv.Images, inv.Dropped = images, payload.Merge(inv.Dropped, result.Dropped)
	inv.Waivers = r.sortedWaivers()
}

func (r *Run) waiveTrimming(img payload.Image) {
	if len(r.Platforms) > 0 && img.UpstreamDigest != "" && img.Kind != payload.KindCatalog {
		r.waive(payload.CodeTrimmed, img.Source.String(), nil, "--platform "+strings.Join(r.Platforms, ","))
	}
}
