package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// showChanges prints the lines that differ between the files of two
// directories, and returns the new ones.
func showChanges(oldDir, newDir string) (string, error) {
	files, err := os.ReadDir(oldDir)
	if err != nil {
		return "", err
	}
	var changed []string
	for _, file := range files {
		before, errBefore := readLines(filepath.Join(oldDir, file.Name()))
		after, errAfter := readLines(filepath.Join(newDir, file.Name()))
		if err := errors.Join(errBefore, errAfter); err != nil {
			return "", err
		}
		if len(before) != len(after) {
			return "", fmt.Errorf("%s went from %d lines to %d", file.Name(), len(before), len(after))
		}
		for i := range before {
			if before[i] != after[i] {
				fmt.Printf("%s:%d\n  - %s\n  + %s\n", file.Name(), i+1, strings.TrimSpace(before[i]), strings.TrimSpace(after[i]))
				changed = append(changed, after[i])
			}
		}
	}
	return strings.Join(changed, "\n"), nil
}

func readLines(path string) ([]string, error) {
	content, err := os.ReadFile(path)
	return strings.Split(string(content), "\n"), err
}
