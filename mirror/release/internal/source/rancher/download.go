package rancher

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/fetch"
	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/mirror/release/internal/source/chart"
)

// namesVersion matches the address of an archive, and that of a chart in a registry with a tag.
var namesVersion = regexp.MustCompile(`^https?://|^oci://.*/[^/]*:[^/]*$`)

// download fetches the chart that the fields repo, chart and version of spec name, and adds the editor that points
// them at the mirror. more returns any further changes for that.
func download(ctx context.Context, env source.Env, y *source.Yield, spec object.Value, more func(source.Mirror) []object.Change) (chart.Package, error) {
	repo, address, version := spec.Get("repo"), spec.Get("chart"), spec.Get("version")
	// Fleet also takes a chart's whole address in repo.
	isInRepo := strings.HasPrefix(repo.String(), "oci://") && address.String() == ""
	if isInRepo {
		address = repo
	}
	d, err := fetchChart(ctx, env, repo.String(), address.String(), version.String())
	if err != nil {
		return chart.Package{}, err
	}
	found := chart.Downloaded(d)
	y.Kept = append(append(y.Kept, repo.Places()...), address.Places()...)
	asked := version
	if namesVersion.MatchString(address.String()) {
		asked = object.Of(d.Version()) // The address says which, and the new one does not.
	}
	y.Editors = append(y.Editors, found.PointAddressAtMirror(address, asked, func(at chart.Address, to source.Mirror) []object.Change {
		changes := append(address.Set(at.Repository+"/"+at.Name), more(to)...)
		if repo.String() != "" && !isInRepo { // Both controllers would look for an index there.
			changes = append(changes, repo.Set("")...)
		}
		if asked.String() != version.String() {
			changes = append(changes, version.Set(asked.String())...)
		}
		return changes
	}))
	return found, nil
}

func fetchChart(ctx context.Context, env source.Env, repo, name, version string) (fetch.Download, error) {
	switch inRegistry, isOCI := strings.CutPrefix(name, "oci://"); {
	case isOCI:
		name, tag, hasTag := strings.Cut(path.Base(inRegistry), ":")
		if hasTag {
			version = tag
		}
		return env.Fetch.Chart(ctx, "oci://"+path.Dir(inRegistry), name, version)
	case strings.Contains(name, "://"):
		return env.Fetch.ChartArchive(ctx, name)
	case repo == "":
		return fetch.Download{}, fmt.Errorf("it has no repo for the chart %q", name)
	}
	return env.Fetch.Chart(ctx, repo, name, version)
}
