package chart

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/strvals"

	"github.com/relmirror/relmirror/mirror/release/internal/checkout"
	"github.com/relmirror/relmirror/mirror/release/internal/object"
)

// A Layer is some of a release's values. Later layers override earlier ones.
type Layer struct {
	// Value is a mapping of values or, if there is a Key, one setting's text. It may be absent.
	Value object.Value
	// Key makes the layer Key=Value, as for helm's --set or, with AsString, for --set-string.
	Key      string
	AsString bool
	// Text, if set, takes the place of Value's, for a controller that escapes or trims it.
	Text string
}

var escapeSetting = strings.NewReplacer(`\`, `\\`, `,`, `\,`, `[`, `\[`, `]`, `\]`, `{`, `\{`, `}`, `\}`)

// Literal returns the layer that sets a key to a text, whatever characters that has.
func Literal(key string, text object.Value) Layer {
	return Layer{Key: key, Value: text, Text: escapeSetting.Replace(text.String()), AsString: true}
}

var comma = regexp.MustCompile(`\\?,`)

// EscapeCommas keeps the commas in a setting's text from starting another setting.
func EscapeCommas(text string) string { return comma.ReplaceAllLiteralString(text, `\,`) }

// Layers returns a layer for each document, and passes an error on: Layers(value.Documents()).
func Layers(docs []object.Value, err error) ([]Layer, error) {
	layers := make([]Layer, len(docs))
	for i, doc := range docs {
		layers[i].Value = doc
	}
	return layers, err
}

// ValuesFile returns the layers of a values file in a repository.
func ValuesFile(folder checkout.Folder, file string) ([]Layer, error) {
	doc, err := folder.Read(file)
	if err != nil {
		return nil, err
	}
	layers, err := Layers(object.Parse(folder.Name(file), doc.Data))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return layers, nil
}

// ErrEncrypted is the error for values that SOPS has encrypted.
var ErrEncrypted = errors.New("some of its values are encrypted, and may name images or turn on components")

// IsEncrypted reports whether text has a value that SOPS has encrypted.
func IsEncrypted(text []byte) bool { return bytes.Contains(text, []byte("ENC[AES256_GCM,")) }

func (l Layer) applyTo(values map[string]any) (map[string]any, error) {
	mapping, isMapping := l.Value.Data().(map[string]any)
	setting := l.Key + "=" + cmp.Or(l.Text, l.Value.String())
	switch {
	case l.Key != "" && l.AsString:
		return values, hideSetting(l.Key, strvals.ParseIntoString(setting, values))
	case l.Key != "":
		return values, hideSetting(l.Key, strvals.ParseInto(setting, values))
	case l.Value.Exists() && !isMapping:
		return values, errors.New("its values are not a mapping")
	}
	delete(mapping, "sops") // The record of an encrypted file's keys
	return loader.MergeMaps(values, mapping), nil
}

// hideSetting replaces an error that may quote a secret.
func hideSetting(key string, err error) error {
	if err != nil {
		return fmt.Errorf("the setting %s is not one that helm's --set takes", key)
	}
	return nil
}

// merge returns the values of all layers, as a values file. Encrypted ones are left out.
func merge(layers []Layer) (_ object.Value, err error) {
	values := map[string]any{}
	for _, l := range layers {
		if text, isText := l.Value.Data().(string); isText && IsEncrypted([]byte(text)) {
			continue
		}
		if values, err = l.applyTo(values); err != nil {
			return object.Value{}, err
		}
	}
	docs, err := object.Parse("", object.Of(values).JSON())
	if err != nil {
		return object.Value{}, err
	}
	return docs[0], nil
}

// changes returns what makes the merged values of the release equal to wanted. Each goes into the layer that wins
// for it or, if no layer that can be edited has it, into NewValues.
func (r Release) changes(merged object.Value, wanted []byte) (changes []object.Change, _ error) {
	docs, err := object.Parse("", wanted)
	if err != nil {
		return nil, err
	}
	added := map[string]any{}
	for _, part := range object.Diff(merged.Data(), docs[0].Data()) {
		switch own := r.changeInLayer(part); {
		case own != nil:
			changes = append(changes, own...)
		case r.ValuesList != nil:
			added = loader.MergeMaps(added, nested(part.Keys, part.Data))
		default:
			changes = append(changes, r.NewValues.Get(part.Keys...).Set(part.Data)...)
		}
	}
	if len(added) > 0 {
		changes = append(changes, r.ValuesList.Append(added))
	}
	return changes, nil
}

// nested returns the mapping that has data under keys.
func nested(keys []string, data any) map[string]any {
	if len(keys) > 1 {
		data = nested(keys[1:], data)
	}
	return map[string]any{keys[0]: data}
}

func (r Release) changeInLayer(part object.Part) []object.Change {
	for _, l := range slices.Backward(r.Values) {
		if l.Key == "" {
			if v := l.Value.Get(part.Keys...); v.Exists() {
				return setIfEditable(v, part.Data)
			}
			continue
		}
		if set, _ := (Layer{Key: l.Key, Text: marker}).applyTo(map[string]any{}); object.Of(set).Get(part.Keys...).Exists() {
			return setIfEditable(l.Value, object.Of(atMarker(object.Of(set).Get(part.Keys...), object.Of(part.Data))).String())
		}
	}
	return nil
}

// marker shows where in the values a setting goes.
const marker = "here"

// atMarker returns the part of data that is where set has the marker.
func atMarker(set, data object.Value) any {
	if keys := set.Keys(); len(keys) > 0 {
		return atMarker(set.Get(keys[0]), data.Get(keys[0]))
	}
	if last := len(set.Items()) - 1; last >= 0 && last < len(data.Items()) {
		return atMarker(set.Items()[last], data.Items()[last])
	}
	return data.Data()
}

func setIfEditable(v object.Value, data any) []object.Change {
	if !v.Editable() {
		return nil
	}
	return v.Set(data)
}
