package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/internal/lists"
	"github.com/relmirror/relmirror/mirror/internal/manifest"
	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/payload"
)

// A planner finds out which of an image's manifests the destination lacks.
type planner struct {
	dst     *destination
	content *contentReader
	// earlier are the images of earlier runs.
	earlier []payload.Image
	// trustsManifests is set if a manifest at the destination proves that its blobs are there too. It does not
	// in a repair, or on media, where a delta holds manifests without their blobs.
	trustsManifests bool
	// writesManifests is unset for a shard, which therefore need not fetch any.
	writesManifests bool
	expectsDamage   bool
}

func newPlanner(dst *destination, content *contentReader, opts Options) *planner {
	return &planner{
		dst: dst, content: content, earlier: opts.Known,
		trustsManifests: dst.names.isRegistry() && !opts.Repair, writesManifests: opts.Shard.Count == 0, expectsDamage: opts.Rehash,
	}
}

// seemMissing returns the pinned jobs whose image the destination seems to lack.
func (p *planner) seemMissing(ctx context.Context, pinned []*job) []*job {
	missing, _ := work.Map(pinned, p.dst.lookups, func(j *job) (*job, error) {
		d := j.pin
		if len(j.image.Manifests) > 0 {
			d = j.image.Digest
		}
		has := p.dst.list(j.repo).tags[p.keepTag(j, d)]
		if !has && !p.dst.untagged(j.repo) {
			has, _ = p.dst.hasManifest(ctx, j.repo, d) // Planning asks again, and reports the error.
		}
		if has {
			return nil, nil
		}
		return j, nil
	})
	return lists.Filter(missing, func(j *job) bool { return j != nil })
}

func (p *planner) keepTag(j *job, d digest.Digest) string {
	return p.dst.names.KeepTag(j.image.Source.Repo, d).String()
}

func (p *planner) ownTag(j *job) string {
	return p.dst.names.Tag(j.image.Source.Repo, j.image.Source.Tag)
}

// readListedTags reads each job's tag and keep tag where the destination lists them, so that this overlaps with
// the wait for the source. The destination remembers each answer, and a failure is reported where it is needed.
func (p *planner) readListedTags(ctx context.Context, jobs []*job) {
	work.Each(jobs, p.dst.lookups, func(j *job) {
		if d, _ := p.dst.readIfListed(ctx, j.named(p.ownTag(j))); d != "" {
			_, _ = p.dst.readIfListed(ctx, j.named(p.keepTag(j, d)))
		}
	})
}

// lookForEarlierImages asks, while the run waits for the source, whether the destination still has the images that
// jobs with a new tag may resolve to. A nightly gives new tags to many images that have not changed.
func (p *planner) lookForEarlierImages(ctx context.Context, jobs []*job) {
	if p.trustsManifests {
		work.Each(p.replacedImages(jobs), p.dst.lookups, func(image payload.Ref) { p.dst.noteIfPresent(ctx, image) })
	}
}

// replacedImages returns the destination's names for images of earlier runs that this run no longer asks for by their
// old names. It takes at most one for each new tag of their repository.
func (p *planner) replacedImages(jobs []*job) (replaced []payload.Ref) {
	newTags, wanted := map[payload.Repo]int{}, map[payload.Ref]bool{}
	for _, j := range jobs {
		if wanted[j.image.Source] = true; j.pin == "" && j.existing.lacksTag() {
			newTags[j.image.Source.Repo]++
		}
	}
	taken := map[payload.Ref]bool{}
	for _, img := range p.earlier {
		source := img.Source.Repo
		if newTags[source] == 0 || wanted[img.Source] || img.Digest.Validate() != nil {
			continue
		}
		image := payload.Ref{Repo: p.dst.names.Repo(source), Digest: img.Digest}
		if !taken[image] && p.dst.list(image.Repo).tags[p.dst.names.KeepTag(source, img.Digest).String()] {
			replaced, taken[image] = append(replaced, image), true
			newTags[source]--
		}
	}
	return replaced
}

// planImage notes in j.missing the manifests of its image that the destination lacks.
func (p *planner) planImage(ctx context.Context, j *job) error {
	tag := p.ownTag(j)
	// A tag that is not listed costs no request. The keep tag would show whether the image is there; if that is known
	// already, it is read only when the image is published.
	if !p.dst.list(j.repo).tags[tag] && !p.dst.holds(j.repo, j.image.Digest) {
		tag = p.keepTag(j, j.image.Digest)
	}
	return p.planTree(ctx, j, tag, &j.image.Manifests)
}

// planAttachments is planImage for the image's attachments.
func (p *planner) planAttachments(ctx context.Context, j *job) error {
	j.image.Attachments = slices.Clone(j.image.Attachments)
	for i, a := range j.image.Attachments {
		if err := p.planTree(ctx, j, a.Tag, &j.image.Attachments[i].Manifests); err != nil {
			return err
		}
	}
	return nil
}

// planTree plans a root manifest, which may have the given tag, and those below it. It adds the foreign layers
// that it learns of to a copy of the list, since a lock from an older relmirror does not mention them.
func (p *planner) planTree(ctx context.Context, j *job, tag string, list *[]payload.Manifest) error {
	// The tag has to be read anyway, and the answer mostly shows that the root is there.
	if _, err := p.dst.readIfListed(ctx, j.named(tag)); err != nil {
		return p.explain(err, (*list)[0].Digest)
	}
	if err := checkChildrenListed(*list); err != nil {
		return err
	}
	plans, err := work.Map(*list, fanOut, func(m payload.Manifest) (manifestPlan, error) { return p.planManifest(ctx, j, m) })
	if err != nil {
		return err
	}
	for i, plan := range plans {
		if !plan.present {
			j.missing[(*list)[i].Digest] = true
		}
		if len(plan.foreign) > 0 {
			*list = slices.Clone(*list)
			(*list)[i].Foreign = plan.foreign
		}
	}
	return nil
}

// A manifestPlan says whether the destination has a manifest and, if the manifest was read, which foreign layers it has.
type manifestPlan struct {
	present bool
	foreign []ocispec.Descriptor
}

func (p *planner) planManifest(ctx context.Context, j *job, m payload.Manifest) (manifestPlan, error) {
	if j.inMirror || j.existing.likely() {
		if plan, err := p.lookFor(ctx, j.repo, m.Digest); plan.present || err != nil {
			return plan, p.explain(err, m.Digest)
		}
	}
	switch {
	case j.inMirror:
		return manifestPlan{}, incomplete("manifest", m.Digest)
	case !p.writesManifests:
		return manifestPlan{}, nil
	}
	// Fetching the manifest now shows, before any blob moves, that the lock describes it correctly.
	doc, err := p.content.document(ctx, j.item, m.Digest)
	if err != nil {
		return manifestPlan{}, err
	}
	actual := doc.Describe(m.Digest)
	if !sameContent(actual, m) {
		return manifestPlan{}, damagedLock(m.Digest)
	}
	return manifestPlan{foreign: actual.Foreign}, nil
}

// lookFor asks the destination for a manifest. Where its blobs are going to be checked, it reads it too.
func (p *planner) lookFor(ctx context.Context, repo payload.Repo, d digest.Digest) (plan manifestPlan, err error) {
	if p.trustsManifests {
		plan.present, err = p.dst.hasManifest(ctx, repo, d)
		return plan, err
	}
	body, err := p.dst.readManifest(ctx, repo, d)
	if p.dst.absent(repo, err) || errors.Is(err, payload.ErrCorrupt) {
		return plan, nil
	}
	if doc, invalid := manifest.Parse(body); invalid == nil {
		plan.foreign = doc.Describe(d).Foreign
	}
	plan.present = err == nil
	return plan, err
}

func (p *planner) explain(err error, d digest.Digest) error {
	if p.expectsDamage {
		return hintAtDamage(err, d)
	}
	return err
}

// sameContent compares a manifest as it is with what a lock says, which may leave foreign layers out.
func sameContent(actual, locked payload.Manifest) bool {
	members := func(m payload.Manifest) map[digest.Digest]int64 {
		sizes := map[digest.Digest]int64{m.Digest: m.Size}
		for _, child := range m.Children {
			sizes[child] = -1
		}
		for _, blob := range without(m.Blobs, actual.Foreign) {
			sizes[blob.Digest] = blob.Size
		}
		return sizes
	}
	return maps.Equal(members(actual), members(locked))
}

// checkChildrenListed refuses a list of manifests that lacks a child of one of them.
func checkChildrenListed(manifests []payload.Manifest) error {
	listed := byDigest(manifests)
	for _, m := range manifests {
		if slices.ContainsFunc(m.Children, func(d digest.Digest) bool { return listed[d].Digest == "" }) {
			return damagedLock(m.Digest)
		}
	}
	return nil
}

func byDigest(manifests []payload.Manifest) map[digest.Digest]payload.Manifest {
	index := make(map[digest.Digest]payload.Manifest, len(manifests))
	for _, m := range manifests {
		index[m.Digest] = m
	}
	return index
}

func damagedLock(d digest.Digest) error {
	return refusal(payload.CodeDamaged, fmt.Sprintf("the manifest %s does not match what the lock says about it", d),
		"the lock was edited or damaged: create it again with relmirror lock, and delete lock.json from the output folder (--out)")
}
