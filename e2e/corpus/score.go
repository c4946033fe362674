package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan"
	"github.com/relmirror/relmirror/rewrite"
)

type score struct {
	required, found, falseHits, upstream, unresolved int
	// faults fail the run, and remarks do not.
	faults, remarks []string
}

func (s *score) add(other score) {
	s.required += other.required
	s.found += other.found
	s.falseHits += other.falseHits
	s.upstream += other.upstream
	s.unresolved += other.unresolved
	s.faults = append(s.faults, other.faults...)
}

func (s *score) print(out io.Writer, name string) {
	fmt.Fprintf(out, "%-30s %3d of %3d found, %d false, %d left upstream, %d unresolved\n",
		name, s.found, s.required, s.falseHits, s.upstream, s.unresolved)
}

func (s *score) fault(format string, args ...any) {
	s.faults = append(s.faults, fmt.Sprintf(format, args...))
}

func scoreCase(ctx context.Context, dir string) (score, error) {
	var s score
	required, err := readLabels(filepath.Join(dir, "expected.txt"))
	if err != nil {
		return s, err
	}
	docs, err := readDocuments(os.DirFS(filepath.Join(dir, "input")))
	if err != nil {
		return s, err
	}
	results, unaccounted, err := scan.Release(ctx, scan.Options{}, docs)
	if err != nil {
		return s, err
	}
	problems := results[0].Problems()
	for _, u := range unaccounted {
		if !u.SettledBy(results[0].Images()) {
			problems = append(problems, u.Problem)
		}
	}
	s.faults = s.compare(results[0].Images(), required)
	s.count(problems)
	return s, s.checkRewriting(ctx, results[0])
}

// readLabels tells for each labelled image whether it is required.
func readLabels(file string) (map[string]bool, error) {
	data, err := os.ReadFile(file)
	required := map[string]bool{}
	for line := range strings.Lines(string(data)) {
		line, _, _ = strings.Cut(line, "#")
		if name, optional := strings.CutPrefix(strings.TrimSpace(line), "? "); name != "" {
			required[name] = !optional
		}
	}
	return required, err
}

func readDocuments(dir fs.FS) ([]payload.Document, error) {
	var docs []payload.Document
	err := fs.WalkDir(dir, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(dir, path)
		docs = append(docs, payload.Document{Path: path, Data: data})
		return err
	})
	return docs, err
}

// compare counts the images, and describes each false hit and each miss.
func (s *score) compare(images []payload.Image, required map[string]bool) (wrong []string) {
	reported := map[string]bool{}
	for _, img := range images {
		reported[img.Source.String()] = true
		if _, labelled := required[img.Source.String()]; !labelled {
			s.falseHits++
			wrong = append(wrong, fmt.Sprintf("false hit: %s: %s (%s)", img.Origins[0], img.Source, img.Origins[0].Why))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(required)) {
		if !required[name] {
			continue
		}
		if s.required++; reported[name] {
			s.found++
		} else {
			wrong = append(wrong, "missed: "+name)
		}
	}
	return wrong
}

// count counts the findings, and takes anything worse for a fault.
func (s *score) count(problems payload.Problems) {
	for _, p := range problems {
		switch p.Severity {
		case payload.BadInput, payload.Failure:
			s.fault("refused: %v", p)
		case payload.Finding:
			s.unresolved++
		}
	}
}

// checkRewriting rewrites with made-up digests, and looks for upstream with the scanner and with the proof.
func (s *score) checkRewriting(ctx context.Context, result *scan.Result) error {
	mirror, err := payload.ParseMirror("mirror.test/corpus")
	if err != nil {
		return err
	}
	inventory := &payload.Inventory{Images: result.Images()}
	for i, img := range inventory.Images {
		if img.Source.Digest == "" {
			inventory.Images[i].Digest = digest.FromString(img.Source.String())
		}
	}
	to := payload.NewRenamer(inventory, mirror, payload.PinBoth)
	docs, problems := result.Rewrite(ctx, to)
	for _, p := range append(problems, rewrite.Prove(ctx, docs, inventory, mirror, payload.Limits{})...) {
		if p.Severity >= payload.Finding {
			s.upstream++
			s.fault("after rewriting: %v", p)
		}
	}
	again, err := scan.Scan(ctx, docs, scan.Options{})
	if err != nil {
		return err
	}
	for _, img := range again.Images() {
		if !mirror.Holds(img.Source.Repo) {
			s.upstream++
			s.fault("still upstream: %s: %s", img.Origins[0], img.Source)
		}
	}
	twice, _ := again.Rewrite(ctx, to) // Its problems are those of the first time.
	if !slices.EqualFunc(docs, twice, func(a, b payload.Document) bool { return bytes.Equal(a.Data, b.Data) }) {
		s.fault("rewriting twice differs from rewriting once")
	}
	return nil
}
