package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/config"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/olm"
)

// gatherCatalogs reads the operator catalogs, one at a time, so that memory holds for any number.
func (r *Run) gatherCatalogs(ctx context.Context, rel *release) error {
	for i, entry := range r.Catalogs {
		if slices.ContainsFunc(r.Catalogs[:i], func(earlier config.Catalog) bool { return earlier.Catalog == entry.Catalog }) {
			r.reportCatalog(entry, "the catalog is named twice", "name it once, with all its packages")
			continue
		}
		reader, err := r.reader(rel)
		if err != nil {
			return err
		}
		result, err := olm.Read(ctx, reader, entry.Selection(), olm.Options{Scan: r.scanOptions(), Jobs: int(r.Jobs), Origin: entry.Where})
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			r.reportSource(entry.Where.File, err)
			rel.incomplete = true
			continue
		}
		r.scratch = append(r.scratch, result)
		r.addCatalog(rel, entry, result)
	}
	return nil
}

func (r *Run) addCatalog(rel *release, entry config.Catalog, result *olm.Result) {
	for _, p := range result.Problems {
		// A bundle that is left out need not be readable.
		if p.Severity != payload.Failure || !slices.ContainsFunc(r.Exclude, func(e payload.Pattern) bool { return e.MatchText(p.Image) }) {
			r.report(p)
		}
	}
	catalog := result.Catalog
	catalog.Name = cmp.Or(entry.Name, catalog.Name)
	if i := slices.IndexFunc(rel.sources.Catalogs, func(other payload.Catalog) bool { return other.Name == catalog.Name }); i >= 0 {
		r.reportCatalog(entry, fmt.Sprintf("its CatalogSource would be called %s, as would that of %s", catalog.Name, rel.sources.Catalogs[i].Source),
			"list them under catalogs in relmirror.yaml, each with a name of its own")
	}
	if result.Artifact != nil && r.inMirror(payload.Image{Source: catalog.Source}) {
		r.reportCatalog(entry, "the catalog is under --to, so it would stay as it is and offer operators that are not mirrored",
			"name it by its upstream, or take it whole with --bundles all and no --package")
	}
	for _, img := range result.Images {
		if img.Source == catalog.Source && entry.Tag != "" {
			img.Tags = append(img.Tags, entry.Tag)
		}
		rel.sources.Images = append(rel.sources.Images, img)
	}
	rel.sources.Catalogs = append(rel.sources.Catalogs, catalog)
	if result.Artifact != nil {
		rel.artifacts = append(rel.artifacts, *result.Artifact)
	}
}

// rebuildCatalogs makes the filtered catalogs of a lock that is read from upstream, which does not have them.
// A failure is only a warning: the destination may have the catalog, and the copy fails if it does not.
func (r *Run) rebuildCatalogs(ctx context.Context, rel *release) error {
	if r.hasInputs() || rel.store != nil {
		return nil
	}
	upstream, err := r.upstream()
	if err != nil {
		return err
	}
	images := bySource(rel.inventory.Images)
	for _, catalog := range rel.sources.Catalogs {
		img := images[catalog.Source]
		if img.UpstreamDigest == "" {
			continue
		}
		result, err := olm.Rebuild(ctx, upstream, catalog, img.UpstreamDigest, olm.Options{Scan: r.scanOptions()})
		if err == nil {
			r.scratch = append(r.scratch, result)
			if result.Artifact.Root.Digest == img.Digest {
				rel.artifacts = append(rel.artifacts, *result.Artifact)
				continue
			}
			err = errors.New("this version of relmirror gives it another digest")
		}
		if p, ok := errors.AsType[payload.Problem](err); ok {
			err = errors.New(p.Message)
		}
		r.report(img.Problem(payload.Warning, payload.CodeUnreadable, "the filtered catalog cannot be made again: "+err.Error(),
			"if it is needed, copy it from a mirror with --from, or make a new lock"))
	}
	return ctx.Err()
}

func (r *Run) reportCatalog(entry config.Catalog, message, hint string) {
	r.report(payload.Problem{
		Severity: payload.BadInput, Code: CodeUsage, Image: entry.Catalog.String(), Origins: []payload.Origin{entry.Where},
		Message: message, Hint: hint,
	})
}
