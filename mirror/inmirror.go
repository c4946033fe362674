package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/internal/lists"
	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/payload"
)

// A release may name an image by its place in the mirror. Such an image is not copied, only checked. That comes
// after the copy, because the release may name the same image by its upstream too.

// errIncomplete marks an image in the mirror that lacks a manifest or a blob.
var errIncomplete = errors.New("the image is incomplete in the mirror")

func incomplete(what string, d digest.Digest) error {
	return payload.Problem{
		Severity: payload.Failure, Code: payload.CodeMissing, Err: errIncomplete,
		Message: fmt.Sprintf("this name already points to the mirror, so the image is not copied, but the mirror lacks its %s %s", what, d),
		Hint:    "push the image to the mirror again, or use its upstream name in the sources so that it is copied",
	}
}

// checkNamesInMirror checks the images that name the mirror, and reports whether there were any.
func (c *copier) checkNamesInMirror(ctx context.Context, all []*job, contested map[payload.Ref]bool) bool {
	jobs := lists.Filter(all, func(j *job) bool { return j.inMirror && j.err == nil })
	if len(jobs) == 0 {
		return false
	}
	copied := indexCopied(all, contested)
	work.Each(jobs, c.dst.lookups, func(j *job) {
		if j.fail(c.checkNameInMirror(ctx, j, copied)); j.ok() {
			j.finish()
		}
	})
	return true
}

func (c *copier) checkNameInMirror(ctx context.Context, j *job, copied copiedImages) error {
	if !j.resolved {
		if twin := copied.find(j); twin != nil {
			j.resolveAs(twin.image)
			return nil
		}
		if err := c.resolver.resolve(ctx, j.item); err != nil {
			return err
		}
	}
	if err := c.planner.planImage(ctx, j); err != nil {
		if errors.Is(err, errIncomplete) && copied.find(j) != nil {
			return nil
		}
		return err
	}
	if err := c.planAttachments(ctx, j); err != nil {
		return err
	}
	if err := lookForForeignLayers(ctx, c.dst, j); err != nil {
		return err
	}
	if recordForeignLayers(j); !c.repair {
		return nil
	}
	return checkBlobs(ctx, c.dst, j, c.rehash)
}

// copiedImages has the jobs that copied an image, by each tag and digest that they give it in the mirror.
// The mirror may not show such a name yet: a dry run and a shard write none, and some wait for the commit.
type copiedImages map[payload.Ref]*job

func indexCopied(jobs []*job, contested map[payload.Ref]bool) copiedImages {
	copied := copiedImages{}
	for _, j := range lists.Filter(jobs, func(j *job) bool { return !j.inMirror && j.ok() }) {
		copied[j.named(j.target.Keep)] = j
		for _, tag := range j.target.Tags {
			if ref := j.named(tag.Name); !contested[ref] {
				copied[ref] = j
			}
		}
		for _, m := range j.image.Manifests {
			copied[payload.Ref{Repo: j.repo, Digest: m.Digest}] = j
		}
	}
	return copied
}

// find returns the job that copied what j names, or nil.
func (c copiedImages) find(j *job) *job {
	switch {
	case j.resolved:
		return c[payload.Ref{Repo: j.repo, Digest: j.image.Digest}]
	case j.pin != "":
		return c[payload.Ref{Repo: j.repo, Digest: j.pin}]
	}
	return c[j.named(j.read.Tag)]
}

// resolveAs resolves the item to img, or to the manifest in img that the item's digest names.
func (it *item) resolveAs(img payload.Image) {
	all := byDigest(img.Manifests)
	root := cmp.Or(it.pin, img.Digest)
	manifests, _ := walkTree(all[root], func(d digest.Digest) (payload.Manifest, error) { return all[d], nil })
	it.image.Digest, it.image.Manifests, it.image.UpstreamDigest, it.resolved = root, manifests, "", true
	// An attachment is listed after the manifest or the attachment that it is attached to.
	reached := byDigest(manifests)
	for _, a := range img.Attachments {
		if _, ok := reached[a.Subject]; ok {
			reached[a.Manifests[0].Digest] = a.Manifests[0]
			it.image.Attachments = append(it.image.Attachments, a)
		}
	}
}
