package argocd

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"

	"github.com/Masterminds/sprig/v3"
	"sigs.k8s.io/yaml"

	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/payload"
)

// A syntax is the template language of an ApplicationSet: Go's, or the default one, which only replaces {{name}}.
type syntax struct {
	isGo    bool
	options []string
	limits  payload.Limits
}

func syntaxOf(spec object.Value, limits payload.Limits) syntax {
	// Package template panics at any other option.
	known := []string{"missingkey=default", "missingkey=invalid", "missingkey=zero", "missingkey=error"}
	options := slices.DeleteFunc(spec.Get("goTemplateOptions").Strings(), func(option string) bool { return !slices.Contains(known, option) })
	return syntax{spec.Get("goTemplate").IsTrue(), options, limits.OrDefault()}
}

func (s syntax) placeholder(name string) string {
	if s.isGo {
		return "{{ ." + name + " }}"
	}
	return "{{" + name + "}}"
}

var (
	tag = regexp.MustCompile(`\{\{.*?\}\}`)
	// onlyParameter matches a text that is one parameter and nothing else.
	onlyParameter = regexp.MustCompile(`^\{\{-?\s*\.?([\w.-]*\w)\s*-?\}\}$`)
)

// render fills parameters into each string of a template. A string that is just one parameter becomes that
// parameter's own value, so that it is edited in the generator.
func (s syntax) render(template, parameters object.Value) (_ object.Value, err error) {
	flat := flatten(parameters)
	rendered := template.Expand(func(text object.Value) object.Value {
		filled, failure := s.fill(text.String(), parameters, flat)
		err = cmp.Or(err, failure)
		if name := onlyParameter.FindStringSubmatch(text.String()); name != nil && flat[name[1]].Data() == filled && flat[name[1]].Editable() {
			return flat[name[1]]
		}
		return text.Becomes(filled)
	})
	return rendered, err
}

func (s syntax) fill(text string, parameters object.Value, flat map[string]object.Value) (string, error) {
	if !s.isGo || !strings.Contains(text, "{{") {
		return tag.ReplaceAllStringFunc(text, func(found string) string {
			if value := flat[strings.TrimSpace(found[2:len(found)-2])]; value.Exists() {
				return value.String()
			}
			return found
		}), nil
	}
	parsed, err := template.New("").Funcs(functions).Option(s.options...).Parse(text)
	if err != nil {
		return "", err
	}
	var data map[string]any
	if err := json.Unmarshal(parameters.JSON(), &data); err != nil {
		return "", fmt.Errorf("an element of the list is not a mapping: %w", err)
	}
	return execute(parsed, data, s.limits)
}

// functions leaves out those that read the clock, the environment or chance, since a run must be repeatable.
var functions = func() template.FuncMap {
	all := sprig.HermeticTxtFuncMap()
	all["normalize"] = normalize
	all["toYaml"] = func(value any) (string, error) {
		text, err := yaml.Marshal(value)
		return strings.TrimSuffix(string(text), "\n"), err
	}
	all["fromYaml"], all["fromYamlArray"] = fromYAML[map[string]any], fromYAML[[]any]
	return all
}()

func fromYAML[T any](text string) (value T, err error) {
	err = yaml.Unmarshal([]byte(text), &value)
	return value, err
}

var notInHostName = regexp.MustCompile(`[^a-z0-9.-]`)

// normalize makes a text a DNS name.
func normalize(text string) string {
	const longest = 253
	text = notInHostName.ReplaceAllString(strings.ToLower(text), "-")
	return strings.Trim(text[:min(len(text), longest)], ".-")
}

// flatten returns the scalars in a mapping, by their keys joined with dots.
func flatten(v object.Value) map[string]object.Value {
	flat := map[string]object.Value{}
	add := func(key string, part object.Value) {
		inner := flatten(part)
		for below, scalar := range inner {
			flat[key+"."+below] = scalar
		}
		if len(inner) == 0 {
			flat[key] = part
		}
	}
	for _, key := range v.Keys() {
		add(key, v.Get(key))
	}
	for i, item := range v.Items() {
		add(strconv.Itoa(i), item)
	}
	return flat
}

// pathParameters returns what the git generator says of a folder.
func (s syntax) pathParameters(prefix, dir string) map[string]any {
	base, name := path.Base(dir), strings.TrimPrefix(prefix+".path", ".")
	parameters := map[string]any{name: dir, name + ".basename": base, name + ".basenameNormalized": normalize(base)}
	var segments []any
	for i, segment := range strings.Split(dir, "/") {
		segments, parameters[fmt.Sprintf("%s[%d]", name, i)] = append(segments, segment), segment
	}
	if !s.isGo {
		return parameters
	}
	parameters = map[string]any{"path": map[string]any{"path": dir, "basename": base, "basenameNormalized": normalize(base), "segments": segments}}
	if prefix != "" {
		return map[string]any{prefix: parameters}
	}
	return parameters
}
