package format

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/internal/tarball"
	"github.com/relmirror/relmirror/payload"
)

// ReleasePattern matches the names of the release archive and its pieces, as for [path.Match].
const ReleasePattern = "release-" + fourDigits + fourDigits + fourDigits + ".tar.gz*"

const fourDigits = "[0-9a-f][0-9a-f][0-9a-f][0-9a-f]"

const (
	lockMember      = "lock.json"
	sourcesMember   = "sources.tar"
	deltaMember     = "delta.json"
	manifestsFolder = "manifests"
)

// ErrTooLarge says that a release archive expands beyond the limit.
var ErrTooLarge = errors.New("the lock and sources are larger than the limit")

// A Release is everything on media but the content: the part that a signature covers.
type Release struct {
	Lock    *payload.Lock
	Sources *payload.Sources
	Delta   Delta
	// Manifests are those of a delta's unchanged images. Here they compress, and take no disk block each.
	Manifests map[digest.Digest][]byte
}

// A Delta says what was left out of media because the far side has it.
type Delta struct {
	// Since holds the fingerprints of the releases that it builds on.
	Since []string `json:"since,omitempty"`
	// Omitted gives each blob that was left out, with the source repositories that held it.
	Omitted map[digest.Digest][]payload.Repo `json:"omitted"`
	// Elsewhere are further source repositories, whose copies in the mirror may hold any of them.
	Elsewhere []payload.Repo `json:"elsewhere,omitempty"`
}

// IsDelta reports whether the release was packed against a base, even one with which it shares nothing.
func (r *Release) IsDelta() bool { return len(r.Delta.Omitted) > 0 || len(r.Delta.Since) > 0 }

// Encode returns the release as a compressed tar archive, which [DecodeRelease] reads under the same limit.
// Equal releases give equal bytes.
func (r *Release) Encode(limit int64) ([]byte, error) {
	members, err := r.members()
	if err != nil {
		return nil, err
	}
	var buf bytes.Buffer
	compressed := gzip.NewWriter(&buf)
	archive := tar.NewWriter(compressed)
	for _, name := range slices.Sorted(maps.Keys(members)) {
		data := members[name]
		if limit -= cost(int64(len(data))); limit < 0 {
			return nil, ErrTooLarge
		}
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(data))}); err != nil {
			return nil, err
		}
		if _, err := archive.Write(data); err != nil {
			return nil, err
		}
	}
	err = errors.Join(archive.Close(), compressed.Close())
	return buf.Bytes(), err
}

// cost is what a file in the archive counts against the limit. With its tar header, that also bounds the number of files.
func cost(size int64) int64 { return size + 512 }

func (r *Release) members() (map[string][]byte, error) {
	members := map[string][]byte{}
	var lockErr, sourcesErr, deltaErr error
	members[lockMember], lockErr = r.Lock.Encode()
	members[sourcesMember], sourcesErr = r.Sources.Encode()
	if r.IsDelta() {
		members[deltaMember], deltaErr = json.Marshal(r.Delta)
	}
	for d, body := range r.Manifests {
		members[path.Join(manifestsFolder, d.Algorithm().String()+"-"+d.Encoded())] = body
	}
	return members, errors.Join(lockErr, sourcesErr, deltaErr)
}

// DecodeRelease reads an archive that may be hostile, and that expands to at most limit bytes.
func DecodeRelease(data []byte, limit int64) (*Release, error) {
	members, err := expand(data, limit)
	if err != nil {
		return nil, err
	}
	r := &Release{Manifests: map[digest.Digest][]byte{}}
	if r.Lock, err = payload.DecodeLock(members[lockMember]); err != nil {
		return nil, err
	}
	if r.Sources, err = payload.DecodeSources(members[sourcesMember]); err != nil {
		return nil, err
	}
	if delta, ok := members[deltaMember]; ok {
		if err := json.Unmarshal(delta, &r.Delta); err != nil {
			return nil, fmt.Errorf("%s: %w", deltaMember, err)
		}
	}
	for name, body := range members {
		if folder, file := path.Split(name); folder == manifestsFolder+"/" {
			d := digest.Digest(strings.Replace(file, "-", ":", 1))
			if d.Validate() != nil || d.Algorithm().FromBytes(body) != d {
				return nil, fmt.Errorf("%q: %w", name, payload.ErrCorrupt)
			}
			r.Manifests[d] = body
		}
	}
	return r, nil
}

func expand(data []byte, limit int64) (map[string][]byte, error) {
	plain, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	members := map[string][]byte{}
	// The outer bound is for extended headers, which the tar reader consumes without showing them.
	err = tarball.Walk(io.LimitReader(plain, 4*min(limit, maxOffset)), func(header *tar.Header, content io.Reader) (err error) {
		if header.Typeflag != tar.TypeReg {
			return fmt.Errorf("%q is not a regular file", header.Name)
		}
		if header.Size > limit-cost(0) {
			return ErrTooLarge
		}
		limit -= cost(header.Size)
		members[header.Name], err = io.ReadAll(content)
		return err
	})
	return members, err
}

// A Piece is a file to write.
type Piece struct {
	Name string
	Data []byte
}

// Split cuts an archive into pieces of at most limit bytes, unless limit is zero. Their names come from its digest, so that
// writing them does not overwrite an earlier archive.
func Split(archive []byte, limit int64) []Piece {
	name := "release-" + digest.FromBytes(archive).Encoded()[:12] + ".tar.gz"
	if limit == 0 || int64(len(archive)) <= limit {
		return []Piece{{name, archive}}
	}
	var pieces []Piece
	for data := range slices.Chunk(archive, int(limit)) {
		pieces = append(pieces, Piece{fmt.Sprintf("%s.%04d", name, len(pieces)+1), data})
	}
	return pieces
}
