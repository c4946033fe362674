// Package catalog reads operator catalogs, and makes the filtered catalogs that go into the mirror.
package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/release/internal/files"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/olm"
)

// An Entry has the fields of release.Catalog.
type Entry struct {
	olm.Selection
	Name, Tag  string
	Origin     payload.Origin
	Repository string
	Template   string
	Directory  string
}

// Catalogs are read one at a time, so that memory suffices for any number.
type Catalogs []Entry

// Key implements [source.Source].
func (c Catalogs) Key() string { return fmt.Sprint([]Entry(c)) }

// Read implements [source.Source].
func (c Catalogs) Read(ctx context.Context, env source.Env) (y source.Yield, _ error) {
	remote, err := env.Connect()
	if err != nil {
		return y, err
	}
	r := reader{env: env, upstream: remote.Images, resolved: map[payload.Ref]digest.Digest{}}
	c = slices.Clone(c)
	for i := range c {
		c[i] = c[i].named()
	}
	results, names := make([]*olm.Result, len(c)), c.names()
	for i, entry := range c {
		if slices.Contains(names[:i], names[i]) {
			y.Report(entry.refuse("the catalog is named twice", "name it once, with all its packages; or give each a tag or a repository of its own, "+
				"which an ImageSetConfiguration calls targetTag and targetCatalog"))
		} else if results[i], err = r.read(ctx, entry, names[i]); err != nil {
			y.Report(report.UnreadableAt(entry.Origin.File, err)...)
			y.Partial = true
		}
	}
	olm.MeetAcross(slices.DeleteFunc(slices.Clone(results), func(result *olm.Result) bool {
		return result == nil || excludes(env, result.Catalog.Source.String())
	})...)
	for i, result := range results {
		if result != nil {
			y = source.Join(y, c[i].yield(env, result, y.Catalogs))
		}
	}
	return y, nil
}

func excludes(env source.Env, image string) bool {
	return slices.ContainsFunc(env.Options.Exclude, func(pattern payload.Pattern) bool { return pattern.MatchText(image) })
}

func (e Entry) yield(env source.Env, result *olm.Result, others []payload.Catalog) (y source.Yield) {
	for _, p := range ExplainMissing(result.Problems, result.Images) {
		// A bundle that is left out need not be readable.
		if p.Severity != payload.Failure || !excludes(env, p.Image) {
			y.Report(p)
		}
	}
	catalog := result.Catalog
	catalog.Name, catalog.Named = cmp.Or(e.Name, catalog.Name), e.Name != ""
	var err error
	if catalog.Template, err = files.Parse("targetCatalogSourceTemplate", e.Template, parseTemplate); err != nil {
		y.Report(report.UnreadableAt(e.Origin.String(), err)...)
	}
	y.Catalogs = []payload.Catalog{catalog}
	if i := slices.IndexFunc(others, func(other payload.Catalog) bool { return other.Name == catalog.Name }); i >= 0 {
		y.Report(e.refuse(fmt.Sprintf("its CatalogSource would be called %s, as would that of %s", catalog.Name, others[i].Source),
			"list them under catalogs in relmirror.yaml, each with a name of its own"))
	}
	for _, img := range result.Images {
		if img.Source == catalog.Source && e.Tag != "" {
			img.Tags = append(img.Tags, e.Tag)
		}
		y.Images = append(y.Images, img)
	}
	if result.Artifact == nil {
		return y
	}
	y.Artifacts = []payload.Artifact{*result.Artifact}
	if env.InMirror(catalog.Source.Repo) {
		y.Report(e.refuse("the catalog image is already in the mirror (under --to), so it would stay as it is and offer operators that are not mirrored",
			"name the catalog by its upstream address, or mirror all of it with --bundles all and no --package"))
	}
	return y
}

func (e Entry) refuse(message, hint string) payload.Problem {
	return payload.Image{Source: e.Catalog, Origins: []payload.Origin{e.Origin}}.Problem(payload.BadInput, report.CodeUsage, message, hint)
}

// Rebuild makes the filtered catalogs of a locked release again, since upstream does not have them. A failure
// is only a warning: the destination may have the catalog, and the copy fails if it does not.
func Rebuild(ctx context.Context, env source.Env, upstream payload.Reader, locked payload.Inventory) (artifacts []payload.Artifact, problems payload.Problems) {
	images := source.ByName(locked.Images)
	for _, catalog := range locked.Catalogs {
		img := images[catalog.Source]
		catalog.Source = cmp.Or(img.From, img.Source)
		if onDisk := catalog.Source.Repo.Host == payload.LocalHost; img.UpstreamDigest == "" || onDisk {
			continue
		}
		result, err := olm.Rebuild(ctx, upstream, catalog, img.UpstreamDigest, olm.Options{Scan: env.Scan(), As: img.Source})
		if err == nil {
			env.CloseLater(result)
			if result.Artifact.Root.Digest == img.Digest {
				artifacts = append(artifacts, *result.Artifact)
				continue
			}
			err = errors.New("this version of relmirror gives it another digest")
		}
		problems = append(problems, img.Problem(payload.Warning, payload.CodeUnreadable,
			"the filtered catalog cannot be made again: "+report.Unreadable(err)[0].Message,
			"if it is needed, copy it from a mirror with --from, or make a new lock"))
	}
	return artifacts, problems
}
