package release

import (
	"cmp"
	"context"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/mirror/release/internal/inventory"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
)

// A transfer says where a release's images are read, and how.
type transfer struct {
	source mirror.Source
	opts   mirror.Options
	// trustedRoot is for the lock.
	trustedRoot []byte
}

func (s *session) fromUpstream(artifacts []payload.Artifact) (transfer, error) {
	upstream, err := s.upstream()
	return transfer{source: upstream, opts: mirror.Options{Artifacts: artifacts}}, err
}

// fromCopy reads from an earlier copy, which holds every image under its upstream name.
func fromCopy(store mirror.Source) transfer {
	return transfer{source: store, opts: mirror.Options{Stored: true}}
}

// transfer opens the content of rel, with the options that all verbs share.
func (open openContent) transfer(ctx context.Context, s *session, rel inventory.Release, in Input) (transfer, error) {
	var locked payload.Inventory
	if rel.Pins != nil {
		locked = rel.Pins.Content
	}
	check, err := loadSignatureCheck(ctx, s, in, locked.TrustedRoot)
	if err != nil {
		return transfer{}, err
	}
	s.report.Add(check.idleRules(rel.Images)...)
	t, err := open(ctx)
	t.opts.Policy, t.trustedRoot = check.policy(), check.trustedRoot
	t.opts.Platforms, t.opts.NoAttachments = rel.Options.Platforms, rel.Options.NoAttachments
	t.opts.Jobs, t.opts.Limits, t.opts.Progress = s.env.Connections, s.env.Limits, s.env.Progress
	t.opts.Known = slices.Clone(locked.Images)
	return t, err
}

// connect starts to log in for the images that will be looked up by tag, so that this overlaps with the first reads of the mirror.
func (t transfer) connect(ctx context.Context, rel inventory.Release, to payload.Mirror) {
	source, ok := t.source.(mirror.Preparer)
	if !ok || t.opts.Stored {
		return
	}
	var repos []payload.Repo
	for _, img := range rel.Images {
		ref := cmp.Or(img.From, img.Source)
		if cmp.Or(ref.Digest, img.Digest) == "" && ref.Repo.Host != payload.LocalHost && !to.Holds(ref.Repo) {
			repos = append(repos, ref.Repo)
		}
	}
	source.Prepare(ctx, repos, false)
}

// resolve pins the release's images without copying any.
func (t transfer) resolve(ctx context.Context, rel inventory.Release, rep *report.Report) (inventory.Release, error) {
	result, err := mirror.Resolve(ctx, t.source, rel.Images, t.opts)
	if err != nil {
		return rel, err
	}
	return t.resolved(ctx, rel, result, rep), nil
}

func (t transfer) resolved(ctx context.Context, rel inventory.Release, result *mirror.Result, rep *report.Report) inventory.Release {
	rel.TrustedRoot = t.trustedRoot
	return rel.Resolved(ctx, result, rep)
}

// preflight decides whether the input is good enough to start copying. If it is not, the images are still
// looked up, so that one run shows all problems. With mustResolve, every image must resolve first.
func (t transfer) preflight(ctx context.Context, rel inventory.Release, to payload.Mirror, mustResolve bool, rep *report.Report) (_ inventory.Release, ok bool, err error) {
	_, collisions := payload.Place(rel.Images, to)
	// Two names for one image are no collision, which only their digests can tell.
	doubtful := len(collisions) > 0 || rel.Partial || rep.Worst() == payload.BadInput
	if mustResolve || (doubtful && !t.opts.Stored) {
		if rel, err = t.resolve(ctx, rel, rep); err != nil {
			return rel, false, err
		}
		_, collisions = payload.Place(rel.Images, to)
	}
	rep.Add(collisions...)
	refused := rep.Worst() == payload.BadInput || (mustResolve && rep.Worst() == payload.Failure)
	return rel, !rel.Partial && !refused, nil
}

// Totals say what a copy did, or what a dry run would do.
type Totals struct {
	Copied  int `json:"copied"`
	Present int `json:"present"`
	Failed  int `json:"failed"`
	// Charts is how many of those copied or present are Helm charts.
	Charts int `json:"-"`
	// The bytes count each blob once. BytesFailed is the size of the failed images, as far as it is known.
	BytesCopied  int64 `json:"bytesCopied"`
	BytesPresent int64 `json:"bytesPresent"`
	BytesFailed  int64 `json:"bytesFailed"`

	Images  []ImageOutcome   `json:"images"`
	Waivers []payload.Waiver `json:"waivers,omitempty"`
	// Signers has, for each image whose signature this run verified, who made it.
	Signers map[payload.Ref][]payload.Signer `json:"signers,omitempty"`
}

// An ImageOutcome is what became of one image.
type ImageOutcome struct {
	Source payload.Ref `json:"source"`
	// Target is its name in the mirror, if there is a mirror.
	Target  string         `json:"target,omitempty"`
	Digest  digest.Digest  `json:"digest,omitempty"`
	Outcome mirror.Outcome `json:"outcome"`
	// Bytes were fetched for it. A blob that images share counts for one of them.
	Bytes int64 `json:"bytes"`
}

// totals sums up the copy that resolved rel. target names an image in the destination.
func totals(rel inventory.Release, stats mirror.Stats, waivers []payload.Waiver, target func(payload.Ref) string) Totals {
	t := Totals{
		Copied: stats.ImagesCopied, Present: stats.ImagesPresent, Failed: stats.ImagesFailed,
		BytesCopied: stats.BytesFetched, BytesPresent: stats.BytesPresent, Images: []ImageOutcome{}, Waivers: waivers,
	}
	images := source.ByName(rel.Images)
	t.Signers = map[payload.Ref][]payload.Signer{}
	for _, ref := range stats.Verified {
		t.Signers[ref] = images[ref].Signers
	}
	var failed []payload.Image
	for _, o := range stats.Outcomes {
		img, needed := images[o.Source]
		outcome := ImageOutcome{Source: o.Source, Digest: img.Digest, Outcome: o.Outcome, Bytes: o.Bytes}
		if needed {
			outcome.Target = target(o.Source)
		}
		switch {
		case o.Outcome == mirror.OutcomeFailed && needed:
			failed = append(failed, img)
		case o.Outcome == mirror.OutcomeFailed: // It was waived.
			t.Failed--
			outcome.Outcome = mirror.OutcomeSkipped
		case img.Kind == payload.KindChart && (o.Outcome == mirror.OutcomeCopied || o.Outcome == mirror.OutcomePresent):
			t.Charts++
		}
		t.Images = append(t.Images, outcome)
	}
	t.BytesFailed = payload.Size(failed)
	return t
}
