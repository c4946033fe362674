package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/relmirror/relmirror/mirror/release"
	"github.com/relmirror/relmirror/payload"
)

// scoreInstall scores a case as the commands list and rewrite see it, with its charts rendered and its kustomizations built.
func scoreInstall(ctx context.Context, dir string) (score, error) {
	var s score
	required, err := readLabels(filepath.Join(dir, "expected.txt"))
	if err != nil {
		return s, err
	}
	paths, err := sourcesOf(dir)
	if err != nil {
		return s, err
	}
	input := release.Input{From: release.Sources{Paths: paths}}
	found, err := release.Find(ctx, release.FindOptions{Input: input})
	if err != nil {
		return s, err
	}
	s.remarks = s.compare(found.Images, required)

	scratch, err := os.MkdirTemp("", "corpus")
	if err != nil {
		return s, err
	}
	defer os.RemoveAll(scratch)
	_, err = release.Rewrite(ctx, release.RewriteOptions{Input: input, Target: release.Target{To: "mirror.test/corpus"}, Out: filepath.Join(scratch, "out")})
	problems := payload.AsProblems(err, payload.Failure, "failed")
	s.count(problems)
	switch complete := s.found == s.required; {
	case complete && s.unresolved > 0:
		s.fault("complete, and exits 3: %v", problems)
	case !complete && s.unresolved == 0:
		s.fault("incomplete, and exits 0")
	}
	return s, nil
}

// sourcesOf returns the paths that a user would name.
func sourcesOf(dir string) ([]string, error) {
	labels, err := os.ReadFile(filepath.Join(dir, "expected.txt"))
	if err != nil {
		return nil, err
	}
	var paths []string
	for line := range strings.Lines(string(labels)) {
		if names, found := strings.CutPrefix(line, "# sources:"); found {
			for name := range strings.FieldsSeq(names) {
				paths = append(paths, filepath.Join(dir, "input", name))
			}
		}
	}
	if paths != nil {
		return paths, nil
	}
	return filepath.Glob(filepath.Join(dir, "input", "*"))
}
