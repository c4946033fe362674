package format

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"regexp"
	"sort"

	"github.com/opencontainers/go-digest"
)

const (
	// LabelSize is the length of the line that starts a volume.
	LabelSize = 64
	// MinVolumeSize leaves room for the head of a small release.
	MinVolumeSize = 16_000
	// VolumePattern matches the names of volumes, as for [path.Match].
	VolumePattern = "volume-[0-9][0-9][0-9][0-9]*.bin"

	maxVolumeNumber = 99_999_999
	labelPrefix     = "relmirror volume "
	checkedSize     = LabelSize - len("01234567\n")
)

var volumeID = regexp.MustCompile(`^[A-Z2-7]{26}$`)

// A Volume is one numbered file: a label, then the bytes of its extent.
type Volume struct {
	Number int `json:"number"`
	// ID is random, and tells the volume from one of the same number on other media.
	ID string `json:"id"`
	Extent
	// Digest is that of the whole file.
	Digest digest.Digest `json:"digest,omitempty"`
}

// Name is the volume's file name.
func (v Volume) Name() string { return fmt.Sprintf("volume-%04d.bin", v.Number) }

// FileSize counts the label too.
func (v Volume) FileSize() int64 { return LabelSize + v.Size }

// Follows reports whether v is valid, and its number and offsets come after those of previous.
func (v Volume) Follows(previous Volume) bool {
	return v.Valid() && volumeID.MatchString(v.ID) && v.Number > previous.Number && v.Number <= maxVolumeNumber && v.Start >= previous.End()
}

// Label returns the volume's first bytes.
func (v Volume) Label() []byte {
	return withChecksum(fmt.Appendf(nil, "%-*s", checkedSize, fmt.Sprintf("%s%08d %s", labelPrefix, v.Number, v.ID)))
}

// IsLabel reports whether data is the undamaged label of some volume.
func IsLabel(data []byte) bool {
	return len(data) == LabelSize && bytes.HasPrefix(data, []byte(labelPrefix)) && bytes.Equal(data, withChecksum(data[:checkedSize]))
}

func withChecksum(text []byte) []byte {
	return fmt.Appendf(nil, "%s%08x\n", text, crc32.ChecksumIEEE(text))
}

// Spanning returns the volumes that hold a part of e.
func (v *Volumes) Spanning(e Extent) []Volume {
	if e.Size == 0 {
		return nil
	}
	first := sort.Search(len(v.Files), func(i int) bool { return v.Files[i].End() > e.Start })
	after := sort.Search(len(v.Files), func(i int) bool { return v.Files[i].Start >= e.End() })
	return v.Files[first:after]
}

// Covers reports whether every address of e is in a volume.
func (v *Volumes) Covers(e Extent) bool {
	next := e.Start
	for _, vol := range v.Spanning(e) {
		if vol.Start > next {
			return false
		}
		next = vol.End()
	}
	return next >= e.End()
}
