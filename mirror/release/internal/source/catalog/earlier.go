package catalog

import (
	"cmp"
	"context"
	"slices"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/olm"
)

// earlier returns the catalogs that clusters may have installed from, and that the named one takes the place of.
// Where no lock lists their bundles, as after oc-mirror or in a new folder, it reads the catalog that the mirror serves.
func (r reader) earlier(ctx context.Context, e Entry, name payload.Ref) ([]payload.Catalog, payload.Problems) {
	locked := r.predecessors(name)
	listsBundles := func(c payload.Catalog) bool { return len(c.Packages) > 0 }
	takesAll := e.Full && len(e.Packages) == 0
	served := payload.Ref{Repo: name.Repo, Tag: cmp.Or(e.Tag, name.Tag)}
	if r.env.Pins != nil || r.env.Mirrored == nil || takesAll || served.Tag == "" || slices.ContainsFunc(locked, listsBundles) {
		return locked, nil
	}
	if _, _, err := r.env.Mirrored.Manifest(ctx, served); err != nil {
		return locked, nil //nolint:nilerr // Registries refuse a repository that does not exist in many ways, and the copy reports an outage.
	}
	listing, problems := olm.List(ctx, r.env.Mirrored, olm.Selection{Catalog: served}, olm.Options{Scan: r.env.Scan()})
	if i := slices.IndexFunc(problems, func(p payload.Problem) bool { return p.Severity > payload.Warning }); i >= 0 {
		return locked, payload.Problems{payload.Image{Source: name, Origins: []payload.Origin{e.Origin}}.Problem(payload.Warning, codeUpdatePath,
			"the catalog that the mirror has under this tag cannot be read, so operators installed from it may have no update: "+problems[i].Message,
			"set each package's minVersion to the version that your clusters run")}
	}
	return append(locked, headsOf(listing)), nil
}

// codeUpdatePath is the code that package olm gives to what it says of updates.
const codeUpdatePath payload.Code = "update-path"

// headsOf returns a catalog that has the head of each of the listing's channels.
func headsOf(listing olm.Listing) payload.Catalog {
	heads := payload.Catalog{Packages: map[string]payload.CatalogPackage{}}
	for _, p := range listing.Packages {
		channels := map[string][]string{}
		for _, c := range p.Channels {
			channels[c.Name] = []string{c.Head}
		}
		heads.Packages[p.Name] = payload.CatalogPackage{Channels: channels}
	}
	return heads
}

// predecessors returns the catalogs of earlier runs that the named one takes the place of. Of a run that had none of that
// name, they are those of the same repository, such as the one for the OpenShift version before.
func (r reader) predecessors(name payload.Ref) (catalogs []payload.Catalog) {
	var locks []*payload.Lock
	if r.env.Pins != nil {
		locks = []*payload.Lock{r.env.Pins.Lock} // The run is to give what the lock has, whatever the mirror has.
	} else if r.env.EarlierLocks != nil {
		locks = r.env.EarlierLocks()
	}
	for _, lock := range locks {
		hadName := slices.ContainsFunc(lock.Content.Catalogs, func(c payload.Catalog) bool { return c.Source == name })
		for _, c := range lock.Content.Catalogs {
			if c.Source == name || (!hadName && c.Source.Repo == name.Repo) {
				catalogs = append(catalogs, c)
			}
		}
	}
	return catalogs
}
