package mirror

import (
	"context"
	"errors"
	"fmt"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/payload"
)

// Resolve pins each image to a digest and describes its content, without copying.
//
// An image with no Digest is looked up by its name. One with a Digest and no Manifests is pinned to that
// upstream digest, and its tag is never asked for. One with Manifests is taken as it is.
func Resolve(ctx context.Context, src Source, images []payload.Image, opts Options) (*Result, error) {
	r, err := newRun(nil, src, images, nil, opts)
	if err != nil {
		return nil, err
	}
	defer r.meter.report(len(images), opts.Progress)()
	r.prepareSource(ctx, where(r.jobs, func(j *job) bool { return len(j.image.Manifests) == 0 }))
	r.eachByHost(r.jobs, func(j *job) {
		r.resolve(ctx, j)
		if j.sound() && j.discover {
			j.fail(r.attach(ctx, j))
		}
		r.meter.resolved.Add(1)
		r.meter.done.Add(1)
	})
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return r.result(), nil
}

// resolve gives j's image its digest and manifests, and checks its signature.
func (r *run) resolve(ctx context.Context, j *job) {
	if len(j.image.Manifests) == 0 {
		root, err := r.root(ctx, j)
		if err != nil {
			r.unresolved(j, err)
			return
		}
		if err := r.describe(ctx, j, root); err != nil {
			j.fail(err)
			return
		}
	}
	j.resolved = true
	if len(r.opts.Keys) > 0 {
		j.fail(r.checkSignature(ctx, j))
	}
}

// root returns the manifest that j's name stands for.
func (r *run) root(ctx context.Context, j *job) (payload.Manifest, error) {
	if j.artifact != nil {
		return r.node(ctx, j, j.artifact.Root.Digest)
	}
	d, err := r.upstreamDigest(ctx, j)
	if err != nil {
		return payload.Manifest{}, err
	}
	if r.trims(j) {
		return r.trim(ctx, j, d)
	}
	return r.node(ctx, j, d)
}

func (r *run) upstreamDigest(ctx context.Context, j *job) (digest.Digest, error) {
	if j.pin != "" {
		return j.pin, r.confirmPin(ctx, j)
	}
	ref := payload.Ref{Repo: j.read.Repo, Tag: j.read.Tag}
	if r.mayHold(j) || r.known.repos[j.image.Source.Repo] {
		d, err := j.from.head(ctx, ref)
		if err == nil && r.seemsNew(j, d.Digest) {
			j.fresh = d.Digest
		}
		return d.Digest, err
	}
	// Nothing else can have the manifest, so a HEAD would only come before the GET.
	d, body, err := j.from.manifest(ctx, ref)
	if err != nil {
		return "", err
	}
	r.cache.put(j.at(d.Digest), body)
	return d.Digest, r.checkSize(d.Digest, int64(len(body)))
}

// confirmPin asks whether a pinned image exists, where what is known of its digest would hide a 404
// that has a meaning of its own.
func (r *run) confirmPin(ctx context.Context, j *job) error {
	if _, isKnown := r.known.manifests[j.pin]; !isKnown || (!j.image.Guess() && !j.inMirror) {
		return nil
	}
	if r.dst != nil && !j.inMirror {
		if has, err := r.dst.hasManifest(ctx, j.repo, j.pin); err == nil && has {
			return nil
		}
	}
	_, err := j.from.head(ctx, j.at(j.pin))
	return err
}

func (r *run) describe(ctx context.Context, j *job, root payload.Manifest) error {
	manifests, err := r.tree(ctx, j, root)
	if err != nil {
		return err
	}
	if j.artifact != nil {
		j.upstream = j.artifact.UpstreamDigest
	}
	j.image.Digest, j.image.Manifests, j.image.UpstreamDigest = root.Digest, manifests, ""
	if j.upstream != root.Digest {
		j.image.UpstreamDigest = j.upstream
	}
	return nil
}

// unresolved records that j's name could not be looked up. What that means depends on how sure the name is.
func (r *run) unresolved(j *job, err error) {
	notFound := errors.Is(err, payload.ErrNotFound)
	if notFound && j.inMirror && !j.absent {
		j.absent = true
		return
	}
	p := problemOf(j.image, err)
	switch {
	case notFound && j.image.Guess():
		j.dropped = true
		j.image.Digest, j.image.UpstreamDigest = "", ""
		j.warn(codeDropped, "looks like an image, but its registry does not have it, so it is left as it is",
			"if it is no image, silence this with --exclude")
		return
	case notFound && j.inMirror:
		p.Message = "names the mirror, which does not have it"
		p.Hint = "push the image there, or name it by its upstream so that it is copied"
	case j.image.Guess() && (errors.Is(err, payload.ErrDenied) || errors.Is(err, payload.ErrUnreachable)):
		p.Severity = payload.Finding
		p.Message = "looks like an image, and could not be looked up: " + p.Message
		p.Hint = fmt.Sprintf("if it is no image, pass --exclude %s; otherwise %s", j.image.Source.Repo, p.Hint)
	}
	j.failWith(p)
}
