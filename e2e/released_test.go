package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
)

// releasedDir has a folder for each release, with what that release wrote. Nothing in such a folder is ever edited.
const releasedDir = "testdata/released"

// folderToStore returns the folder that `make baseline` is filling, or "" in an ordinary run.
func folderToStore() string {
	if release := os.Getenv("STORE_RELEASE"); release != "" {
		return filepath.Join(releasedDir, release)
	}
	return ""
}

// eachRelease runs a subtest with the absolute path of each release's folder.
func eachRelease(t *testing.T, test func(t *testing.T, dir string)) {
	schemas, err := filepath.Glob(releasedDir + "/*/relmirror.schema.json")
	if err != nil || len(schemas) == 0 {
		t.Fatalf("no release below %s: %v", releasedDir, err)
	}
	for _, schema := range schemas {
		dir, err := filepath.Abs(filepath.Dir(schema))
		if err != nil {
			t.Fatal(err)
		}
		t.Run(filepath.Base(dir), func(t *testing.T) { test(t, dir) })
	}
}

func parseJSON[T any](t *testing.T, text string) T {
	t.Helper()
	var value T
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return value
}

// walkJSON visits a decoded value and everything in it. The items of a list share one path, as in .images[].digest.
func walkJSON(path string, value any, visit func(path string, value any)) {
	visit(path, value)
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			walkJSON(path+"."+key, child, visit)
		}
	case []any:
		for _, child := range value {
			walkJSON(path+"[]", child, visit)
		}
	}
}

// wantJSONKept describes each value of two JSON documents, and wants every description of stored in today too.
// Values that are null, or that describe gives "" for, are left out.
func wantJSONKept(t *testing.T, name, stored, today string, describe func(value any) string) {
	t.Helper()
	descriptions := func(text string) map[string]bool {
		all := map[string]bool{}
		walkJSON("", parseJSON[any](t, text), func(path string, value any) {
			if description := describe(value); value != nil && description != "" {
				all[path+": "+description] = true
			}
		})
		return all
	}
	have := descriptions(today)
	for description := range descriptions(stored) {
		if !have[description] {
			t.Errorf("the stored %s has %s, and today's does not", name, description)
		}
	}
}
