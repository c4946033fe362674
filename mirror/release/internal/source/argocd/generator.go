package argocd

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/checkout"
	"github.com/relmirror/relmirror/mirror/release/internal/object"
)

// generate returns a mapping of parameters for each application that a generator makes.
func (g *generation) generate(generator object.Value) (all []object.Value, ok bool) {
	switch list, git := generator.Get("list"), generator.Get("git"); {
	case list.Exists():
		all, ok = g.list(list)
	case len(git.Get("directories").Items()) > 0:
		all, ok = g.directories(git)
	default:
		return nil, g.fail(generator, errGenerator(generator), generateHint)
	}
	return slices.DeleteFunc(all, func(parameters object.Value) bool { return !selects(generator.Get("selector"), flatten(parameters)) }), ok
}

func errGenerator(generator object.Value) error {
	kind := strings.Join(slices.DeleteFunc(generator.Keys(), func(key string) bool { return key == "selector" }), " ")
	switch kind {
	case "clusters", "clusterDecisionResource":
		return fmt.Errorf("its %s generator needs a cluster", kind)
	case "scmProvider", "pullRequest", "plugin":
		return fmt.Errorf("its %s generator asks another service", kind)
	case "git":
		kind = "git files"
	}
	return fmt.Errorf("it has a %s generator, and relmirror expands only list and git directory generators", kind)
}

func (g *generation) list(list object.Value) ([]object.Value, bool) {
	docs, err := list.Get("elementsYaml").Documents()
	if err != nil {
		return nil, g.fail(list, fmt.Errorf("elementsYaml is %w", err), "correct it")
	}
	return append(list.Get("elements").Items(), docs[0].Items()...), true
}

func (g *generation) directories(git object.Value) (all []object.Value, ok bool) {
	var include, exclude, wanted []string
	for _, entry := range git.Get("directories").Items() {
		if pattern := entry.Get("path").String(); entry.Get("exclude").IsTrue() {
			exclude = append(exclude, pattern)
		} else {
			include, wanted = append(include, pattern), append(wanted, fixedPart(pattern))
		}
	}
	if include == nil {
		return nil, true
	}
	folder, ok := repository(g.env, g.Yield, g.set.Entry, git.Get("repoURL"), git.Get("revision").String(), wanted...)
	if !ok {
		return nil, false
	}
	dirs, err := matchingFolders(folder, include, exclude)
	if err != nil {
		return nil, g.fail(git, err, "")
	}
	for _, dir := range dirs {
		parameters := g.pathParameters(git.Get("pathParamPrefix").String(), dir)
		values, err := g.render(git.Get("values"), object.Of(parameters))
		if err != nil {
			return nil, g.fail(git, fmt.Errorf("its generator's values: %w", err), generateHint)
		}
		if values.Exists() {
			parameters["values"] = values.Data()
		}
		all = append(all, object.Of(parameters))
	}
	return all, true
}

// matchingFolders goes only into the folders that lead to a match. Like Argo CD, it passes over hidden ones.
func matchingFolders(folder checkout.Folder, include, exclude []string) (dirs []string, err error) {
	err = folder.Walk(".", func(dir string, isDir bool) error {
		if !isDir {
			return nil
		}
		matches := func(pattern string) bool {
			matched, _ := path.Match(pattern, dir) // Argo CD passes over a malformed pattern too.
			return matched
		}
		leadsTo := func(pattern string) bool {
			steps := strings.Split(pattern, "/")
			return matches(path.Join(steps[:min(len(steps), strings.Count(dir, "/")+1)]...))
		}
		if strings.HasPrefix(path.Base(dir), ".") || !slices.ContainsFunc(include, leadsTo) {
			return fs.SkipDir
		}
		if slices.ContainsFunc(include, matches) && !slices.ContainsFunc(exclude, matches) {
			dirs = append(dirs, dir)
		}
		return nil
	})
	return dirs, err
}

// selects reports whether a label selector, which may be absent, keeps an application's parameters.
func selects(selector object.Value, parameters map[string]object.Value) bool {
	for _, key := range selector.Get("matchLabels").Keys() {
		if !parameters[key].Exists() || parameters[key].String() != selector.Get("matchLabels", key).String() {
			return false
		}
	}
	return !slices.ContainsFunc(selector.Get("matchExpressions").Items(), func(expression object.Value) bool {
		value := parameters[expression.Get("key").String()]
		isListed := value.Exists() && slices.Contains(expression.Get("values").Strings(), value.String())
		fails := map[string]bool{"In": !isListed, "NotIn": isListed, "Exists": !value.Exists(), "DoesNotExist": value.Exists()}
		return fails[expression.Get("operator").String()]
	})
}
