package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"regexp"
	"strconv"

	"go.yaml.in/yaml/v4"

	"github.com/relmirror/relmirror/payload"
)

// FileName is the usual name of the configuration file. No file is read unless --config names it.
const FileName = "relmirror.yaml"

// formatVersion is the newest version of relmirror.yaml that this release reads. A file without one has version 1.
const formatVersion = 1

// Load reads a configuration file. Its error is a [payload.Problems] with every mistake in the file.
func Load(path string) (Settings, error) {
	d := &decoder{file: path}
	text := d.read()
	settings := d.settings(d.parse(text))
	if at := noBreakSpace.FindIndex(text); at != nil {
		line := 1 + bytes.Count(text[:at[0]], []byte("\n"))
		for i := range d.problems {
			d.problems[i].Hint = fmt.Sprintf("line %d has a no-break space (U+00A0), as text copied from a web page does: replace each with a space", line)
		}
	}
	return settings, d.err()
}

// noBreakSpace matches a no-break space where YAML needs a space. That is the likely cause of any mistake in the file.
var noBreakSpace = regexp.MustCompile(`(?m)^[ -]*(?:\w+: *)?\x{a0}`)

func (d *decoder) settings(root *yaml.Node) Settings {
	if root == nil {
		return Settings{File: d.file}
	}
	if isImageSet(root) {
		return d.imageSet(root)
	}
	if version := lookup(root, "formatVersion"); version != nil {
		if n, _ := strconv.Atoi(version.Value); n > formatVersion {
			d.fail(version, fmt.Sprintf("format %d is %v", n, payload.ErrNewerFormat), "")
			return Settings{}
		}
	}
	settings := Settings{File: d.file}
	d.decode(root, reflect.ValueOf(&settings).Elem())
	return settings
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
			d.fail(doc.Content[0], "a second YAML document", "put all settings in one document")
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
