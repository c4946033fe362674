package source

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/release/internal/checkout"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/helm"
)

// Provisional returns the name in the output of something that was followed, while others of that name may yet turn
// up. [Gather] ends by replacing it with the name itself, and numbers those whose content differs.
func Provisional(name, content string) string {
	name = cmp.Or(strings.Trim(notInName.ReplaceAllString(name, "-"), ".-"), "release")
	return name + "@" + digest.FromString(content).Encoded()[:16]
}

var (
	notInName   = regexp.MustCompile(`[^\w.-]+`)
	provisional = regexp.MustCompile(`[\w.-]+@[0-9a-f]{16}\b`)
)

// finish gives everything its path in the output, and adds the repository if something was followed in it.
func finish(y Yield, env Env) Yield {
	sources := slices.Clone(y.Files)
	neverFollowed := env.Stored != nil && env.Stored.neverFollowed
	if !neverFollowed && (y.HasHolders() || len(y.Consumed) > 0) {
		y.addRepository(env, sources)
	} else { // With no tree, a warning of an object is placed in the source file.
		paths := map[string]string{}
		for _, f := range sources {
			paths[f.InRepository] = f.Path
		}
		delete(paths, "")
		y.Problems = MoveProblems(y.Problems, func(file string) string { return cmp.Or(paths[file], file) })
	}
	y.names = finalNames(y)
	y.relocate()
	return withoutPathConflicts(y)
}

func (y *Yield) addRepository(env Env, files []File) {
	for _, c := range y.Charts {
		if c.Dir != "" {
			_, _ = env.Checkouts.Around(c.Dir).ReadAll(c.Dir) // This records the files. Loading the chart has checked those that it needs.
		}
	}
	sources := make([]checkout.Source, len(files))
	for i, f := range files {
		sources[i] = checkout.Source{Path: f.Path, File: f.InRepository, Root: f.Root}
	}
	y.Layout = env.Checkouts.Layout(y.Roots)
	tree, err := env.Checkouts.Tree(y.Layout, sources, Documents(files))
	if err != nil {
		y.Report(payload.Problem{Severity: payload.BadInput, Code: report.CodeOutput, Message: err.Error(), Hint: fileHint})
	}
	y.Repo = &Repo{Tree: *tree, Downloads: env.Fetch.Served(), Charts: map[string]string{}}
	for _, c := range y.Charts {
		if c.Dir != "" {
			y.Repo.Charts[c.Name] = y.Layout.Path(c.Dir)
		}
	}
	for _, override := range env.FollowedOverrides() {
		if slices.ContainsFunc(y.Charts, func(c Chart) bool { return c.Followed() && override.Selects(c.Selectors) }) {
			y.Repo.Overrides = append(y.Repo.Overrides, override)
		}
	}
}

// finalNames returns the name for each provisional one.
func finalNames(y Yield) map[string]string {
	var paths []string
	taken := map[string]bool{}
	for _, c := range y.Charts {
		paths, taken[c.Name] = append(paths, c.Name), true
	}
	// A holder is often named like the folder that it builds, and that folder's own build has the name already.
	isBuild := map[string]bool{}
	for _, build := range y.Builds {
		paths, isBuild[path.Dir(build.Path)] = append(paths, build.Path), true
	}
	names := map[string]string{}
	for _, id := range provisional.FindAllString(strings.Join(paths, " "), -1) {
		base, _, _ := strings.Cut(id, "@")
		for n, name := 2, base; names[id] == ""; n, name = n+1, fmt.Sprintf("%s-%d", base, n) {
			if clashes := isBuild[id] && isBuild[name]; !taken[name] && !clashes {
				names[id], taken[name] = name, true
			}
		}
	}
	return names
}

// Final returns a path, or a message, with the final names in place of provisional ones. A file of the repository
// gets its path in the tree.
func (y Yield) Final(text string) string {
	if inTree := y.Layout.Path(text); inTree != "" && path.IsAbs(text) {
		return originPath(inTree)
	}
	if len(y.names) == 0 {
		return text
	}
	return provisional.ReplaceAllStringFunc(text, func(id string) string { return cmp.Or(y.names[id], id) })
}

// originPath returns how origins name a file of the tree. As in manifests/, the folder of the output is left out.
func originPath(inTree string) string {
	if inTree == checkout.TreeDir {
		return "."
	}
	return strings.TrimPrefix(inTree, checkout.TreeDir+"/")
}

// Located returns problems with their final paths. One that says what cannot be followed also says how to waive it.
func (y Yield) Located(problems payload.Problems) payload.Problems {
	problems = MoveProblems(problems, y.Final)
	for i, p := range problems {
		if p.Code == CodeNotFollowed && p.Severity == payload.Finding {
			waiver := fmt.Sprintf("to go on without it, name its images with --image and add to relmirror.yaml: waive: [{code: %s, file: %q, line: %d}]",
				p.Code, p.Origins[0].File, p.Origins[0].Line)
			problems[i].Hint = strings.TrimPrefix(p.Hint+"; "+strings.Replace(waiver, ", line: 0", "", 1), "; ")
		}
	}
	return problems
}

func (y *Yield) relocate() {
	y.localNames = map[string]string{}
	for _, p := range y.Problems {
		y.addLocalNames(p.Origins)
	}
	for _, v := range y.Holders {
		y.addLocalNames([]payload.Origin{v.Origin()})
	}
	for _, img := range y.Installed {
		y.addLocalNames(img.Origins)
	}
	y.Problems, y.Installed = y.Located(y.Problems), moveImages(y.Installed, y.Final)
	for i, span := range y.Covered {
		y.Covered[i].Path = y.finalOutput(span.Path)
	}
	for i, build := range y.Builds {
		y.Builds[i].Path = y.finalOutput(build.Path)
	}
	for i, c := range y.Charts {
		y.Charts[i].Name, y.Charts[i].Rendering = y.finalOutput(c.Name), MoveRendering(c.Rendering, y.finalOutput)
	}
}

func (y Yield) finalOutput(path string) string {
	y.Layout = checkout.Layout{}
	return y.Final(path)
}

func (y *Yield) addLocalNames(origins []payload.Origin) {
	for _, o := range origins {
		if local := y.Layout.Local(o.File); local != "" {
			y.localNames[y.Final(o.File)] = local
		}
	}
}

// MoveRendering returns a copy of a chart's rendering with its paths changed by move.
func MoveRendering(r helm.Rendering, move func(string) string) helm.Rendering {
	r.Documents = slices.Clone(r.Documents)
	for i, doc := range r.Documents {
		r.Documents[i].Path = move(doc.Path)
	}
	r.Images, r.Problems = moveImages(r.Images, move), MoveProblems(r.Problems, move)
	return r
}

// MoveProblems returns a copy of problems with the files of their origins changed by move.
func MoveProblems(problems payload.Problems, move func(string) string) payload.Problems {
	problems = slices.Clone(problems)
	for i, p := range problems {
		problems[i].Origins = moveOrigins(p.Origins, move)
	}
	return problems
}

func moveImages(images []payload.Image, move func(string) string) []payload.Image {
	images = slices.Clone(images)
	for i, img := range images {
		images[i].Origins = moveOrigins(img.Origins, move)
	}
	return images
}

func moveOrigins(origins []payload.Origin, move func(string) string) []payload.Origin {
	origins = slices.Clone(origins)
	for i, o := range origins {
		origins[i].File = move(o.File)
	}
	return origins
}
