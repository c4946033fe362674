package media

import (
	"crypto"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/payload"
)

// OpenOptions are the choices of [Open]. The zero value works.
type OpenOptions struct {
	// Key, if set, must have signed the lock and the sources. That covers all other content, which they name by digest.
	Key crypto.PublicKey
	// Limits.FileSize bounds the lock and sources together, and Limits.ManifestSize each manifest.
	Limits payload.Limits
}

// Media is a release open for reading. As a [mirror.Source] it serves images by their source names, and
// any of its content by digest from any repository. It is safe for concurrent use and writes nothing.
type Media struct {
	// dirs[0] holds the release; the others are its bases.
	dirs         []*directory
	contentIndex *contentIndex
	limits       payload.Limits
}

// Open opens the media in one directory, or a delta together with its bases in any order. It reads the
// lock and the sources, and does not look at the content: see [Media.Check] and [Media.Verify].
func Open(dirs []string, opts OpenOptions) (_ *Media, err error) {
	if len(dirs) == 0 {
		return nil, fmt.Errorf("%w: no directory was given", ErrNotMedia)
	}
	m := &Media{limits: opts.Limits.OrDefault()}
	defer func() {
		if err != nil {
			_ = m.Close()
		}
	}()
	for _, path := range dirs {
		if err := m.add(path, opts.Key); err != nil {
			return nil, err
		}
	}
	top := newest(m.dirs)
	if len(m.dirs) > 1 && !m.dirs[top].isDelta() {
		return nil, unusable(dirs[1], errors.New("is a second release, and neither is a delta (media packed with --since)"), "name the media of one release at a time, or one delta and the earlier media that it builds on")
	}
	m.dirs[0], m.dirs[top] = m.dirs[top], m.dirs[0]
	m.contentIndex = newContentIndex(m.Lock().Content.Images)
	return m, nil
}

func (m *Media) add(path string, key crypto.PublicKey) error {
	d, err := openDirectory(path)
	if err != nil {
		return err
	}
	m.dirs = append(m.dirs, d)
	if err := d.read(m.limits.FileSize); err != nil {
		return err
	}
	if key != nil && !signedBy(key, d.archive, d.head.Signature) {
		err := fmt.Errorf("%w: the lock or the sources were changed, or another key signed them", ErrSignature)
		if len(d.head.Signature) == 0 {
			err = fmt.Errorf("%w: the media has no signature", ErrSignature)
		}
		return problem(path, payload.Finding, codeSignature, err, "do not install from it; pack it again with the matching private key as --media-key")
	}
	err = d.decodeArchive(m.limits.FileSize)
	d.archive = nil
	return err
}

func (d *directory) isDelta() bool { return d.release.IsDelta() }

// newest returns the index of the first delta that is no other's base. Releases with the same blobs have the same
// fingerprint, so two deltas may each seem to be the other's base, and then neither counts as older.
func newest(dirs []*directory) int {
	fingerprints := map[*directory]string{}
	for _, d := range dirs {
		fingerprints[d] = fingerprint(d.release.Lock.Content.Images)
	}
	buildsOn := func(d, base *directory) bool { return slices.Contains(d.release.Delta.Since, fingerprints[base]) }
	for i, d := range dirs {
		isNewer := func(other *directory) bool { return buildsOn(other, d) && !buildsOn(d, other) }
		if d.isDelta() && !slices.ContainsFunc(dirs, isNewer) {
			return i
		}
	}
	return max(0, slices.IndexFunc(dirs, (*directory).isDelta))
}

// Close releases the directories.
func (m *Media) Close() error {
	var errs []error
	for _, d := range m.dirs {
		errs = append(errs, d.root.Close())
	}
	return errors.Join(errs...)
}

// Dir returns the directory that holds the release, as it was given to [Open].
func (m *Media) Dir() string { return m.dirs[0].path }

// Lock returns the release's lock, which has no placement. The caller must not change it.
func (m *Media) Lock() *payload.Lock { return m.dirs[0].release.Lock }

// Sources returns what the release was found in.
func (m *Media) Sources() *payload.Sources { return m.dirs[0].release.Sources }

// Signed reports whether the media carries a signature, checked or not.
func (m *Media) Signed() bool { return len(m.dirs[0].head.Signature) > 0 }

// Unfinished reports whether a later pack into the directory was begun and not completed. The release is then the earlier one.
func (m *Media) Unfinished() bool { return m.dirs[0].unfinished() }

// Omitted returns how many of the release's blobs are in none of the open directories because a delta
// left them out, and their size.
func (m *Media) Omitted() (blobs int, bytes int64) {
	for _, d := range m.contentIndex.blobs {
		if m.holder(d.Digest) == nil {
			blobs, bytes = blobs+1, bytes+d.Size
		}
	}
	return blobs, bytes
}

// holder returns the directory to read a digest from, or nil if a delta left it out and no open base has it.
func (m *Media) holder(d digest.Digest) *directory {
	if _, omitted := m.dirs[0].release.Delta.Omitted[d]; !omitted {
		return m.dirs[0]
	}
	// This includes the delta's own directory, which has the blob if the delta was copied over its base.
	for _, dir := range m.dirs {
		if dir.store.Lists(d) {
			return dir
		}
	}
	return nil
}
