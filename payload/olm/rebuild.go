package olm

import (
	"context"
	"fmt"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/internal/layers"
)

// Rebuild makes a filtered catalog again from what [Read] said of it and from the upstream image that it was
// made from. It reads no bundle, so the result's only image is the catalog. The error is a [payload.Problem].
func Rebuild(ctx context.Context, r payload.Reader, c payload.Catalog, upstream digest.Digest, opts Options) (*Result, error) {
	run := newCatalogReader(r, Selection{Catalog: c.Source}, opts)
	run.Catalog, run.skipBundles = c, true
	return run.result(run.rebuild(ctx, upstream))
}

func (run *catalogReader) rebuild(ctx context.Context, upstream digest.Digest) error {
	root, err := run.open(ctx, payload.Ref{Repo: run.sel.Catalog.Repo, Digest: upstream})
	if err != nil {
		return err
	}
	defer run.spool.disk.Close()
	c, err := run.index(ctx)
	if err != nil {
		return err
	}
	ch, err := restoreChoice(c, run.Catalog.Packages)
	if err != nil {
		return layers.Malformed(err)
	}
	return run.build(ctx, root, newFilter(ch))
}

// packages returns the choice as the lock stores it. [restoreChoice] is its inverse.
func (ch *choice) packages() map[string]payload.CatalogPackage {
	packages := map[string]payload.CatalogPackage{}
	for name, defaultChannel := range ch.defaults {
		packages[name] = payload.CatalogPackage{DefaultChannel: defaultChannel, Channels: map[string][]string{}}
	}
	for c, kept := range ch.kept {
		pkg := packages[c.pkg.name]
		pkg.Channels[c.name] = sortedKeys(kept)
		if heads := ch.updatesFrom[c]; len(heads) > 0 {
			if pkg.UpdatesFrom == nil {
				pkg.UpdatesFrom = map[string][]string{}
			}
			pkg.UpdatesFrom[c.name] = heads
		}
		packages[c.pkg.name] = pkg
	}
	return packages
}

func restoreChoice(c *catalog, packages map[string]payload.CatalogPackage) (*choice, error) {
	ch := newChoice(c)
	for name, offered := range packages {
		pkg := c.packages[name]
		if pkg == nil {
			return nil, fmt.Errorf("it has no package %s", name)
		}
		ch.defaults[name] = offered.DefaultChannel
		for channelName, bundles := range offered.Channels {
			for _, b := range bundles {
				if pkg.channels[channelName] == nil || pkg.bundles[b] == nil {
					return nil, fmt.Errorf("package %s has no bundle %s in a channel %s", name, b, channelName)
				}
				ch.keep(pkg.channels[channelName], b)
			}
		}
	}
	return ch, nil
}
