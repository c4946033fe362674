package mirror

import (
	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/payload"
)

// A Result is what [Resolve] or [Copy] did.
type Result struct {
	// Images are those that were resolved, in the order given, whether or not their copy succeeded.
	Images []payload.Image
	// Dropped are the guesses that their registry does not have.
	Dropped []payload.Image
	// Placement names Images in the mirror. It is nil where there is no mirror.
	Placement *payload.Placement
	Problems  payload.Problems
	Stats     Stats
	// Moves are the existing tags that [Result.Commit] has moved and not moved back, by name. After a dry
	// run they are those that it would move, less cosign's tags.
	Moves []TagMove

	// commit is nil if there is nothing to commit.
	commit *commit
}

// A TagMove is an existing tag that was pointed at other content.
type TagMove struct {
	Tag  payload.Ref   `json:"tag"`
	From digest.Digest `json:"from"`
	To   digest.Digest `json:"to"`
}

// Stats count what a copy did, or what a dry run would do.
type Stats struct {
	ImagesCopied  int `json:"imagesCopied"`
	ImagesPresent int `json:"imagesPresent"`
	ImagesFailed  int `json:"imagesFailed"`
	// The fetched blobs came from the source, and the present ones were somewhere in the destination
	// already. Both count a digest once.
	BlobsFetched int   `json:"blobsFetched"`
	BytesFetched int64 `json:"bytesFetched"`
	BlobsPresent int   `json:"blobsPresent"`
	BytesPresent int64 `json:"bytesPresent"`
	// The mounted blobs came from another repository of the destination. They count once for each repository.
	BlobsMounted int   `json:"blobsMounted"`
	BytesMounted int64 `json:"bytesMounted"`
	// TagsCreated includes keep tags. TagsToMove are the tags that are left to [Result.Commit].
	TagsCreated int `json:"tagsCreated"`
	TagsToMove  int `json:"tagsToMove"`
	// Verified are the images whose signature this run checked. Others may have Signers from an earlier run.
	Verified []payload.Ref `json:"verified,omitempty"`
	// Outcomes has every image that was given, in order.
	Outcomes []ImageOutcome `json:"outcomes,omitempty"`
}

// An ImageOutcome is what became of one image.
type ImageOutcome struct {
	Source  payload.Ref `json:"source"`
	Outcome Outcome     `json:"outcome"`
	// Bytes were fetched for it. A blob that images share counts for one of them.
	Bytes int64 `json:"bytes"`
}

// An Outcome says what became of an image.
type Outcome string

// The outcomes.
const (
	OutcomeCopied  Outcome = "copied"  // for a shard: its share of the image's blobs is there
	OutcomePresent Outcome = "present" // the destination had all its content, if not every tag
	OutcomeFailed  Outcome = "failed"
	OutcomeDropped Outcome = "dropped" // a guess that its registry does not have
	OutcomeSkipped Outcome = "skipped" // resolved and not copied: by [Resolve], after a refusal, or as another shard's
)

// add counts an image, for which so many bytes were fetched.
func (r *Result) add(it *item, bytes int64) {
	outcome := it.outcome
	r.Problems = append(r.Problems, it.problems...)
	switch {
	case it.err != nil:
		outcome = OutcomeFailed
		r.Stats.ImagesFailed++
		r.Problems = append(r.Problems, problemOf(it.image, it.err))
	case outcome == OutcomeCopied:
		r.Stats.ImagesCopied++
	case outcome == OutcomePresent:
		r.Stats.ImagesPresent++
	case outcome == OutcomeDropped:
		r.Dropped = append(r.Dropped, it.image)
	}
	if it.verified {
		r.Stats.Verified = append(r.Stats.Verified, it.image.Source)
	}
	if it.resolved {
		r.Images = append(r.Images, it.image)
	}
	r.Stats.Outcomes = append(r.Stats.Outcomes, ImageOutcome{it.image.Source, outcome, bytes})
}
