package helmfile

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/mirror/release/internal/source/chart"
	"github.com/relmirror/relmirror/payload"
)

// ownTemplate matches an expression for Helmfile. Any other in a plain file is for the chart's tpl.
var ownTemplate = regexp.MustCompile(`\{\{[^}]*(\.Environment\b|\.StateValues\b|\b(requiredEnv|env|exec|readFile|fetchSecretValue) )`)

// layers returns the layers of a list of mappings and files.
func (s *state) layers(list, missingFileHandler object.Value) (layers []chart.Layer, _ error) {
	for _, entry := range list.Items() {
		if entry.String() == "" {
			if ownTemplate.Match(entry.JSON()) {
				return nil, errTemplated
			}
			layers = append(layers, chart.Layer{Value: entry})
			continue
		}
		files, err := s.glob(entry.String())
		if err != nil && !skipsMissing(err, missingFileHandler) {
			return nil, err
		}
		for _, file := range files {
			more, err := s.valuesFile(file)
			if layers = append(layers, more...); err != nil {
				return nil, fmt.Errorf("%s: %w", entry.String(), err)
			}
		}
	}
	return layers, nil
}

func (s *state) valuesFile(file string) ([]chart.Layer, error) {
	doc, err := s.folder.Read(file)
	if err != nil {
		return nil, err
	}
	if strings.HasSuffix(file, ".gotmpl") && strings.Contains(string(payload.Text(doc.Data)), "{{") {
		return nil, errTemplated
	}
	return chart.Layers(object.Parse(s.folder.Name(file), doc.Data))
}

// isInstalled reports whether any environment installs a release. If that cannot be told, it is assumed.
func (s *state) isInstalled(spec object.Value, y *source.Yield) bool {
	condition := spec.Get("condition").String()
	switch {
	case spec.Get("installedTemplate").Exists(), spec.Get("conditionTemplate").Exists():
		return true
	case spec.Get("installed").Data() == false, strings.EqualFold(condition, "false"):
		return false
	case condition == "", strings.EqualFold(condition, "true"):
		return true
	}
	environments := []string{"default"}
	for _, doc := range s.docs {
		environments = append(environments, doc.Get("environments").Keys()...)
	}
	var unknown error
	for _, environment := range environments {
		holds, err := s.holds(strings.Split(condition, "."), environment)
		if holds {
			return true
		}
		if err != nil && (environment != "default" || len(environments) == 1 || slices.Contains(environments[1:], environment)) {
			unknown = err
		}
	}
	if unknown != nil {
		y.Report(source.Assumed(spec.Origin(), fmt.Sprintf("%s is assumed to be enabled, because the value of %s is not known: %v", spec.Origin().Object, condition, unknown),
			"if it is never installed, give it installed: false"))
	}
	return unknown != nil
}

func (s *state) holds(keys []string, environment string) (bool, error) {
	var lists []object.Value
	for _, at := range [][]string{{"values"}, {"environments", environment, "defaults"}, {"environments", environment, "values"}} {
		for _, doc := range s.docs {
			lists = append(lists, doc.Get(at...))
		}
	}
	var value object.Value
	for _, list := range append(lists, s.namedAt.Get("values")) {
		layers, err := s.layers(list, s.get("environments", environment, "missingFileHandler"))
		if err != nil {
			return false, err
		}
		for _, l := range layers {
			if set := l.Value.Get(keys...); set.Exists() {
				value = set
			}
		}
	}
	if !value.Exists() || s.get("environments", environment, "secrets").Exists() {
		return value.IsTrue(), errors.New("the environment " + environment + " does not set it in a plain values file, or has secrets that may change it")
	}
	return value.IsTrue(), nil
}

var escape = strings.NewReplacer("{", `\{`, "}", `\}`, ",", `\,`).Replace

// settings returns the layers of "set" or "setString".
func (s *state) settings(list object.Value, asString bool) (layers []chart.Layer, _ error) {
	for _, entry := range list.Items() {
		l := chart.Layer{Key: escape(entry.Get("name").String()), Value: entry.Get("value"), AsString: asString}
		switch items := entry.Get("values").Strings(); {
		case strings.Contains(string(entry.JSON()), "{{"):
			return nil, errTemplated
		case l.Value.String() != "":
			l.Text = escape(l.Value.String())
		case entry.Get("file").Exists():
			doc, err := s.folder.Read(s.path(entry.Get("file").String()))
			if err != nil {
				return nil, err
			}
			l = chart.Literal(l.Key, object.Of(string(doc.Data)))
		case items != nil:
			for i, item := range items {
				items[i] = escape(item)
			}
			l.Text = "{" + strings.Join(items, ",") + "}"
		default:
			continue // Helmfile passes no empty value on.
		}
		layers = append(layers, l)
	}
	return layers, nil
}
