// Command corpus scores the scanner on labelled manifests.
//
//	go run ./e2e/corpus DIR
//
// DIR holds a folder for each case, with the manifests in input/ and their images in expected.txt, one
// a line. "#" starts a comment, and "? " marks an image that may be reported or not. Each case is also
// rewritten, and searched for what still points upstream. The exit status is 1 short of a perfect score.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: corpus DIR")
		os.Exit(2)
	}
	if err := run(context.Background(), os.Args[1], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "corpus:", err)
		os.Exit(1)
	}
}

var errImperfect = errors.New("the score is not perfect")

func run(ctx context.Context, dir string, out io.Writer) error {
	labels, err := filepath.Glob(filepath.Join(dir, "*", "expected.txt"))
	if err != nil || len(labels) == 0 {
		return fmt.Errorf("%s holds no CASE/expected.txt", dir)
	}
	var total score
	for _, file := range labels {
		s, err := scoreCase(ctx, filepath.Dir(file))
		if err != nil {
			return fmt.Errorf("%s: %w", filepath.Dir(file), err)
		}
		s.print(out, filepath.Base(filepath.Dir(file)))
		for _, fault := range s.faults {
			fmt.Fprintln(out, "    "+fault)
		}
		total.add(s)
	}
	total.print(out, fmt.Sprintf("total (%d cases)", len(labels)))
	if len(total.faults) > 0 {
		return errImperfect
	}
	return nil
}
