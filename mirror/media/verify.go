package media

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/mirror/media/internal/format"
	"github.com/relmirror/relmirror/mirror/media/internal/store"
	"github.com/relmirror/relmirror/payload"
)

// Damage is one damaged or missing file.
type Damage struct {
	// Problem names the file, what is wrong with it, and the fix.
	Problem payload.Problem
	// Images are those that cannot be read whole because of it. There may be none.
	Images []payload.Ref
}

// Check finds, without hashing, the files that the release needs and that are missing, truncated or
// from other media. With a base open, it also finds the blobs that neither has.
func (m *Media) Check() []Damage {
	found := damageList{}
	for dir, wanted := range m.byHolder() {
		for _, d := range wanted {
			for _, f := range dir.store.Check(d) {
				found.add(faultProblem(dir.path, f), d.Digest)
			}
		}
	}
	return m.report(found)
}

// VerifyOptions are the choices of [Media.Verify]. The zero value works.
type VerifyOptions struct {
	// Progress is told the bytes hashed so far, several times a second and never concurrently.
	Progress func(mirror.Progress)
	// Strict also reports each file that the release does not need, such as one that somebody added.
	Strict bool
}

// Verify hashes everything that the release needs, and what earlier releases have left on the media.
// What a delta left out is damage only if a base is open too.
func (m *Media) Verify(ctx context.Context, opts VerifyOptions) ([]Damage, error) {
	found := damageList{}
	wanted := m.byHolder()
	meter := &meter{report: opts.Progress}
	for _, dir := range m.dirs {
		meter.totals.Bytes += dir.store.ScanSize(wanted[dir])
	}
	for _, dir := range m.dirs {
		damage, err := dir.store.Scan(ctx, wanted[dir], meter)
		if err != nil {
			return nil, err
		}
		for _, d := range slices.Concat(damage, dir.verifyMetadata()) {
			affected := slices.DeleteFunc(d.Affects, func(d digest.Digest) bool { return m.holder(d) != dir })
			found.add(faultProblem(dir.path, d.Fault), affected...)
		}
		if opts.Strict {
			if err := dir.addStrays(found); err != nil {
				return nil, fmt.Errorf("listing the files of %s: %w", dir.path, err)
			}
		}
	}
	return m.report(found), nil
}

// byHolder returns the content that each directory's store must hold.
func (m *Media) byHolder() map[*directory][]ocispec.Descriptor {
	wanted := map[*directory][]ocispec.Descriptor{}
	for _, d := range m.contentIndex.content() {
		_, bundled := m.dirs[0].release.Manifests[d.Digest]
		if dir := m.holder(d.Digest); dir != nil && !bundled {
			wanted[dir] = append(wanted[dir], d)
		}
	}
	return wanted
}

// verifyMetadata checks the spare head and the files that only other tools read, such as index.json. It skips media with an
// unfinished pack, which may have replaced some of them already.
func (d *directory) verifyMetadata() []store.Damage {
	if d.unfinished() {
		return nil
	}
	files := d.head.Layout
	if d.head.Volumes != nil {
		files = []format.File{format.Describe(format.SumsName, d.head.Sums(d.encoded))}
	}
	var damage []store.Damage
	for _, f := range slices.Concat(files, []format.File{format.Describe(format.SpareName, d.encoded)}) {
		f.Size = min(f.Size, format.MaxHeadSize)
		if _, err := d.readFile(f); err != nil {
			damage = append(damage, store.Damage{Fault: store.Fault{File: f.Name, Err: err}})
		}
	}
	return damage
}

type damagedFile struct {
	problem payload.Problem
	content map[digest.Digest]bool
}

// A damageList has one entry for each file.
type damageList map[string]damagedFile

func (l damageList) add(p payload.Problem, content ...digest.Digest) {
	file := p.Origins[0].File
	if _, ok := l[file]; !ok {
		l[file] = damagedFile{p, map[digest.Digest]bool{}}
	}
	for _, d := range content {
		l[file].content[d] = true
	}
}

func (m *Media) report(found damageList) []Damage {
	m.addOmitted(found)
	for _, dir := range m.dirs {
		if dir.badHead != nil {
			found.add(*dir.badHead)
		}
	}
	users := imagesByContent(m.Lock().Content.Images)
	var all []Damage
	for _, s := range found {
		damage := Damage{Problem: s.problem}
		for d := range s.content {
			damage.Images = append(damage.Images, users[d]...)
		}
		damage.Images = sortedOnce(damage.Images)
		all = append(all, damage)
	}
	slices.SortFunc(all, func(a, b Damage) int { return cmp.Compare(a.Problem.Origins[0].File, b.Problem.Origins[0].File) })
	return all
}

func (m *Media) addOmitted(found damageList) {
	count, _ := m.Omitted()
	if count == 0 || len(m.dirs) == 1 {
		return
	}
	p := problem(m.Dir(), payload.Finding, payload.CodeMissing,
		fmt.Errorf("the delta leaves out blobs that the earlier media does not hold either (%d): %w", count, payload.ErrNotFound),
		"add another --media for the earlier media that pack was given as --since, and for that media's own base if it is a delta too")
	for d := range m.contentIndex.blobs {
		if m.holder(d) == nil {
			found.add(p, d)
		}
	}
}

// imagesByContent returns the images that need each manifest and blob.
func imagesByContent(images []payload.Image) map[digest.Digest][]payload.Ref {
	users := map[digest.Digest][]payload.Ref{}
	for _, img := range images {
		for m := range img.AllManifests() {
			for _, d := range append([]ocispec.Descriptor{m.Descriptor}, m.Blobs...) {
				if have := users[d.Digest]; len(have) == 0 || have[len(have)-1] != img.Source {
					users[d.Digest] = append(have, img.Source)
				}
			}
		}
	}
	return users
}

// sortedOnce sorts names in place and drops repeats.
func sortedOnce[T interface {
	comparable
	fmt.Stringer
}](names []T) []T {
	slices.SortFunc(names, func(a, b T) int { return cmp.Compare(a.String(), b.String()) })
	return slices.Compact(names)
}
