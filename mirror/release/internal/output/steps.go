package output

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/checkout"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
)

// folderFiles is an output folder with its files.
type folderFiles struct {
	dir   string
	files []payload.Document
}

// Steps returns a line of advice for each part of files, the output of sources in the folder out. A command
// ends its line, can be pasted into a POSIX shell, and applies no hook that warnOfHooks warns of.
func Steps(out string, sources *payload.Sources, files []payload.Document) []string {
	return folderFiles{out, files}.steps(sources, "")
}

// steps takes the words that limit the claim about manifests/, if there are any.
func (o folderFiles) steps(sources *payload.Sources, exception string) (steps []string) {
	switch {
	case o.hasHooks("manifests"):
		steps = append(steps, fmt.Sprintf("install from %s, leaving out the hooks named above", o.path("manifests")))
	case o.has("manifests"):
		steps = append(steps, fmt.Sprintf("install from %s, which names only the mirror%s", o.path("manifests"), exception))
	}
	for _, build := range sources.Builds {
		if name := source.RenderedDir + build.Path; o.hasHooks(name) {
			steps = append(steps, fmt.Sprintf("take the hooks named above out of the Kustomize build %s before you use it", o.path(name)))
		} else {
			steps = append(steps, "install a Kustomize build: kubectl apply -f "+csvShellQuote(o.path(name)))
		}
	}
	for _, chart := range sources.Charts {
		steps = append(steps, o.chartSteps(chart)...)
	}
	return append(steps, o.configSteps()...)
}

func (o folderFiles) configSteps() (steps []string) {
	for _, readme := range []string{readmeName, spareReadmeName} {
		if o.has(readme) && o.has("config") {
			steps = append(steps, fmt.Sprintf("set nodes up from %s, so that they pull from the mirror; %s says which files to use, and how", filepath.Join(o.dir, "config"), o.path(readme)))
		}
	}
	if o.has("config/crossplane") {
		steps = append(steps, "before you install Crossplane packages: kubectl apply -f "+csvShellQuote(o.path("config/crossplane")))
	}
	if name := "config/openshift-update-service/updateservice.yaml"; o.has(name) {
		steps = append(steps, fmt.Sprintf("for updates, apply %s, and point each cluster at the service as that file's comment says", o.path(name)))
	}
	return steps
}

func (o folderFiles) chartSteps(chart payload.Chart) []string {
	dir := "charts/" + chart.Name
	helm := fmt.Sprintf("install the chart %s: helm install %s %s --values %s", chart.Name,
		payload.ShellQuote(cmp.Or(chart.ReleaseName, chart.Name)), payload.ShellQuote(o.path(dir+"/chart.tgz")), csvShellQuote(o.path(dir+"/values.yaml")))
	where := ""
	if chart.Namespace != "" {
		helm += " --namespace " + payload.ShellQuote(chart.Namespace)
		// kubectl's own --namespace refuses the objects that name another.
		where = fmt.Sprintf(", from a context whose namespace is %s", chart.Namespace)
	}
	// The other two folders of a rendering, hooks and upgrade, are no part of an installation.
	var folders string
	for _, folder := range []string{"crds", "charts", "templates"} {
		if name := source.RenderedDir + chart.Name + "/" + folder; o.hasHooks(name) {
			return []string{helm}
		} else if o.has(name) {
			folders += " -f " + csvShellQuote(o.path(name))
		}
	}
	if folders == "" {
		return []string{helm}
	}
	return []string{helm, fmt.Sprintf("or without Helm, and so without the chart's hooks%s: kubectl apply -R%s", where, folders)}
}

func (o folderFiles) has(name string) bool {
	return slices.ContainsFunc(o.files, func(file payload.Document) bool { return checkout.Contains(name, file.Path) })
}

func (o folderFiles) hasHooks(name string) bool {
	return slices.ContainsFunc(o.files, func(file payload.Document) bool {
		return checkout.Contains(name, file.Path) && len(nonInstallHooks(file)) > 0
	})
}

// path spells a file of the output so that no program takes it for a flag.
func (o folderFiles) path(name string) string {
	path := filepath.Join(o.dir, name)
	if strings.HasPrefix(path, "-") {
		return "./" + path
	}
	return path
}

// csvShellQuote is [payload.ShellQuote] for kubectl's -f and helm's --values, which read their argument as a line of CSV.
func csvShellQuote(text string) string {
	if strings.ContainsAny(text, `,"`) {
		text = `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
	}
	return payload.ShellQuote(text)
}
