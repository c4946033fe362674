// Package emit writes the files that send a node's pulls to the mirror, one format to a source file.
// [All] turns locks into a plan of routes, which each format expresses or declines.
package emit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v4"

	"github.com/relmirror/relmirror/payload"
)

// Codes of the notes about formats.
const (
	CodeOmitted   payload.Code = "format-omitted"
	CodeFallback  payload.Code = "fallback-possible"
	CodeSetup     payload.Code = "node-setup"
	CodeInstaller payload.Code = "openshift-installer"
)

// Options describe how nodes reach the mirror.
type Options struct {
	CA            []byte
	PlainHTTP     bool
	AllowFallback bool
	Nodes         []payload.NodeType
}

// A format writes some files. One without a node type follows from what is mirrored, whatever the nodes run.
type format struct {
	nodes payload.NodeType
	write func(*plan, *output)
}

var formats = []format{
	{"", mapping},
	{"", certificate},
	{payload.NodesOpenShift, mirrorSets},
	{payload.NodesOpenShift, contentSourcePolicy},
	{payload.NodesOpenShift, installConfig},
	{payload.NodesOpenShift, trustedCA},
	{"", signatures},
	{"", catalogs},
	{"", updateService},
	{payload.NodesCRIO, registriesConf},
	{payload.NodesContainerd, containerd},
	{payload.NodesK3s, k3s},
	{payload.NodesTalos, talos},
	{payload.NodesDocker, docker},
	{"", crossplane},
}

// All returns the files of every format that opts asks for and that can express locks.
func All(locks []*payload.Lock, opts Options) ([]payload.Document, payload.Problems) {
	p, problems := newPlan(locks, opts)
	for _, nodes := range opts.Nodes {
		problems = append(problems, payload.AsProblems(nodes.Validate(), payload.BadInput, payload.CodeUnreadable)...)
	}
	if problems.Worst() == payload.BadInput {
		return nil, problems
	}
	out := &output{problems: problems, nodesChosen: len(opts.Nodes) > 0}
	for _, f := range formats {
		if f.nodes == "" || !out.nodesChosen || slices.Contains(opts.Nodes, f.nodes) {
			f.write(p, out)
		}
	}
	if out.problems.Worst() >= payload.Failure {
		return nil, out.problems
	}
	return out.docs, out.problems
}

// output collects files and problems.
type output struct {
	docs     []payload.Document
	problems payload.Problems
	// nodesChosen is set if the user asked for each format that is written.
	nodesChosen bool
}

func (o *output) file(path string, data []byte) {
	o.docs = append(o.docs, payload.Document{Path: path, Data: data})
}

func (o *output) note(code payload.Code, message, hint string) {
	o.problems = append(o.problems, payload.Problem{Severity: payload.Note, Code: code, Message: message, Hint: hint})
}

// omit records that the formats at paths were left out. That is a warning if the user asked for them.
func (o *output) omit(paths string, why *limitation) {
	p := payload.Problem{Code: CodeOmitted, Message: fmt.Sprintf("did not write %s: %s", paths, why.reason), Hint: why.fix}
	if o.nodesChosen {
		p.Severity = payload.Warning
	}
	o.problems = append(o.problems, p)
}

// A limitation says why a format cannot express the mirror, and what the user can change.
type limitation struct{ reason, fix string }

// encoded adds body under a comment, unless err says that encoding it failed.
func (o *output) encoded(path, comment string, body []byte, err error) {
	if err != nil {
		o.problems = append(o.problems, payload.AsProblems(fmt.Errorf("encoding %s: %w", path, err), payload.Failure, CodeOmitted)...)
		return
	}
	var text bytes.Buffer
	for line := range strings.Lines(comment) {
		text.WriteString("# " + strings.TrimSuffix(line, "\n") + "\n")
	}
	o.file(path, append(text.Bytes(), body...))
}

func writeYAML[T any](o *output, path, comment string, documents ...T) {
	// One encoder for all documents would keep them all in memory.
	encoded, errs := make([][]byte, len(documents)), make([]error, len(documents))
	for i, document := range documents {
		encoded[i], errs[i] = dumpYAML(document)
	}
	o.encoded(path, comment, bytes.Join(encoded, []byte("---\n")), errors.Join(errs...))
}

func dumpYAML[T any](value T) ([]byte, error) {
	return yaml.Dump(value, yaml.WithV4Defaults(), yaml.WithLineWidth(-1))
}

func writeTOML[T any](o *output, path, comment string, document T) {
	body, err := toml.Marshal(document)
	o.encoded(path, comment, body, err)
}

func writeJSON[T any](o *output, path string, document T) {
	body, err := json.MarshalIndent(document, "", "  ")
	o.encoded(path, "", append(body, '\n'), err)
}

// An object is a Kubernetes object with a spec.
type object[Spec any] struct {
	APIVersion string   `yaml:"apiVersion"`
	Kind       string   `yaml:"kind"`
	Metadata   metadata `yaml:"metadata"`
	Spec       Spec     `yaml:"spec"`
}

type metadata struct {
	Name        string            `yaml:"name"`
	Namespace   string            `yaml:"namespace,omitempty"`
	Labels      map[string]string `yaml:"labels,omitempty"`
	Annotations map[string]string `yaml:"annotations,omitempty"`
}

type configMap struct {
	APIVersion string            `yaml:"apiVersion"`
	Kind       string            `yaml:"kind"`
	Metadata   metadata          `yaml:"metadata"`
	Data       map[string]string `yaml:"data,omitempty"`
	BinaryData map[string]string `yaml:"binaryData,omitempty"`
}

// ownedBy returns labels that select one owner's objects, so that those no longer emitted can be found.
func ownedBy(owner string) map[string]string {
	return map[string]string{"app.kubernetes.io/managed-by": "relmirror", "app.kubernetes.io/instance": owner}
}
