package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/rogpeppe/go-internal/diff"
)

// CompareTrees reports every file that two directories do not have in common,
// byte for byte.
func CompareTrees(dirA, dirB string) error {
	a, errA := readTree(dirA)
	b, errB := readTree(dirB)
	if err := errors.Join(errA, errB); err != nil {
		return err
	}
	var differences []error
	for _, name := range slices.Sorted(maps.Keys(a)) {
		if other, ok := b[name]; !ok {
			differences = append(differences, fmt.Errorf("only in %s: %s", dirA, name))
		} else if patch := diff.Diff(dirA+"/"+name, a[name], dirB+"/"+name, other); patch != nil {
			differences = append(differences, fmt.Errorf("%.4000s", patch))
		}
		delete(b, name)
	}
	for _, name := range slices.Sorted(maps.Keys(b)) {
		differences = append(differences, fmt.Errorf("only in %s: %s", dirB, name))
	}
	return errors.Join(differences...)
}

func readTree(dir string) (map[string][]byte, error) {
	tree, files := os.DirFS(dir), map[string][]byte{}
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name], err = fs.ReadFile(tree, name)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	return files, nil
}
