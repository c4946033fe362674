// Command corpus scores the scanner on labelled manifests.
//
//	go run ./e2e/corpus [-installs] DIR
//
// DIR holds a folder for each case, with the manifests in input/ and their images in expected.txt, one
// a line. "#" starts a comment, and "? " marks an image that may be reported or not. Each case is also
// rewritten, and searched for what still points upstream. The exit status is 1 short of a perfect score.
//
// With -installs, each case is what a user installs, and expected.txt has all that the install pulls. The sources
// are the entries of input/, or those on a line "# sources: A B". Some names are in no source, so a miss is a fault
// only if relmirror rewrite would exit 0, and a finding is a fault if nothing is missing.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
)

func main() {
	installs := flag.Bool("installs", false, "score whole installs, where a finding excuses a miss")
	if flag.Parse(); flag.NArg() != 1 {
		fmt.Fprintln(os.Stderr, "usage: corpus [-installs] DIR")
		os.Exit(2)
	}
	scorer := scoreCase
	if *installs {
		scorer = scoreInstall
	}
	if err := run(context.Background(), flag.Arg(0), scorer, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "corpus:", err)
		os.Exit(1)
	}
}

var errImperfect = errors.New("the score is not perfect")

func run(ctx context.Context, dir string, scorer func(context.Context, string) (score, error), out io.Writer) error {
	labels, err := filepath.Glob(filepath.Join(dir, "*", "expected.txt"))
	if err != nil || len(labels) == 0 {
		return fmt.Errorf("%s holds no CASE/expected.txt", dir)
	}
	var total score
	for _, file := range labels {
		s, err := scorer(ctx, filepath.Dir(file))
		if err != nil {
			return fmt.Errorf("%s: %w", filepath.Dir(file), err)
		}
		s.print(out, filepath.Base(filepath.Dir(file)))
		for _, line := range slices.Concat(s.remarks, s.faults) {
			fmt.Fprintln(out, "    "+line)
		}
		total.add(s)
	}
	total.print(out, fmt.Sprintf("total (%d cases)", len(labels)))
	if len(total.faults) > 0 {
		return errImperfect
	}
	return nil
}
