package mirror

import (
	"errors"
	"fmt"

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

	// run is kept only if there is something to commit.
	run *run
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

func (r *run) result() *Result {
	result := &Result{Placement: r.placement, Problems: r.problems, Images: make([]payload.Image, 0, len(r.jobs))}
	result.Stats.Outcomes = make([]ImageOutcome, 0, len(r.jobs))
	for _, j := range r.jobs {
		outcome := j.outcome()
		switch outcome {
		case OutcomeCopied:
			result.Stats.ImagesCopied++
		case OutcomePresent:
			result.Stats.ImagesPresent++
		case OutcomeFailed:
			result.Stats.ImagesFailed++
		case OutcomeDropped:
			result.Dropped = append(result.Dropped, j.image)
		}
		if j.resolved {
			result.Images = append(result.Images, j.image)
		}
		result.Stats.Outcomes = append(result.Stats.Outcomes, ImageOutcome{j.image.Source, outcome, j.fetched.Load()})
		result.Problems = append(result.Problems, j.problems...)
	}
	if r.dst != nil {
		r.blobs.count(&result.Stats)
		result.Stats.TagsCreated = int(r.dst.tagsCreated.Load())
		result.Problems = append(result.Problems, r.blindSpots()...)
		result.Stats.TagsToMove = len(r.deferred.moves) + len(r.deferred.refreshes)
	}
	if r.opts.DryRun {
		result.Moves = r.deferred.planned()
	} else if result.Stats.TagsToMove > 0 {
		result.run, r.blobs = r, nil
	}
	result.Problems = result.Problems.Sorted()
	return result
}

// blindSpots warns that a dry run took denied repositories for empty ones. A real run would find out.
func (r *run) blindSpots() payload.Problems {
	if !r.opts.DryRun || r.to == nil {
		return nil
	}
	denied := where(r.jobs, func(j *job) bool { return j.resolved && errors.Is(r.dst.list(j.repo).err, payload.ErrDenied) })
	if len(denied) == 0 {
		return nil
	}
	return payload.Problems{denied[0].image.Problem(payload.Warning, payload.CodeDenied,
		fmt.Sprintf("%s denies access to its repository, so the dry run takes that to be empty (images in such repositories: %d)", r.to.Host, len(denied)),
		"some registries answer so for a repository that does not exist yet; otherwise check the credentials for "+r.to.Host)}
}
