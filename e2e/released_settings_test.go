package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"sigs.k8s.io/yaml"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

// A settingsSchema is the part of JSON Schema that names keys and fixed words.
type settingsSchema struct {
	Enum       []string
	Items      *settingsSchema
	Properties map[string]settingsSchema
	AnyOf      []settingsSchema
}

// collect adds the path of each key, and "PATH: WORD" for each fixed word.
func (s settingsSchema) collect(keys map[string]bool, path string) {
	keys[path] = true
	for _, word := range s.Enum {
		keys[path+": "+word] = true
	}
	for key, property := range s.Properties {
		property.collect(keys, path+"."+key)
	}
	for _, form := range s.AnyOf {
		form.collect(keys, path)
	}
	if s.Items != nil {
		s.Items.collect(keys, path)
	}
}

// The files in testdata/settings use every key of every release's schema between them, and must all be accepted.
func TestReleasedSettingsAreAccepted(t *testing.T) {
	t.Parallel()
	files, errFiles := filepath.Glob("testdata/settings/*.yaml")
	published, errSchema := jsonschema.NewCompiler().Compile("../docs/relmirror.schema.json")
	if errFiles != nil || errSchema != nil {
		t.Fatal(errFiles, errSchema)
	}
	user := cli.New(t, lab.New(t))
	user.Write("lock.json", fileText(t, "testdata/record-1/lock.json"))
	// diff reads the whole file, and acts on next to none of it.
	load := func(code int, settings string) {
		user.Want(code, "diff", "lock.json", "lock.json", "-c", user.Write("relmirror.yaml", settings))
	}
	used := map[string]bool{}
	for _, file := range files {
		text := fileText(t, file)
		load(0, text)
		load(2, text+"noSuchKey: true\n")

		var settings any
		if err := yaml.Unmarshal([]byte(text), &settings); err != nil {
			t.Fatal(err)
		}
		if err := published.Validate(settings); err != nil {
			t.Errorf("today's schema refuses %s: %v", file, err)
		}
		walkJSON("", settings, func(path string, value any) {
			path = strings.ReplaceAll(path, "[]", "")
			used[path], used[fmt.Sprint(path, ": ", value)] = true, true
		})
	}
	eachRelease(t, func(t *testing.T, dir string) {
		keys := map[string]bool{}
		parseJSON[settingsSchema](t, fileText(t, dir+"/relmirror.schema.json")).collect(keys, "")
		for key := range keys {
			if !used[key] {
				t.Errorf("no file in testdata/settings has %s: add a file that does", key)
			}
		}
	})
}
