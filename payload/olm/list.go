package olm

import (
	"context"
	"fmt"
	"slices"

	"github.com/relmirror/relmirror/payload"
)

// A Listing is what a catalog offers.
type Listing struct {
	Catalog payload.Ref `json:"catalog"`
	// Packages are in order of name, and so are their channels.
	Packages []ListedPackage `json:"packages"`
}

// A ListedPackage is one operator of a [Listing].
type ListedPackage struct {
	Name           string          `json:"name"`
	DefaultChannel string          `json:"defaultChannel"`
	Channels       []ListedChannel `json:"channels"`
}

// A ListedChannel is one channel of a [ListedPackage].
type ListedChannel struct {
	Name string `json:"name"`
	// Head is the name of the bundle that a Subscription installs, and HeadVersion its version.
	Head        string `json:"head"`
	HeadVersion string `json:"headVersion"`
	// Versions are those of all its bundles, lowest first.
	Versions []string `json:"versions"`
}

// List returns the packages that sel names, or all, each with all its channels. It reads no bundle. A package
// that is not valid is left out with a warning. If a problem is worse than that, the listing may be empty.
func List(ctx context.Context, r payload.Reader, sel Selection, opts Options) (Listing, payload.Problems) {
	run := newCatalogReader(r, sel, opts)
	listing := Listing{Catalog: sel.Catalog, Packages: []ListedPackage{}}
	c, err := run.indexOf(ctx, sel.Catalog)
	if err != nil {
		_, err = run.result(err)
		return listing, payload.AsProblems(err, payload.Failure, payload.CodeUnreadable)
	}
	names := sortedKeys(c.packages)
	for _, want := range sel.Packages {
		if c.packages[want.Name] == nil {
			run.Problems = append(run.Problems, run.image.Problem(payload.BadInput, CodeUnknownName, "it has no package "+want.Name, suggestNames(want.Name, names)))
		}
	}
	for _, name := range names {
		if len(sel.Packages) > 0 && !slices.ContainsFunc(sel.Packages, func(p Package) bool { return p.Name == name }) {
			continue
		}
		if err := c.packages[name].validate(); err != nil {
			run.Problems = append(run.Problems, run.image.Problem(payload.Warning, CodeInvalidCatalog, fmt.Sprintf("package %s cannot be mirrored: %v", name, err), ""))
			continue
		}
		listing.Packages = append(listing.Packages, c.packages[name].listed())
	}
	return listing, run.Problems
}

func (run *catalogReader) indexOf(ctx context.Context, ref payload.Ref) (*catalog, error) {
	if _, err := run.open(ctx, ref); err != nil {
		return nil, err
	}
	defer run.spool.disk.Close()
	return run.index(ctx)
}

func (pkg *operatorPackage) listed() ListedPackage {
	listed := ListedPackage{Name: pkg.name, DefaultChannel: pkg.defaultChannel}
	for _, c := range pkg.sortedChannels() {
		var bundles []*bundle
		for _, e := range c.entries {
			bundles = append(bundles, pkg.bundles[e.Name])
		}
		slices.SortFunc(bundles, compareBundles)
		channel := ListedChannel{Name: c.name, Head: c.head, HeadVersion: pkg.bundles[c.head].version.String()}
		for _, b := range bundles {
			channel.Versions = append(channel.Versions, b.version.String())
		}
		listed.Channels = append(listed.Channels, channel)
	}
	return listed
}
