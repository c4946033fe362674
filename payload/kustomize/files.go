package kustomize

import (
	"bytes"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/kustomize/kyaml/openapi"

	"github.com/relmirror/relmirror/payload"
)

// localFiles is the disk as a build sees it. Kustomize has no switch for downloads and Git clones, so a
// file that would cause one is withheld from it.
type localFiles struct {
	filesys.FileSystem
	cancelled func() error
	dir, root string // the tree as the caller named it, and resolved
	read      map[string]bool
	refused   payload.Problems
	// setsSchema is set once a kustomization may have replaced Kustomize's OpenAPI schema.
	setsSchema bool
}

func (f *localFiles) ReadFile(name string) ([]byte, error) {
	if err := f.cancelled(); err != nil {
		return nil, err
	}
	data, err := f.FileSystem.ReadFile(name)
	if err != nil {
		return nil, err
	}
	f.read[name] = true
	isKustomization := IsKustomization(name)
	if isKustomization && !f.setsSchema && bytes.Contains(bytes.ToLower(payload.Text(data)), []byte("openapi")) {
		f.setsSchema = true
		openapi.ResetOpenAPI()
	}
	if isKustomization || bytes.Contains(data, []byte(konfig.BuiltinPluginApiVersion)) {
		f.inspect(name, data, isKustomization)
	}
	if len(f.refused) > 0 {
		return nil, f.refused
	}
	return data, nil
}

// inspect looks through a kustomization, or through the configurations of built-in plugins in any other file.
func (f *localFiles) inspect(file string, data []byte, isKustomization bool) {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var doc yaml.Node
		if decoder.Decode(&doc) != nil {
			return // Kustomize reports syntax errors itself.
		}
		var head struct {
			APIVersion string `yaml:"apiVersion"`
		}
		if isKustomization || (doc.Decode(&head) == nil && head.APIVersion == konfig.BuiltinPluginApiVersion) {
			f.inspectNode(file, "", &doc)
		}
	}
}

// pathFields are the fields, in lower case, whose values Kustomize loads.
var pathFields = []string{
	"resources", "bases", "components", "crds", "configurations", "generators", "transformers", "validators",
	"patchesstrategicmerge", "path", "paths", "files", "env", "envs", "targetfilepath",
}

// textFields hold the user's own keys, which may be spelled like a path field.
var textFields = []string{"commonannotations", "commonlabels", "annotations", "labels", "metadata"}

func (f *localFiles) inspectNode(file, field string, node *yaml.Node) {
	switch {
	case slices.Contains(textFields, field):
	case (field == "helmcharts" || field == "helmchartinflationgenerator") && len(node.Content) > 0:
		f.refuse(file, node, "helmCharts needs the helm program, which relmirror does not run",
			"give the chart to relmirror with --chart, or give it the output of: kustomize build --enable-helm")
	case node.Kind == yaml.MappingNode:
		for pair := range slices.Chunk(node.Content, 2) {
			f.inspectNode(file, strings.ToLower(pair[0].Value), pair[1])
		}
	case node.Kind == yaml.AliasNode:
		for _, item := range append([]*yaml.Node{node.Alias}, node.Alias.Content...) {
			f.inspectPath(file, field, item)
		}
	case node.Kind == yaml.ScalarNode:
		f.inspectPath(file, field, node)
	default:
		for _, item := range node.Content {
			f.inspectNode(file, field, item)
		}
	}
}

// remote matches what Kustomize downloads or clones: a URL, Git's user@host form, or a path on GitHub.
var remote = regexp.MustCompile(`(?i)^(git::)?(https?:|(ssh|file)://|[a-z][a-z0-9-]*@|github\.com[/:])`)

func (f *localFiles) inspectPath(file, field string, node *yaml.Node) {
	if !slices.Contains(pathFields, field) {
		return
	}
	path := node.Value
	if strings.Contains(path, "apiVersion") { // a plugin's configuration, written inline
		f.inspect(file, []byte(path), false)
	}
	if _, source, named := strings.Cut(path, "="); named && field == "files" {
		path = source
	}
	if remote.MatchString(path) && !f.isFile(filepath.Join(filepath.Dir(file), path)) {
		f.refuse(file, node, fmt.Sprintf("%s is remote, and relmirror builds from local files only", payload.HidePasswords(path)),
			`copy it into the tree with "kustomize localize", or give relmirror the output of "kustomize build"`)
	}
}

func (f *localFiles) isFile(name string) bool { return f.Exists(name) && !f.IsDir(name) }

func (f *localFiles) refuse(file string, node *yaml.Node, message, hint string) {
	if relative, err := filepath.Rel(f.root, file); err == nil {
		file = filepath.Join(f.dir, relative)
	}
	f.refused = append(f.refused, payload.Problem{
		Severity: payload.BadInput, Code: payload.CodeUnreadable, Message: message, Hint: hint,
		Origins: []payload.Origin{{File: filepath.ToSlash(file), Line: node.Line}},
	})
}
