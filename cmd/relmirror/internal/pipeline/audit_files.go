package pipeline

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"os"
	"slices"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/config"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/cluster"
)

// readDumps streams those of the sources that are dumps, which can be far larger than memory, and returns the others.
func (r *Run) readDumps(ctx context.Context, visit func(payload.Object) error) (others []config.Path, err error) {
	for _, source := range r.Sources {
		isDump, err := r.readIfDump(ctx, string(source), visit)
		if err != nil {
			return nil, badInput(err)
		}
		if !isDump {
			others = append(others, source)
		}
	}
	return others, nil
}

func (r *Run) readIfDump(ctx context.Context, name string, visit func(payload.Object) error) (bool, error) {
	var in *bufio.Reader
	if name == "-" {
		in = bufio.NewReader(r.Stdin)
		r.Stdin = in
	} else if f := openRegular(name); f != nil {
		defer f.Close()
		in = bufio.NewReader(f)
	} else {
		return false, nil
	}
	// An error comes again when the file is read as any other.
	if head, _ := in.Peek(cluster.DumpHeadSize); !cluster.IsDump(head) {
		return false, nil
	}
	return true, cluster.ReadDump(ctx, name, in, r.Limits.Effective(), visit)
}

// openRegular returns nil for what cannot be opened, and for a pipe, which looking into would use up.
func openRegular(name string) io.ReadCloser {
	if info, err := os.Stat(name); err == nil && info.Mode().IsRegular() {
		if f, err := os.Open(name); err == nil {
			return f
		}
	}
	return nil
}

// readManifests returns the files under sources, with charts and Kustomize trees rendered, under the names
// that the user knows them by.
func (a *audit) readManifests(ctx context.Context, sources []config.Path) ([]payload.Document, error) {
	// Each source is gathered by itself: nothing is written, so two may well have one name.
	defer func(inputs config.Inputs) { a.Inputs, a.given = inputs, nil }(a.Inputs)
	var all []payload.Document
	for _, source := range sources {
		a.Inputs, a.given = config.Inputs{Sources: []config.Path{source}}, nil
		rel := &release{}
		if err := a.gather(ctx, rel); err != nil {
			return nil, err
		}
		// Helm's options may be meant for another source.
		a.problems = slices.DeleteFunc(a.problems, func(p payload.Problem) bool { return p.Code == codeUnused })
		for i := range rel.sources.Charts {
			chart := &rel.sources.Charts[i]
			chart.Namespace, a.sawChart = cmp.Or(chart.Namespace, a.home), true
		}
		rendered, _ := a.render(ctx, rel)
		for _, doc := range slices.Concat(rel.sources.Documents, rendered) {
			doc.Path = cmp.Or(a.given[doc.Path], doc.Path)
			all = append(all, doc)
		}
	}
	return all, nil
}
