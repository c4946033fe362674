package output

import (
	"context"
	"fmt"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/relmirror/relmirror/mirror/release/internal/inventory"
	"github.com/relmirror/relmirror/mirror/release/internal/tree"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/helm"
)

// withOptionalAsNotes makes a note of each reference that no value changes, if nothing pulls from its place.
func withOptionalAsNotes(problems payload.Problems, images []payload.Image) payload.Problems {
	for i, p := range problems {
		origins := p.Origins
		if at := slices.IndexFunc(images, func(img payload.Image) bool { return img.Source.String() == p.Image }); at >= 0 && !isOptional(origins) {
			origins = images[at].Origins // Only the whole release shows that a default is overridden.
		}
		if p.Code == helm.CodeNoValue && isOptional(origins) {
			problems[i].Severity = payload.Note
			problems[i].Hint = "with these values nothing pulls this reference; if you enable the component that uses it, the node configuration in config/ redirects the pull to the mirror"
		}
	}
	return problems
}

func isOptional(origins []payload.Origin) bool {
	return !slices.ContainsFunc(origins, func(o payload.Origin) bool { return o.Role != payload.RoleOptional })
}

// addCharts adds charts/, and returns each chart's values by its name.
func (o *Output) addCharts(ctx context.Context, rel inventory.Release, to *payload.Renamer) (map[string][]byte, payload.Problems, error) {
	shared, byTag := tree.SharedCharts(rel.Gathered), payload.NewRenamer(&rel.Inventory, to.Mirror(), payload.PinTag)
	values, problems := make([][]byte, len(rel.Charts)), make([]payload.Problems, len(rel.Charts))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, chart := range rel.Charts {
		group.Go(func() (err error) {
			renamer := to
			if shared[chart.Name] {
				renamer = byTag
			}
			if values[i], problems[i], err = helm.Values(ctx, chart, renamer, rel.ScanOptions); err != nil {
				return fmt.Errorf("chart %s: %w", chart.Name, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, nil, err
	}
	byName := map[string][]byte{}
	var all payload.Problems
	for i, chart := range rel.Charts {
		archiveName, valuesName := chartFiles(chart)
		o.Files = append(o.Files, payload.Document{Path: archiveName, Data: chart.Archive}, payload.Document{Path: valuesName, Mode: valuesMode(chart), Data: values[i]})
		byName[chart.Name], all = values[i], append(all, inRendered(chart, withOptionalAsNotes(problems[i], rel.Images))...)
	}
	return byName, all, nil
}
