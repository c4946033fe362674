package mirror

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/internal/work"
	"github.com/relmirror/relmirror/payload"
)

// An item is one image that was given to [Resolve] or [Copy], and what has become of it. Its methods that record
// problems are safe for concurrent use. One goroutine at a time changes its other fields.
type item struct {
	image payload.Image
	// from and read are the store and the name that its content is read from.
	from *endpoint
	read payload.Ref
	// existing is what the destination already has of that content.
	existing existingCopy
	// artifact is set if the image was made locally.
	artifact *payload.Artifact
	// pin is the upstream digest, if that is known without asking for a tag.
	pin digest.Digest
	// inMirror is set for a name that is the mirror's already. Such an image is read there, and only checked.
	inMirror bool
	// findAttachments is set if its attachments are wanted and were not given with it.
	findAttachments bool

	resolved bool
	// verified is set once this run has checked its signature.
	verified bool
	outcome  Outcome

	mu sync.Mutex
	// err is the first thing that went wrong. Later errors are mostly its consequences.
	err error
	// problems are those that do not stop the image.
	problems payload.Problems
}

// at names a manifest or a blob in the repository that the item is read from.
func (it *item) at(d digest.Digest) payload.Ref { return payload.Ref{Repo: it.read.Repo, Digest: d} }

func (it *item) sourceRepo() payload.Repo { return it.read.Repo }

// ok reports whether the image is resolved and nothing has failed.
func (it *item) ok() bool {
	it.mu.Lock()
	defer it.mu.Unlock()
	return it.resolved && it.err == nil
}

// fail records err, unless it is nil.
func (it *item) fail(err error) {
	if errors.As(err, new(lookupError)) {
		err = it.explainLookup(err)
	}
	it.mu.Lock()
	defer it.mu.Unlock()
	if it.err == nil {
		it.err = err
	}
}

func (it *item) report(p payload.Problem) {
	it.mu.Lock()
	defer it.mu.Unlock()
	it.problems = append(it.problems, p)
}

func (it *item) warn(code payload.Code, message, hint string) {
	it.report(it.image.Problem(payload.Warning, code, message, hint))
}

// A lookupError is a failure to find what an image's name stands for, as opposed to one about a part of it.
type lookupError struct{ error }

func (e lookupError) Unwrap() error { return e.error }

// explainLookup returns what a [lookupError] means for the image. A guess that does not exist is no failure:
// it is dropped with a warning. So is a sample that cannot be had for any reason.
func (it *item) explainLookup(err error) error {
	p, notFound := problemOf(it.image, err), errors.Is(err, payload.ErrNotFound)
	switch {
	case isSample(it.image) && !it.inMirror:
		it.dropSample(err)
		return nil
	case isOptional(it.image) && !it.inMirror && (notFound || errors.Is(err, payload.ErrDenied)):
		it.drop("nothing pulls it until it is turned on, and it cannot be pulled, so it is not mirrored: "+p.Message,
			"to silence this, pass --exclude "+it.image.Source.Repo.String())
		return nil
	case notFound && it.image.Guess():
		it.drop("looks like an image, but its registry does not have it, so it is left as it is", "if it is not an image, silence this with --exclude "+it.image.Source.Repo.String())
		return nil
	case notFound && it.inMirror:
		p.Message = "this name already points to the mirror, so the image is not copied, but the mirror does not have it"
		p.Hint = "push the image to the mirror, or use its upstream name in the sources so that it is copied"
	case it.image.Guess() && (errors.Is(err, payload.ErrDenied) || errors.Is(err, payload.ErrUnreachable)):
		p.Severity = payload.Finding
		p.Message = "looks like an image, and could not be looked up: " + p.Message
		p.Hint = fmt.Sprintf("if it is not an image, pass --exclude %s; otherwise %s", it.image.Source.Repo, p.Hint)
	}
	return p
}

func (it *item) drop(message, hint string) {
	it.outcome = OutcomeDropped
	it.image.Digest, it.image.UpstreamDigest = "", ""
	it.warn(codeDropped, message, hint)
}

func (it *item) dropSample(err error) {
	it.drop("only an operator's sample or description names it, and it cannot be pulled, so it is not mirrored: "+problemOf(it.image, err).Message,
		"to silence this, pass --exclude "+it.image.Source.Repo.String())
}

func isOptional(img payload.Image) bool {
	return img.Guess() && !slices.ContainsFunc(img.Origins, func(o payload.Origin) bool { return o.Role != payload.RoleOptional })
}

// isSample reports whether img is named only by what OLM shows and never pulls: alm-examples, or any other annotation of
// a bundle's ClusterServiceVersion. Such names are often made up, and registries answer for them with any status.
func isSample(img payload.Image) bool {
	return img.Guess() && !slices.ContainsFunc(img.Origins, func(o payload.Origin) bool {
		inBundle := o.InImage() && strings.HasPrefix(o.Object, "ClusterServiceVersion")
		annotation, ok := strings.CutPrefix(o.Field, "metadata.annotations")
		return !ok || (!inBundle && !strings.Contains(annotation, "alm-examples"))
	})
}

// eachByHost calls fn for each item, starting them in order, at most limit at once for each source host.
// A slow host therefore holds up no other.
func eachByHost[T interface{ sourceRepo() payload.Repo }](items []T, limit int, fn func(T)) {
	byHost := map[string][]T{}
	for _, it := range items {
		host := it.sourceRepo().Host
		byHost[host] = append(byHost[host], it)
	}
	work.Each(slices.Collect(maps.Values(byHost)), len(byHost), func(group []T) { work.Each(group, limit, fn) })
}
