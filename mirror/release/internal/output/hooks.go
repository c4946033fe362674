package output

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/cluster"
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

// nonInstallHooks describes the hooks in file that an installation would not run.
func nonInstallHooks(file payload.Document) (hooks []string) {
	isManifest := slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(file.Path)))
	if !isManifest || !bytes.Contains(payload.Text(file.Data), []byte("/hook")) {
		return nil
	}
	objects, _ := cluster.Objects(file) // What does not parse, such as a template, cannot be applied either.
	for _, o := range objects {
		var parsed struct {
			Metadata struct {
				GenerateName string
				Annotations  map[string]string
			}
		}
		_ = json.Unmarshal(o.JSON, &parsed) // A field of the wrong type does not keep the others from being read.
		events := cmp.Or(parsed.Metadata.Annotations["helm.sh/hook"], parsed.Metadata.Annotations["argocd.argoproj.io/hook"])
		if nonInstallEvent.MatchString(events) && !installEvent.MatchString(events) {
			hooks = append(hooks, fmt.Sprintf("%s %s (%s)", o.Kind, cmp.Or(o.Name, parsed.Metadata.GenerateName), events))
		}
	}
	return hooks
}
