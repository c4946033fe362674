package catalog

import (
	"cmp"
	"context"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/olm"
)

// names returns the name that identifies each entry's catalog in the release. It is upstream's, unless the entry has a
// repository of its own, or only its tag tells it from another entry for the same catalog.
func (c Catalogs) names() []payload.Ref {
	names := make([]payload.Ref, len(c))
	for i, e := range c {
		sameCatalog := func(other Entry) bool { return other.Catalog == e.Catalog && other.Repository == "" }
		repeated := slices.ContainsFunc(c[:i], sameCatalog) || slices.ContainsFunc(c[i+1:], sameCatalog)
		names[i] = e.Catalog
		if e.Repository != "" {
			names[i].Repo = payload.Repo{Host: payload.LocalHost, Path: e.Repository}
		}
		if e.Tag != "" && (repeated || e.Repository != "") {
			names[i].Tag, names[i].Digest = e.Tag, ""
		}
	}
	return names
}

// A reader reads the catalogs of one run.
type reader struct {
	env      source.Env
	upstream payload.Reader
	// resolved has what each catalog's name meant when it was first read, so that all its entries see the same image.
	resolved map[payload.Ref]digest.Digest
}

func (r reader) read(ctx context.Context, e Entry, name payload.Ref) (*olm.Result, error) {
	pinned := pinnedCatalog{Reader: r.env.Pins.Reader(r.upstream), catalog: e.Catalog, digest: r.resolved[e.Catalog]}
	if r.env.Pins != nil {
		pinned.digest = source.UpstreamDigest(r.env.Pins.Images[name])
	}
	from, err := e.open(ctx, r.env, pinned)
	if err != nil {
		return nil, err
	}
	earlier, warnings := r.earlier(ctx, e, name)
	result, err := olm.Read(ctx, from, e.Selection, olm.Options{Scan: r.env.Scan(), Jobs: r.env.Jobs, Origin: e.Origin, As: name, Earlier: earlier})
	if err != nil {
		return nil, err
	}
	r.env.CloseLater(result)
	result.Problems = append(result.Problems, warnings...)
	if dir, ok := from.(directory); ok {
		result.Artifact = dir.complete(result.Artifact)
	}
	r.resolved[e.Catalog] = source.UpstreamDigest(source.ByName(result.Images)[name])
	return result, nil
}

// open returns where the entry's catalog and its bundles are read.
func (e Entry) open(ctx context.Context, env source.Env, upstream payload.Reader) (payload.Reader, error) {
	if e.Directory == "" {
		return upstream, nil
	}
	return openDirectory(ctx, env, upstream, e)
}

// A pinnedCatalog reads a catalog's tag as the digest, if there is one.
type pinnedCatalog struct {
	payload.Reader
	catalog payload.Ref
	digest  digest.Digest
}

func (p pinnedCatalog) Manifest(ctx context.Context, ref payload.Ref) (ocispec.Descriptor, []byte, error) {
	if ref == p.catalog {
		ref.Digest = cmp.Or(ref.Digest, p.digest)
	}
	return p.Reader.Manifest(ctx, ref)
}

// List returns what an entry's catalog offers.
func List(ctx context.Context, env source.Env, upstream payload.Reader, e Entry) (olm.Listing, payload.Problems) {
	e = e.named()
	from, err := e.open(ctx, env, upstream)
	if err != nil {
		return olm.Listing{}, report.UnreadableAt(e.Origin.File, err)
	}
	return olm.List(ctx, from, e.Selection, olm.Options{Scan: env.Scan(), Origin: e.Origin})
}
