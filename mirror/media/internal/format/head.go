// Package format encodes and checks the files that describe media. docs/media-format.md specifies them.
package format

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/payload"
)

// Version is the newest format that this release reads, and the one that it writes.
const Version = 1

// The fixed names on media.
const (
	HeadName    = "relmirror.json"
	SpareName   = "relmirror.json.spare" // a copy of the head
	SumsName    = "SHA256SUMS"
	PartialName = "relmirror.partial" // a folder that exists only while a pack is unfinished
	BusyName    = "relmirror.busy"    // the writer's lock
)

// MaxHeadSize bounds the head, and the other small files that are read whole.
const MaxHeadSize = 64 << 20

// maxOffset keeps every sum of a start and a size far from overflow.
const maxOffset = 1 << 60

// A Head is the content of relmirror.json, which lists the files of the media. Renaming it into place commits a pack.
type Head struct {
	// Release lists the pieces of the release archive, in order.
	Release   []File `json:"release"`
	Signature []byte `json:"signature,omitempty"`
	// Layout lists the files that make the directory an OCI layout. It is empty with Volumes.
	Layout  []File   `json:"layout,omitempty"`
	Volumes *Volumes `json:"volumes,omitempty"`
}

// A File is one file at the top of the media.
type File struct {
	Name   string        `json:"name"`
	Size   int64         `json:"size"`
	Digest digest.Digest `json:"digest"`
}

// Describe returns the File that holds data.
func Describe(name string, data []byte) File {
	return File{Name: name, Size: int64(len(data)), Digest: digest.FromBytes(data)}
}

// Volumes says where content lies in numbered files. Offsets count through all the files in order, without their labels.
type Volumes struct {
	// Limit is the size that no file of the media exceeds.
	Limit   int64                    `json:"limit"`
	Files   []Volume                 `json:"files"`
	Extents map[digest.Digest]Extent `json:"extents"`
}

// An Extent is a range of bytes in the volumes.
type Extent struct {
	Start int64 `json:"start"`
	Size  int64 `json:"size"`
}

// End is the first address after the extent.
func (e Extent) End() int64 { return e.Start + e.Size }

// Valid reports whether arithmetic on the extent is safe.
func (e Extent) Valid() bool {
	return e.Start >= 0 && e.Size >= 0 && e.Start < maxOffset && e.Size < maxOffset
}

// Ordered returns the digests by address.
func (v *Volumes) Ordered() []digest.Digest {
	return slices.SortedFunc(maps.Keys(v.Extents), func(a, b digest.Digest) int {
		return cmp.Or(cmp.Compare(v.Extents[a].Start, v.Extents[b].Start), cmp.Compare(v.Extents[a].Size, v.Extents[b].Size))
	})
}

type storedHead struct {
	FormatVersion int             `json:"formatVersion"`
	Checksum      digest.Digest   `json:"checksum"`
	Media         json.RawMessage `json:"media"`
}

// Encode returns the head with a checksum of its own, since no other file has one for it.
func (h *Head) Encode() ([]byte, error) {
	body, err := json.Marshal(h)
	if err != nil {
		return nil, err
	}
	data, err := json.Marshal(storedHead{FormatVersion: Version, Checksum: digest.FromBytes(body), Media: body})
	return append(data, '\n'), err
}

// DecodeHead reads a head. Its names and addresses are safe to use.
func DecodeHead(data []byte) (*Head, error) {
	var version struct {
		FormatVersion int `json:"formatVersion"`
	}
	if err := json.Unmarshal(data, &version); err != nil {
		return nil, err
	}
	if version.FormatVersion > Version {
		return nil, fmt.Errorf("media format %d (this version of relmirror reads up to %d): %w", version.FormatVersion, Version, payload.ErrNewerFormat)
	}
	var stored storedHead
	if err := json.Unmarshal(data, &stored); err != nil {
		return nil, err
	}
	if stored.FormatVersion < 1 || stored.Checksum != digest.FromBytes(stored.Media) {
		return nil, errors.New("its checksum does not match")
	}
	var head Head
	if err := json.Unmarshal(stored.Media, &head); err != nil {
		return nil, err
	}
	if err := head.validate(); err != nil {
		return nil, err
	}
	return &head, nil
}

var plainName = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{0,63}$`)

func (h *Head) validate() error {
	if len(h.Release) == 0 {
		return errors.New("it names no release")
	}
	for _, f := range slices.Concat(h.Release, h.Layout) {
		if !plainName.MatchString(f.Name) || f.Digest.Validate() != nil || f.Size < 0 || f.Size >= maxOffset {
			return fmt.Errorf("%q is not a valid file entry", f.Name)
		}
	}
	if h.Volumes == nil {
		return nil
	}
	return h.Volumes.validate()
}

func (v *Volumes) validate() error {
	if v.Limit < MinVolumeSize {
		return fmt.Errorf("%d is not a valid volume size", v.Limit)
	}
	var previous Volume
	for _, vol := range v.Files {
		if !vol.Follows(previous) || vol.Digest.Validate() != nil {
			return fmt.Errorf("the entry for volume %d is not valid", vol.Number)
		}
		previous = vol
	}
	var end int64
	for _, d := range v.Ordered() {
		e := v.Extents[d]
		if d.Validate() != nil || !e.Valid() || e.Start < end || !v.Covers(e) {
			return fmt.Errorf("the position of %q in the volumes is not valid", d)
		}
		end = e.End()
	}
	return nil
}

// Sums returns the SHA256SUMS of media in volumes, given the head's own bytes.
func (h *Head) Sums(encoded []byte) []byte {
	var files []File
	for _, vol := range h.Volumes.Files {
		files = append(files, File{Name: vol.Name(), Digest: vol.Digest})
	}
	var sums bytes.Buffer
	for _, f := range slices.Concat(files, h.Release, []File{Describe(HeadName, encoded), Describe(SpareName, encoded)}) {
		fmt.Fprintf(&sums, "%s  %s\n", f.Digest.Encoded(), f.Name)
	}
	return sums.Bytes()
}
