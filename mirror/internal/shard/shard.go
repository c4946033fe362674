// Package shard divides the blobs of a release among machines.
package shard

import (
	"cmp"
	"hash/crc32"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/internal/lists"
	"github.com/relmirror/relmirror/payload"
)

// largeBlobFraction says which blobs count as large: those above a share's size divided by it.
const largeBlobFraction = 16

// A Plan gives each blob to exactly one shard, so that none is downloaded twice.
type Plan struct {
	count  int
	owners map[digest.Digest]int
}

// Divide plans count shares of nearly equal bytes. The order of images does not matter.
//
// Each large blob goes to the share that is smallest at the time. The other blobs are put in an order in which images that
// share layers are neighbours, and that list is cut into the shares.
func Divide(images []payload.Image, count int) Plan {
	p := Plan{count: count, owners: map[digest.Digest]int{}}
	blobs := orderBySharing(images)
	var total int64
	for _, b := range blobs {
		total += b.Size
	}
	share := total / int64(count)
	loads := map[int]int64{}
	give := func(b ocispec.Descriptor, shard int) {
		p.owners[b.Digest] = shard
		loads[shard] += b.Size
	}
	largestFirst := func(a, b ocispec.Descriptor) int { return cmp.Compare(b.Size, a.Size) }
	for _, b := range slices.SortedStableFunc(slices.Values(blobs), largestFirst) {
		if b.Size > share/largeBlobFraction {
			give(b, smallestShare(loads, min(count, len(blobs))))
		}
	}
	shard := 0
	for _, b := range blobs {
		if _, given := p.owners[b.Digest]; given {
			continue
		}
		for shard < count-1 && loads[shard]+b.Size/2 > share {
			shard++
		}
		give(b, shard)
	}
	return p
}

// Owner returns the shard that copies the blob d. A blob that was not planned has one too.
func (p Plan) Owner(d digest.Digest) int {
	if shard, planned := p.owners[d]; planned {
		return shard
	}
	return int(crc32.ChecksumIEEE([]byte(d))>>1) % p.count
}

func smallestShare(loads map[int]int64, count int) int {
	best := 0
	for shard := range count {
		if loads[shard] < loads[best] {
			best = shard
		}
	}
	return best
}

// orderBySharing returns each blob once, image by image, with the images sorted by their most shared blobs.
func orderBySharing(images []payload.Image) []ocispec.Descriptor {
	perImage := make([][]ocispec.Descriptor, len(images))
	users := map[digest.Digest]int{}
	for i, img := range images {
		for _, m := range img.Manifests {
			perImage[i] = append(perImage[i], m.Blobs...)
			for _, b := range m.Blobs {
				users[b.Digest]++
			}
		}
	}
	mostShared := func(a, b ocispec.Descriptor) int {
		return cmp.Or(cmp.Compare(users[b.Digest], users[a.Digest]), cmp.Compare(a.Digest, b.Digest))
	}
	for _, list := range perImage {
		slices.SortFunc(list, mostShared)
	}
	slices.SortFunc(perImage, func(a, b []ocispec.Descriptor) int { return slices.CompareFunc(a, b, mostShared) })
	return lists.Distinct(slices.Concat(perImage...), func(b ocispec.Descriptor) digest.Digest { return b.Digest })
}
