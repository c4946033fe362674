package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/config"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/compiled"
	"github.com/relmirror/relmirror/payload/openshift"
)

// checkDeepHasSources refuses --deep as the only source. With --lock, it would pass for a release of no images.
func (r *Run) checkDeepHasSources() error {
	if len(r.Deep) > 0 && reflect.DeepEqual(r.Inputs, config.Inputs{Deep: r.Deep}) {
		return Usagef("--deep looks into the images of other sources, and none was named; a lock, a record or media already has what it found")
	}
	return nil
}

// takeImages makes rel's images. With --deep it first adds to the sources what the chosen images name
// inside themselves, so that a replay finds those without the network.
func (r *Run) takeImages(ctx context.Context, rel *release, inText []payload.Image) error {
	read, err := r.lookInside(ctx, rel, inText)
	if err != nil {
		return err
	}
	r.substitute(rel, inText)
	for i := range rel.inventory.Images {
		img := &rel.inventory.Images[i]
		img.Digest = cmp.Or(img.Digest, read[img.Source])
	}
	r.checkDeepPatterns(rel)
	return nil
}

// lookInside searches the images that will run, not those that they replace, and then any operators that
// those name. It returns the digests that it read.
func (r *Run) lookInside(ctx context.Context, rel *release, inText []payload.Image) (map[payload.Ref]digest.Digest, error) {
	read, tried := map[payload.Ref]digest.Digest{}, map[payload.Ref]bool{}
	for len(r.Deep) > 0 && !rel.incomplete {
		images, _, _ := openshift.Substitute(inText, rel.sources, r.Substitute)
		chosen := r.chooseDeep(rel, images, tried)
		if len(chosen) == 0 {
			break
		}
		upstream, err := r.upstream()
		if err != nil {
			return nil, err
		}
		opts := compiled.Options{Known: r.knownNames(rel, slices.Concat(inText, images)), Scan: r.scanOptions(), Jobs: int(r.Jobs)}
		result, err := compiled.Find(ctx, upstream, chosen, opts)
		if err != nil {
			return nil, err
		}
		r.report(result.Problems...)
		maps.Copy(read, result.Digests)
		rel.sources.Images = payload.Merge(rel.sources.Images, result.Images)
	}
	return read, nil
}

// chooseDeep returns the images to search that are not yet in tried, and adds them to it.
func (r *Run) chooseDeep(rel *release, images []payload.Image, tried map[payload.Ref]bool) (chosen []payload.Image) {
	var locked map[payload.Ref]payload.Image
	if rel.pins != nil {
		locked = bySource(rel.pins.Content.Images)
	}
	for _, img := range images {
		_, excluded := payload.MatchAny(r.Exclude, img.Source)
		selected := slices.ContainsFunc(r.Deep, func(d config.Deep) bool { return selectsDeep(d, img) })
		if excluded || !selected || tried[img.Source] {
			continue
		}
		tried[img.Source] = true
		img.Digest = cmp.Or(upstreamDigest(locked[img.Source]), upstreamDigest(img))
		chosen = append(chosen, img)
	}
	return chosen
}

// selectsDeep matches a pattern against a component's name too, since its reference says nothing of it.
func selectsDeep(d config.Deep, img payload.Image) bool {
	if img.Kind == payload.KindChart || img.Kind == payload.KindCatalog || img.Kind == payload.KindRelease {
		return false
	}
	if d.Pattern == "" {
		return d.Operators && compiled.LooksLikeOperator(img)
	}
	return d.Pattern.Match(img.Source) || slices.ContainsFunc(img.Origins, func(o payload.Origin) bool {
		return o.Role == payload.RoleComponent && d.Pattern.MatchText(o.Field)
	})
}

func (r *Run) knownNames(rel *release, images []payload.Image) (known []payload.Ref) {
	if rel.pins != nil {
		images = slices.Concat(images, rel.pins.Content.Images)
	}
	for _, img := range images {
		known = append(known, img.Source)
	}
	for _, rule := range r.Substitute {
		if ref, err := payload.ParseRef(string(rule.Image)); err == nil {
			known = append(known, ref)
		}
	}
	return known
}

// checkDeepPatterns refuses a pattern that selects nothing: it may be a mistyped source that --deep took for one.
func (r *Run) checkDeepPatterns(rel *release) {
	for _, d := range r.Deep {
		switch {
		case rel.incomplete || slices.ContainsFunc(rel.inventory.Images, func(img payload.Image) bool { return selectsDeep(d, img) }):
		case d.Pattern != "":
			r.reportAt("--deep", payload.BadInput, CodeUsage, fmt.Sprintf("%s is no file, and matches no image", d.Pattern),
				"relmirror list -o name prints the names that patterns are matched against")
		case d.Operators:
			r.reportAt("--deep", payload.Warning, codeUnused, "no image looks like an operator", "name the images to search with --deep=PATTERN")
		}
	}
}
