package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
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
	root := d.parse()
	if root == nil {
		return Settings{File: path}, d.err()
	}
	if isImageSet(root) {
		settings := d.imageSet(root)
		return settings, d.err()
	}
	if version := lookup(root, "formatVersion"); version != nil {
		if n, _ := strconv.Atoi(version.Value); n > formatVersion {
			d.fail(version, fmt.Sprintf("format %d is %v", n, payload.ErrNewerFormat), "")
			return Settings{}, d.err()
		}
	}
	settings := Settings{File: path}
	d.decode(root, reflect.ValueOf(&settings).Elem())
	return settings, d.err()
}

// parse returns the file's one document, or nil if it is empty or unreadable.
func (d *decoder) parse() *yaml.Node {
	data, err := os.ReadFile(d.file)
	if err != nil {
		d.fail(nil, "cannot be read: "+errors.Unwrap(err).Error(), "check the path given to --config")
		return nil
	}
	if data, err = payload.CheckedText(data); err != nil {
		d.fail(nil, err.Error(), "")
		return nil
	}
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
