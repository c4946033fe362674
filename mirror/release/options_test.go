package release_test

import (
	"context"
	"errors"
	"os"
	"testing"

	"github.com/relmirror/relmirror/mirror/release"
	"github.com/relmirror/relmirror/payload"
)

func call[Options, Result any](verb func(context.Context, Options) (Result, error), opts Options) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := verb(ctx, opts)
		return err
	}
}

func TestEmptyOptionsAreAUsageErrorAndWriteNothing(t *testing.T) {
	from := func(l release.Loader) func(context.Context) error {
		return call(release.Find, release.FindOptions{Input: release.Input{From: l}})
	}
	t.Chdir(t.TempDir())
	for name, verb := range map[string]func(context.Context) error{
		"Sync": call(release.Sync, release.SyncOptions{}), "Pack": call(release.Pack, release.PackOptions{}),
		"Find": call(release.Find, release.FindOptions{}), "Resolve": call(release.Resolve, release.ResolveOptions{}),
		"Rewrite": call(release.Rewrite, release.RewriteOptions{}), "Serve": call(release.Serve, release.ServeOptions{}),
		"Verify": call(release.Verify, release.VerifyOptions{}), "Audit": call(release.Audit, release.AuditOptions{}),
		"Diff": call(release.Diff, release.DiffOptions{}), "Records": call(release.Records, release.RecordsOptions{}),
		"Configure": call(release.Configure, release.ConfigureOptions{}), "Prune": call(release.Prune, release.PruneOptions{}),
		"Sources": from(release.Sources{}), "Lock": from(release.Lock("")), "Replica": from(release.Replica("")), "Media": from(release.Media{}),
	} {
		problems, _ := errors.AsType[payload.Problems](verb(t.Context()))
		if len(problems) != 1 || problems[0].Severity != payload.BadInput || problems[0].Code != "usage" {
			t.Errorf("%s: got %#v", name, problems)
		}
	}
	if entries, err := os.ReadDir("."); err != nil || len(entries) > 0 {
		t.Errorf("the working directory has %v: %v", entries, err)
	}
}

func TestAnImageWithoutAnOriginHasAPlaceInMessages(t *testing.T) {
	sources := release.Sources{Images: []release.Image{{Ref: must(payload.ParseRef("quay.io/shop/web:1"))}}}
	found := must(release.Find(t.Context(), release.FindOptions{Input: release.Input{From: sources}}))
	if got := found.Images[0].Problem(payload.Failure, "", "gone", "").Error(); got != "Sources.Images: quay.io/shop/web:1: gone" {
		t.Errorf("got %q", got)
	}
}
