// Package audit checks the images of manifests, dumps and live clusters with an [Auditor], and compares live
// objects with their manifests in a [Comparison].
package audit

import (
	"bufio"
	"cmp"
	"context"
	"os"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/files"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/mirror/release/internal/source/local"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/cluster"
)

// ReadDumps streams those of paths that are dumps, which can be far larger than memory, and returns the others.
func ReadDumps(ctx context.Context, env source.Env, paths []string, visit func(payload.Object) error) (others []string, err error) {
	for _, name := range paths {
		isDump, err := readIfDump(ctx, env, name, visit)
		if err != nil {
			return nil, report.Unreadable(err)
		}
		if !isDump {
			others = append(others, name)
		}
	}
	return others, nil
}

// readIfDump ignores a file that cannot be opened: it is then read as a manifest, which reports the error.
func readIfDump(ctx context.Context, env source.Env, name string, visit func(payload.Object) error) (bool, error) {
	in := env.Files.Stdin()
	if name != files.Stdin {
		f := openRegular(name)
		if f == nil {
			return false, nil
		}
		defer f.Close()
		in = bufio.NewReader(f)
	}
	if head, _ := in.Peek(cluster.DumpHeadSize); !cluster.IsDump(head) {
		return false, nil
	}
	return true, cluster.ReadDump(ctx, name, in, env.Limits, visit)
}

// openRegular returns nil for what cannot be opened, and for a pipe, which can be read only once.
func openRegular(name string) *os.File {
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	f, _ := os.Open(name)
	return f
}

// Manifests are files, with charts and Kustomize trees rendered, under the names that the user knows them by.
type Manifests struct {
	Documents []payload.Document
	// Charts counts the charts among them.
	Charts int
}

// ReadManifests gathers each path by itself: nothing is written, so two may well have one name.
func ReadManifests(ctx context.Context, env source.Env, paths []string, rep *report.Report) (m Manifests, err error) {
	for _, path := range paths {
		gathered, err := source.Gather(ctx, env, local.Path(path))
		if err != nil {
			return m, err
		}
		rep.Add(gathered.Problems...)
		m.Charts += len(gathered.Charts)
		names := gathered.Names()
		for _, doc := range slices.Concat(source.Documents(gathered.Files), gathered.Rendered()) {
			doc.Path = cmp.Or(names[doc.Path], doc.Path)
			m.Documents = append(m.Documents, doc)
		}
	}
	return m, nil
}

// Objects parses the manifests. What does not parse is bad input, unless its name says that it is no manifest.
func (m Manifests) Objects(rep *report.Report) (all []payload.Object) {
	for _, doc := range m.Documents {
		objects, problems := cluster.Objects(doc)
		name := strings.ToLower(doc.Path)
		isManifest := name == files.Stdin || slices.ContainsFunc([]string{".yaml", ".yml", ".json"}, func(ext string) bool { return strings.HasSuffix(name, ext) })
		for _, p := range problems {
			if !isManifest {
				p.Severity, p.Code = payload.Warning, codeNotCompared
			}
			rep.Add(p)
		}
		all = append(all, objects...)
	}
	return all
}
