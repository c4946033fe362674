package main

import (
	"encoding"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/mirror/release"
	"github.com/relmirror/relmirror/payload"
)

var results = map[string]reflect.Type{
	"list":     reflect.TypeFor[payload.Inventory](),
	"sync":     reflect.TypeFor[release.SyncResult](),
	"rewrite":  reflect.TypeFor[rewriteReport](),
	"pack":     reflect.TypeFor[release.PackResult](),
	"serve":    reflect.TypeFor[release.ServeResult](),
	"report":   reflect.TypeFor[release.ReportResult](),
	"verify":   reflect.TypeFor[release.VerifyResult](),
	"audit":    reflect.TypeFor[release.AuditResult](),
	"diff":     reflect.TypeFor[release.DiffResult](),
	"releases": reflect.TypeFor[release.RecordsResult](),
	"config":   reflect.TypeFor[release.ConfigureResult](),
	"prune":    reflect.TypeFor[release.PruneResult](),
}

// jsonFields returns the fields that encoding/json writes for a struct.
func jsonFields(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	for _, f := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if name == "" && !f.Anonymous {
			name = f.Name
		}
		if f.IsExported() && name != "" && name != "-" {
			fields[name] = f.Type
		}
	}
	return fields
}

// collectObjects adds the sorted fields of each JSON object in t under its path. What is in a lock is left to the lock's format.
func collectObjects(objects map[string][]string, path string, t reflect.Type) {
	switch {
	case t.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
	case t.Kind() == reflect.Pointer:
		collectObjects(objects, path, t.Elem())
	case t.Kind() == reflect.Slice:
		collectObjects(objects, path+"[]", t.Elem())
	case t.Kind() == reflect.Struct:
		fields := jsonFields(t)
		objects[path] = slices.Sorted(maps.Keys(fields))
		if t == reflect.TypeFor[payload.Inventory]() {
			return
		}
		for name, field := range fields {
			collectObjects(objects, path+"."+name, field)
		}
	}
}

var (
	codeSpan = regexp.MustCompile("`([^`]+)`")
	aside    = regexp.MustCompile(`\([^)]*\)`)
)

// documentedObjects reads the tables of the report. A row has paths, then fields with remarks in brackets.
// A path that starts with * stands for each that ends in the rest.
func documentedObjects(t *testing.T) map[string][]string {
	page, err := os.ReadFile("../../docs/output.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(page), "## The JSON report")
	rows := map[string][]string{}
	for line := range strings.Lines(section) {
		cells := strings.Split(line, "|")
		if len(cells) != 4 {
			continue
		}
		var fields []string
		for _, span := range codeSpan.FindAllStringSubmatch(aside.ReplaceAllString(cells[2], ""), -1) {
			fields = append(fields, strings.TrimSuffix(span[1], "[]"))
		}
		slices.Sort(fields)
		for _, path := range codeSpan.FindAllStringSubmatch(cells[1], -1) {
			rows[path[1]] = fields
		}
	}
	return rows
}

func TestEveryFieldOfTheReportIsDocumented(t *testing.T) {
	objects := map[string][]string{}
	collectObjects(objects, "output", reflect.TypeFor[report[int]]())
	for _, cmd := range new(app).root().Commands() {
		result, known := results[cmd.Name()]
		if reports := cmd.Flags().Lookup("output") != nil; reports != known {
			t.Errorf("%s has -o: %t; is in results: %t", cmd.Name(), reports, known)
		} else if known {
			collectObjects(objects, cmd.Name(), result)
		}
	}
	rows := documentedObjects(t)
	unused := maps.Clone(rows)
	for path, fields := range objects {
		row := path
		if dot := strings.LastIndex(path, "."); rows[row] == nil && dot >= 0 {
			row = "*" + path[dot:]
		}
		delete(unused, row)
		if !slices.Equal(rows[row], fields) {
			t.Errorf("%s has the fields %v, and docs/output.md gives %v", path, fields, rows[row])
		}
	}
	for row := range unused {
		t.Errorf("docs/output.md describes %s, which no report has", row)
	}
}
