package helm

import (
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/relmirror/relmirror/payload"
)

const hookAnnotation = "helm.sh/hook"

// documents turns the engine's output into files that "kubectl apply" reads, and adds the CRDs.
func (r *renderer) documents(files map[string]string) []payload.Document {
	var documents []payload.Document
	taken := map[string]bool{}
	add := func(name string, data []byte) {
		for taken[name] || !slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(name)) {
			name += ".yaml"
		}
		taken[name] = true
		documents = append(documents, payload.Document{Path: name, Data: data})
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if strings.HasSuffix(name, "NOTES.txt") {
			continue
		}
		_, inChart, _ := strings.Cut(name, "/")
		objects, hooks := splitHooks(files[name])
		if len(objects) > 0 {
			add(path.Join(r.name, inChart), []byte(strings.Join(objects, "---\n")))
		}
		if len(hooks) > 0 {
			add(path.Join(r.name, "hooks", inChart), []byte(strings.Join(hooks, "---\n")))
		}
	}
	for _, crd := range r.chart.CRDObjects() {
		add(r.documentPath(filepath.ToSlash(crd.Filename)), crd.File.Data)
	}
	slices.SortFunc(documents, func(a, b payload.Document) int { return strings.Compare(a.Path, b.Path) })
	return documents
}

// splitHooks returns the YAML documents of one template that are not empty. As in Helm, a separator
// needs no line of its own: templates that trim white space often glue it to the next key.
func splitHooks(text string) (objects, hooks []string) {
	for document := range strings.SplitSeq("\n"+strings.TrimSpace(text), "\n---") {
		document = strings.TrimSpace(document) + "\n"
		switch {
		case !hasContent.MatchString(document):
		case isHook(document):
			hooks = append(hooks, document)
		default:
			objects = append(objects, document)
		}
	}
	return objects, hooks
}

var hasContent = regexp.MustCompile(`(?m)^\s*[^#\s]`)

func isHook(document string) bool { return hookEvents(document) != nil }

func isTestHook(document string) bool {
	events := hookEvents(document)
	return events != nil && !slices.ContainsFunc(events, func(event string) bool { return !strings.HasPrefix(strings.TrimSpace(event), "test") })
}

// hookEvents returns the events at which Helm creates the object, or nil if it is no hook.
func hookEvents(document string) []string {
	if !strings.Contains(document, hookAnnotation) {
		return nil
	}
	var object struct {
		Metadata struct {
			Annotations table `json:"annotations"`
		} `json:"metadata"`
	}
	if yaml.Unmarshal([]byte(document), &object) != nil {
		return nil // The scanner reports the error, with its line.
	}
	events, hook := object.Metadata.Annotations[hookAnnotation]
	if !hook {
		return nil
	}
	return strings.Split(fmt.Sprint(events), ",")
}
