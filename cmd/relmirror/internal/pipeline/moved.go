package pipeline

import (
	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/payload"
)

// Moved is what a copy did, or what a dry run would do.
type Moved struct {
	Copied  int `json:"copied"`
	Present int `json:"present"`
	Failed  int `json:"failed"`
	// The bytes count each blob once. BytesFailed is the size of the failed images, as far as it is known.
	BytesCopied  int64 `json:"bytesCopied"`
	BytesPresent int64 `json:"bytesPresent"`
	BytesFailed  int64 `json:"bytesFailed"`

	Images  []MovedImage     `json:"images"`
	Waivers []payload.Waiver `json:"waivers,omitempty"`
}

// A MovedImage is what became of one image.
type MovedImage struct {
	Source payload.Ref `json:"source"`
	// Target is its name in the mirror, if there is a mirror.
	Target  string         `json:"target,omitempty"`
	Digest  digest.Digest  `json:"digest,omitempty"`
	Outcome mirror.Outcome `json:"outcome"`
	// Bytes were fetched for it. A blob that images share counts for one of them.
	Bytes int64 `json:"bytes"`
}

// moved sums up a copy that rel has absorbed. to is nil for media.
func (r *Run) moved(rel *release, copied *mirror.Result, to *payload.Mirror) Moved {
	stats := copied.Stats
	m := Moved{
		Copied: stats.ImagesCopied, Present: stats.ImagesPresent, Failed: stats.ImagesFailed,
		BytesCopied: stats.BytesFetched, BytesPresent: stats.BytesPresent, Images: []MovedImage{}, Waivers: r.sortedWaivers(),
	}
	images := bySource(rel.inventory.Images)
	var failed []payload.Image
	for _, o := range stats.Outcomes {
		img, kept := images[o.Source]
		if o.Outcome == mirror.OutcomeFailed {
			failed = append(failed, img)
			if !kept {
				m.Failed-- // It was waived.
				o.Outcome = mirror.OutcomeSkipped
			}
		}
		moved := MovedImage{Source: o.Source, Digest: img.Digest, Outcome: o.Outcome, Bytes: o.Bytes}
		if to != nil && kept {
			moved.Target = payload.Ref{Repo: to.Repo(o.Source.Repo), Tag: to.Tag(o.Source.Repo, o.Source.Tag), Digest: o.Source.Digest}.String()
		}
		m.Images = append(m.Images, moved)
	}
	m.BytesFailed = payload.Size(failed)
	return m
}
