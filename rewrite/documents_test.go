package rewrite_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan"
	"github.com/relmirror/relmirror/rewrite"
)

func rewriteText(ctx context.Context, text string, layout payload.Layout, opts scan.Options) ([]payload.Document, payload.Problems) {
	found := must(scan.Scan(context.WithoutCancel(ctx), []payload.Document{{Path: "a.yaml", Data: []byte(text)}}, opts))
	inv := &payload.Inventory{Images: found.Images()}
	return rewrite.Documents(ctx, found, inv, payload.NewRenamer(inv, mirror("m.test/k8s", layout), payload.PinTag), payload.Limits{})
}

const twoImages = "apiVersion: v1\nkind: Pod\nspec:\n  containers:\n  - image: nginx:1 # not nginx:1\n  extra: quay.io/a/b:2\n  image: quay.io/a/c:3\n"

func TestDocuments(t *testing.T) {
	docs, problems := rewriteText(t.Context(), twoImages, payload.LayoutHost, scan.Options{})
	want := strings.NewReplacer("image: nginx", "image: m.test/k8s/docker.io/library/nginx", "quay.io", "m.test/k8s/quay.io").Replace(twoImages)
	if len(docs) != 1 || string(docs[0].Data) != want {
		t.Errorf("got %q, want %q", docs, want)
	}
	if len(problems) != 1 || problems[0].Severity != payload.Note {
		t.Errorf("got %v, want a note about the comment", problems)
	}
}

// The rule stands for a mistake in the scanner: the inventory does not record it, so the proof does not know it.
func TestDocumentsCatchesWhatTheScannerMissed(t *testing.T) {
	blind := scan.Options{Rules: []payload.Rule{{Path: "spec.extra", Is: payload.IsNotImage}}}
	_, problems := rewriteText(t.Context(), twoImages, payload.LayoutPath, blind)
	if last := problems[len(problems)-1]; last.Severity != payload.Finding || !strings.HasPrefix(last.Error(), "a.yaml:6: quay.io/a/b:2: ") {
		t.Errorf("got %v, want a finding on line 6", problems)
	}
}

func TestDocumentsReportsOneCauseOnce(t *testing.T) {
	fixedTag := scan.Options{Rules: []payload.Rule{{Path: "agent", Join: "{from}:stable"}}}
	_, problems := rewriteText(t.Context(), "agent:\n  from: quay.io/a/b\n", payload.LayoutFlat, fixedTag)
	if len(problems) != 1 || problems[0].Code != scan.CodeNotRewritable {
		t.Errorf("got %v, want only the rewriter's finding", problems)
	}
}

func TestDocumentsStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if docs, problems := rewriteText(ctx, twoImages, payload.LayoutPath, scan.Options{}); docs != nil || !errors.Is(problems, context.Canceled) {
		t.Errorf("got %d documents and %v", len(docs), problems)
	}
}
