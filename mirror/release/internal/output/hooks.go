package output

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
)

// codeHook marks output that holds hooks which must not be applied with the rest.
const codeHook payload.Code = "hook"

// The events of Helm's and Argo CD's hooks.
var (
	nonInstallEvent = regexp.MustCompile(`(?i)delete|rollback|test|syncfail`)
	installEvent    = regexp.MustCompile(`(?i)install|sync\b`)
)

// warnOfHooks names the delete, rollback and test hooks among files, the output in the folder out. kubectl
// knows nothing of hooks and runs them at once, and a delete hook may wipe the application's data.
// A chart's rendering gets one warning, and any other file one of its own.
func warnOfHooks(out string, files []payload.Document) (problems payload.Problems) {
	places, hooks := map[string][]payload.Origin{}, map[string][]string{}
	for _, file := range files {
		found := nonInstallHooks(file)
		if len(found) == 0 {
			continue
		}
		group := file.Path
		if chart, _, inChart := strings.Cut(file.Path, "/hooks/"); inChart && strings.HasPrefix(chart, source.RenderedDir) {
			group = chart
		}
		places[group] = append(places[group], payload.Origin{File: filepath.Join(out, file.Path)})
		hooks[group] = append(hooks[group], found...)
	}
	for group, origins := range places {
		problems = append(problems, payload.Problem{
			Severity: payload.Warning, Code: codeHook, Origins: origins,
			Message: "do not apply these hooks, which are for an uninstall, a rollback or a test: " + strings.Join(hooks[group], ", "),
			Hint:    "kubectl apply would run them at once, and an uninstall hook may delete data: leave them out, or install with Helm",
		})
	}
	return problems.Sorted()
}

type object struct {
	Kind     string `json:"kind"`
	Metadata struct {
		Name         string `json:"name"`
		GenerateName string `json:"generateName"`
		Annotations  struct {
			Helm string `json:"helm.sh/hook"`
			Argo string `json:"argocd.argoproj.io/hook"`
		} `json:"annotations"`
	} `json:"metadata"`
	Items []object `json:"items"`
}

// nonInstallHooks describes the hooks in file that an installation would not run.
func nonInstallHooks(file payload.Document) (hooks []string) {
	if !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(file.Path))) {
		return nil
	}
	documents := yaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(payload.Text(file.Data))))
	for {
		document, err := documents.Read()
		if err != nil {
			return hooks
		}
		// What does not parse, such as a template, cannot be applied either.
		var o object
		if bytes.Contains(document, []byte("/hook")) && yaml.Unmarshal(document, &o) == nil {
			hooks = append(hooks, o.nonInstallHooks()...)
		}
	}
}

func (o object) nonInstallHooks() (hooks []string) {
	events := cmp.Or(o.Metadata.Annotations.Helm, o.Metadata.Annotations.Argo)
	if nonInstallEvent.MatchString(events) && !installEvent.MatchString(events) {
		hooks = append(hooks, fmt.Sprintf("%s %s (%s)", o.Kind, cmp.Or(o.Metadata.Name, o.Metadata.GenerateName), events))
	}
	for _, item := range o.Items {
		hooks = append(hooks, item.nonInstallHooks()...)
	}
	return hooks
}
