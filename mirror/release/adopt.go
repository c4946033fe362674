package release

import (
	"context"
	"log/slog"

	"github.com/relmirror/relmirror/mirror/release/internal/inventory"
	"github.com/relmirror/relmirror/mirror/release/internal/ocmirror"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
)

// adopt points the oc-mirror layout at the repositories in which the mirror has releases already.
func (d *destination) adopt(ctx context.Context, target Target) (err error) {
	if d.to.Layout != payload.LayoutOCMirror {
		return nil
	}
	if d.adopted, err = ocmirror.Find(ctx, d.client, d.to); err != nil {
		return err
	}
	d.to, err = target.mirrorWith(d.adopted)
	return err
}

// readingMirrorFirst returns connect, except that with the oc-mirror layout sources read blobs from the mirror where they can.
func (d destination) readingMirrorFirst(connect func() (source.Remote, error)) func() (source.Remote, error) {
	return func() (source.Remote, error) {
		remote, err := connect()
		if d.to.Layout == payload.LayoutOCMirror {
			remote.Images = d.adopted.Reader(remote.Images, d.client, d.to)
		}
		return remote, err
	}
}

// warnOfOtherLayout tells an OpenShift user whose mirror another tool filled that this run's layout ignores that.
func (d destination) warnOfOtherLayout(ctx context.Context, rel inventory.Release, log *slog.Logger, rep *report.Report) {
	if d.to.Layout == payload.LayoutOCMirror || len(rel.Releases)+len(rel.Catalogs) == 0 {
		return
	}
	found, _ := ocmirror.Find(ctx, d.client, d.to) // The copy reports an outage.
	problems := found.CheckLayout(d.to, rel.Images)
	if len(problems) == 0 {
		problems = ocmirror.CheckCatalogs(ctx, d.client, d.to, rel.Catalogs)
	}
	for _, p := range problems {
		// Warnings are shown when the run ends, which is too late to stop a copy of many gigabytes.
		log.Warn(d.to.String() + " has OpenShift releases or catalogs under oc-mirror's names, and this run does not use them; " + p.Hint)
		rep.Add(p)
	}
}
