package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v4"

	"github.com/relmirror/relmirror/payload"
)

// FileName is the usual name of the configuration file. No file is read unless --config names it.
const FileName = "relmirror.yaml"

// formatVersion is the newest version of relmirror.yaml that this release reads. A file without one has version 1.
const formatVersion = 1

// Load reads configuration files, and merges them in order: lists are joined, and a later file wins where two set the
// same value. Its error is a [payload.Problems] with every mistake in the files.
func Load(paths ...string) (Settings, error) {
	var settings Settings
	var problems payload.Problems
	for _, path := range paths {
		if slices.ContainsFunc(settings.Files, func(read string) bool { return filepath.Clean(read) == filepath.Clean(path) }) {
			continue
		}
		// Of these rules the first that matches wins, so the later file's go first.
		earlier := settings
		settings.Map, settings.Substitute, settings.Rules = nil, nil, nil
		d := &decoder{file: path}
		d.load(&settings)
		// Beside another file, one that a failed export left empty would go unnoticed.
		if len(paths) > 1 && !d.hasContent && len(d.problems) == 0 {
			d.notes = append(d.notes, payload.Problem{Severity: payload.Warning, Code: codeUnused, Origins: []payload.Origin{{File: path}}, Message: "the file is empty, so it changes no setting"})
		}
		settings.Map, settings.Rules = append(settings.Map, earlier.Map...), append(settings.Rules, earlier.Rules...)
		settings.Substitute = append(settings.Substitute, earlier.Substitute...)
		settings.Files, settings.Notes = append(settings.Files, path), append(settings.Notes, d.notes...)
		problems = append(problems, d.problems...)
	}
	if len(problems) > 0 {
		return settings, problems
	}
	return settings, nil
}

// load adds the decoder's file to s.
func (d *decoder) load(s *Settings) {
	text := d.read()
	d.settings(d.parse(text), s)
	if at := noBreakSpace.FindIndex(text); at != nil {
		line := 1 + bytes.Count(text[:at[0]], []byte("\n"))
		for i := range d.problems {
			d.problems[i].Hint = fmt.Sprintf("line %d has a no-break space (U+00A0), as text copied from a web page does: replace each with a space", line)
		}
	}
}

// noBreakSpace matches a no-break space where YAML needs a space. That is the likely cause of any mistake in the file.
var noBreakSpace = regexp.MustCompile(`(?m)^[ -]*(?:\w+: *)?\x{a0}`)

func (d *decoder) settings(root *yaml.Node, s *Settings) {
	if root == nil {
		return
	}
	d.hasContent = true
	if isImageSet(root) {
		d.imageSet(root, s)
		return
	}
	s.HasOwnFile = true
	if version := lookup(root, "formatVersion"); version != nil {
		if n, _ := strconv.Atoi(version.Value); n > formatVersion {
			d.fail(version, fmt.Sprintf("format %d is %v", n, payload.ErrNewerFormat), "")
			return
		}
	}
	d.decode(root, reflect.ValueOf(s).Elem())
	if graph := lookup(root, "graph"); graph != nil {
		s.GraphOrigin = payload.Origin{File: filepath.Base(d.file), Line: graph.Line}
	}
}

// read returns the file's text, or nil if it is unreadable.
func (d *decoder) read() []byte {
	data, err := os.ReadFile(d.file)
	if err != nil {
		d.fail(nil, "cannot be read: "+errors.Unwrap(err).Error(), "check the path given to --config")
		return nil
	}
	if data, err = payload.CheckedText(data); err != nil {
		d.fail(nil, err.Error(), "")
		return nil
	}
	return data
}

// parse returns the text's one document, or nil if it is empty or not valid.
func (d *decoder) parse(data []byte) *yaml.Node {
	var root *yaml.Node
	for documents := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		switch err := documents.Decode(&doc); {
		case errors.Is(err, io.EOF):
			return root
		case err != nil:
			d.failSyntax(err)
			return nil
		case len(doc.Content) == 0 || isNull(doc.Content[0]):
		case root != nil:
			d.fail(doc.Content[0], "a second YAML document starts here, and a settings file can have only one", "remove the --- line, or move the second document to a file of its own and repeat -c")
			return nil
		default:
			root = doc.Content[0]
		}
	}
}

func (d *decoder) failSyntax(err error) {
	at, message := &yaml.Node{}, err.Error()
	if load, ok := errors.AsType[*yaml.LoadError](err); ok {
		at.Line, message = load.Mark.Line, load.Message
	}
	d.fail(at, "not valid YAML: "+message, "check the indentation (spaces, no tabs) and quotes on that line and the one before")
}

func lookup(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; mapping.Kind == yaml.MappingNode && i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1]
		}
	}
	return nil
}
