package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/config"
	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/openshift"
)

// A storedRelease is what an earlier run left: a lock file, a release record or media.
type storedRelease struct {
	name string // for messages
	lock *payload.Lock
	// sources is nil for a bare lock, which has images and no files.
	sources *payload.Sources
	// store serves its content by source names. It is nil when that is read from upstream.
	store mirror.Source
}

// open reads whatever may stand where a lock is accepted: a file, media, an output folder, or the reference of a release record.
func (r *Run) open(ctx context.Context, name config.PathOrRef) (storedRelease, error) {
	stored := storedRelease{name: string(name)}
	// Only a name that spells its host, and a tag or a digest, is worth dialling.
	if ref, err := payload.ParseRef(stored.name); err == nil && strings.EqualFold(ref.String(), stored.name) && !name.IsLocal() {
		return r.openRecord(ctx, ref)
	}
	if info, err := os.Stat(stored.name); err == nil && info.IsDir() {
		return r.openDir(stored.name)
	}
	return r.openFile(stored.name)
}

func (r *Run) openFile(name string) (storedRelease, error) {
	stored := storedRelease{name: name}
	data, err := r.readFile(name)
	if err == nil {
		stored.lock, err = r.decodeLockFile(data)
	}
	if err != nil {
		return stored, badInput(fmt.Errorf("%s: %w", name, err))
	}
	return stored, nil
}

// openFrom opens the release that --from names, to be read from the mirror that it was copied to.
func (r *Run) openFrom(ctx context.Context) (storedRelease, error) {
	if r.hasInputs() || r.Lock != "" {
		return storedRelease{}, Usagef("--from takes its images from %s, so it goes with no other source and no --lock", r.From)
	}
	stored, err := r.open(ctx, r.From)
	if err != nil {
		return stored, err
	}
	if stored.lock.Placement == nil {
		return stored, Usagef("%s names no mirror to read from: use --lock to read its images from upstream", r.From)
	}
	upstream, err := r.upstream()
	stored.store = mirror.Relocate(upstream, locator(stored.lock.Placement))
	return stored, err
}

// locator returns where each source repository is. The targets know that better than the mirror's
// layout: in a replica, a reference that already named the original is not mapped again.
func locator(p *payload.Placement) func(payload.Repo) payload.Repo {
	placed := map[payload.Repo]payload.Repo{}
	for _, t := range p.Targets {
		placed[t.Source.Repo] = t.Repo
	}
	return func(source payload.Repo) payload.Repo { return cmp.Or(placed[source], p.Mirror.Repo(source)) }
}

// replay finds a stored release's images again, with this run's values and variables added to its own,
// and takes each from its lock. Finding again is what makes the output equal that of a direct run.
func (r *Run) replay(ctx context.Context, stored storedRelease) (*release, error) {
	content := stored.lock.Content
	if len(r.Platforms) > 0 && !slices.Equal(r.Platforms, content.Options.Platforms) {
		return nil, Usagef("%s fixes the platforms of its images: give --platform to the run that makes it", stored.name)
	}
	r.Options, r.replaying = mergeOptions(content.Options, r.Options), true
	rel := &release{sources: stored.sources, pins: stored.lock, store: stored.store}
	r.waivers = waivedWhileGathering(content.Waivers)
	r.report(openshift.CheckStoredSignatures(&content)...)
	if rel.sources == nil {
		rel.sources = &payload.Sources{Images: content.Images, Releases: content.Releases, Catalogs: content.Catalogs}
		r.waivers = slices.Clone(content.Waivers)
	}
	r.configureAllCharts(rel.sources)
	if err := r.find(ctx, rel); err != nil {
		return nil, err
	}
	if stored.sources == nil {
		rel.inventory.Dropped, rel.inventory.Substitutions = content.Dropped, content.Substitutions
	}
	r.takeLocked(rel, stored)
	return rel, nil
}

func (r *Run) takeLocked(rel *release, stored storedRelease) {
	locked := bySource(stored.lock.Content.Images)
	var images []payload.Image
	for _, img := range rel.inventory.Images {
		switch earlier, ok := locked[img.Source]; {
		case ok:
			earlier.Origins = img.Origins
			if r.NoAttachments {
				earlier.Attachments = nil
			}
			images = append(images, earlier)
		case r.leftOutBefore(rel, stored.lock, img):
		case r.inMirror(img):
			images = append(images, img)
		default:
			rel.incomplete = true
			r.report(img.Problem(payload.Failure, payload.CodeMissing, "needed with these values and variables, and not in "+stored.name,
				"make "+stored.name+" again with the same --values, --set and --var, or leave the image out with --exclude"))
		}
	}
	rel.inventory.Images = images
}

// mergeOptions adds this run's options to a stored release's.
func mergeOptions(stored, own payload.Options) payload.Options {
	merged := stored
	merged.Rules = union(own.Rules, stored.Rules)
	merged.Substitute = union(own.Substitute, stored.Substitute)
	merged.Exclude = union(stored.Exclude, own.Exclude)
	merged.Waive = union(stored.Waive, own.Waive)
	if len(own.AllowedSources) > 0 {
		merged.AllowedSources = own.AllowedSources
	}
	merged.Vars = map[string]string{}
	maps.Copy(merged.Vars, stored.Vars)
	maps.Copy(merged.Vars, own.Vars)
	if len(merged.Vars) == 0 {
		merged.Vars = nil
	}
	merged.AllowUnresolved = stored.AllowUnresolved || own.AllowUnresolved
	merged.NoAttachments = stored.NoAttachments || own.NoAttachments
	return merged
}

// union returns first, then what second adds to it.
func union[T any](first, second []T) []T {
	all := slices.Clone(first)
	for _, item := range second {
		if !slices.ContainsFunc(first, func(have T) bool { return reflect.DeepEqual(have, item) }) {
			all = append(all, item)
		}
	}
	return all
}
