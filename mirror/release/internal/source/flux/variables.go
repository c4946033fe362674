package flux

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/fluxcd/pkg/envsubst"

	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/mirror/release/internal/source/chart"
	"github.com/relmirror/relmirror/payload"
)

// variables are those of a Kustomization's postBuild.
type variables struct {
	known map[string]string
	// hidden are the variables whose values are encrypted, and absent the objects that the sources do not have.
	hidden map[string]bool
	absent []string
	always bool
	// assumed has the variables whose defaults were taken, although the cluster may set them.
	assumed *sync.Map
}

// variables returns what the repository sets. given are the user's, for those that it does not.
func (k kustomization) variables(given map[string]string) variables {
	postBuild := k.Get("spec", "postBuild")
	v := variables{known: map[string]string{}, hidden: map[string]bool{}, always: postBuild.Get("substituteStrategy").String() == "Always", assumed: &sync.Map{}}
	for _, from := range k.substituteFrom {
		if !from.target.Exists() {
			v.absent = append(v.absent, from.String())
		}
		for _, name := range slices.Concat(from.target.Get("data").Keys(), from.target.Get("stringData").Keys()) {
			_, text := from.target.DataEntry(name)
			v.set(name, text.String())
		}
	}
	for _, name := range postBuild.Get("substitute").Keys() {
		v.set(name, postBuild.Get("substitute", name).String())
	}
	for name, text := range given {
		if _, isKnown := v.known[name]; !isKnown && v.apply() {
			v.set(name, text)
		}
	}
	return v
}

func (v variables) set(name, text string) {
	v.known[name], v.hidden[name] = strings.ReplaceAll(text, "\n", ""), chart.IsEncrypted([]byte(text))
	if v.hidden[name] {
		delete(v.known, name)
	}
}

// apply reports whether the controller substitutes at all.
func (v variables) apply() bool { return v.always || len(v.hidden)+len(v.absent) > 0 }

var (
	// reference matches "$$", or the start of a variable: its name, and what introduces its default.
	reference = regexp.MustCompile(`\$\$|\$\{#?(\w+)(:?[=-])?`)
	// disabled matches the label or annotation that exempts an object.
	disabled = regexp.MustCompile(`(?m)^    kustomize\.toolkit\.fluxcd\.io/substitute: disabled$`)
)

// substitute does what the controller does, but for a variable whose value only the cluster has. That takes its
// default or else stays as it is, so that the scanner reports it if it is part of an image's name.
func (v variables) substitute(text string) (string, error) {
	if !strings.Contains(text, "$") || disabled.MatchString(text) {
		return text, nil
	}
	text = reference.ReplaceAllStringFunc(text, func(match string) string {
		parts := reference.FindStringSubmatch(match)
		name, hasDefault := parts[1], parts[2] != ""
		switch _, isKnown := v.known[name]; {
		case name == "" || isKnown || (!v.hidden[name] && v.absent == nil):
		case hasDefault:
			v.assumed.Store(name, true)
		default:
			return "$" + match
		}
		return match
	})
	filled, err := envsubst.Eval(text, func(name string) (string, bool) { return v.known[name], true })
	if err != nil {
		return "", fmt.Errorf("filling in its postBuild variables: %w", err)
	}
	return filled, nil
}

// warnings names the defaults that were assumed so far.
func (v variables) warnings(at payload.Origin) payload.Problems {
	assumed := map[string]bool{}
	for name := range v.assumed.Range {
		assumed[fmt.Sprint(name)] = true
	}
	if len(assumed) == 0 {
		return nil
	}
	names, why := slices.Sorted(maps.Keys(assumed)), "the value in the repository is encrypted"
	if v.absent != nil {
		why = "the sources do not have " + strings.Join(v.absent, " or ")
	}
	return payload.Problems{source.Assumed(at, fmt.Sprintf("%s: the default of %s is assumed, because %s", at.Object, strings.Join(names, ", "), why),
		fmt.Sprintf("if the cluster sets another value, give it with --var %s=VALUE", names[0]))}
}
