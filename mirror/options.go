package mirror

import (
	"cmp"
	"crypto"
	"fmt"

	"github.com/relmirror/relmirror/mirror/internal/cosign"
	"github.com/relmirror/relmirror/payload"
)

const (
	defaultJobs = 32
	// lookupsPerJob is how many small requests may wait on one host for each blob transfer allowed.
	lookupsPerJob = 8
	// fanOut bounds the requests that one image has under way, such as for the children of its index.
	fanOut = 8
)

// Options adjust [Resolve] and [Copy]. The zero value works.
type Options struct {
	// Jobs is the number of blob transfers at once, and scales the other requests. The default is 32 layers
	// and 64 small blobs.
	Jobs int
	// Platforms, as "os/arch[/variant]", trims the indexes of images that are named by tag alone,
	// except a release and its components. The default is all platforms.
	Platforms []string
	// NoAttachments looks for no signatures, attestations or SBOMs.
	NoAttachments bool
	// Keys, if there are any, refuses every image that none of them signed with cosign. See [ParseKey].
	Keys []crypto.PublicKey
	// Policy, if set, says in place of Keys who must have signed each image. A nil result accepts the image unchecked,
	// and an error refuses it. It is called concurrently.
	Policy func(payload.Image) (*Signers, error)
	// OverwriteTags moves an existing tag whoever wrote it, and whatever platforms it loses.
	OverwriteTags bool
	// Repair checks every blob, even under a manifest that the destination has.
	Repair bool
	// Rehash is Repair that also reads every blob back, and uploads again what is damaged. A dry run reads none.
	Rehash bool
	// DryRun writes nothing, and reports what would be done.
	DryRun bool
	// Shard copies one share of the blobs, and writes no manifest and no tag.
	Shard Shard
	// Known are images that earlier runs resolved. They save fetching a manifest to learn what its
	// digest refers to, and suggest where the destination may hold a blob. They are never trusted for
	// what a tag means now, or for what the destination has.
	Known []payload.Image
	// Stored says that the source is an earlier copy. It holds every image under its Source, so From is not read.
	Stored bool
	// Artifacts were made locally. An image with the Source of one is read from it.
	Artifacts []payload.Artifact
	Limits    payload.Limits
	// Resolved is called by Copy with the images that resolved, as yet without attachments that it has to look
	// for. Nothing has been written by then. An error stops the copy, and is returned.
	Resolved func([]payload.Image) error
	// Progress is called several times a second, never concurrently, and once at the end.
	Progress func(Progress)
}

// A Shard is one of Count shares of a copy, counted from 0. The zero value is the whole copy.
type Shard struct{ Index, Count int }

func (o Options) validate() error {
	if o.Jobs < 0 {
		return badOption(fmt.Sprintf("%d is not a valid number of jobs", o.Jobs), "give --jobs 1 or more")
	}
	if s := o.Shard; s != (Shard{}) && (s.Index < 0 || s.Index >= s.Count) {
		return badOption(fmt.Sprintf("there is no shard %d/%d", s.Index, s.Count), "shards count from 0: --shard 0/4 to --shard 3/4")
	}
	for _, key := range o.Keys {
		if !cosign.Supports(key) {
			return badOption(fmt.Sprintf("cosign does not sign with a key of type %T", key), "use an ECDSA, RSA or Ed25519 public key")
		}
	}
	return nil
}

func jobsOrDefault(jobs int) int { return cmp.Or(max(jobs, 0), defaultJobs) }
