package source

import (
	"fmt"
	"path"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/internal/lists"
	"github.com/relmirror/relmirror/mirror/release/internal/files"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/payload"
)

// withoutPathConflicts leaves one file or chart for each path of the output, and reports the others.
func withoutPathConflicts(y Yield) Yield {
	consumed := lists.Set(y.Consumed)
	y.Files = slices.DeleteFunc(y.Files, func(f File) bool { return consumed[f.InRepository] })
	o := pathOwners{byPath: map[string]string{}}
	y.Builds = slices.DeleteFunc(y.Builds, func(f File) bool { return !o.reserve(RenderedDir+f.Path, f.Name) })
	y.Files = slices.DeleteFunc(y.Files, func(f File) bool { return !o.reserve(f.Path, f.Name) })
	for _, f := range y.Files {
		for dir := path.Dir(f.Path); dir != "."; dir = path.Dir(dir) {
			if file, taken := o.byPath[dir]; taken {
				o.refuse(f.Name, file, dir, fileHint)
			}
		}
	}
	y.separateNamesakes()
	y.Charts = o.distinct(y.Charts)
	y.Report(o.problems...)
	y.Report(ambiguousImages(y.Images)...)
	return y
}

// separateNamesakes moves a chart that a controller reads from the repository to a folder of its own in the mirror,
// if another chart has its name and version. Controllers tell such charts apart by their paths.
func (y *Yield) separateNamesakes() {
	charts := slices.Clone(y.Charts)
	for i, c := range charts {
		isNamesake := func(other Chart) bool { return other.Source == c.Source && !slices.Equal(other.Archive, c.Archive) }
		if !c.Followed() || c.Source.Repo.Host != payload.LocalHost || !slices.ContainsFunc(charts, isNamesake) {
			continue
		}
		content := digest.FromBytes(c.Archive)
		folder, name := path.Split(c.Source.Repo.Path)
		y.Charts[i].Source.Repo.Path = path.Join(folder, content.Encoded()[:12], name)
		if at := slices.IndexFunc(y.Artifacts, func(a payload.Artifact) bool { return a.Source == c.Source && a.Content[content] != nil }); at >= 0 {
			y.Artifacts[at].Source = y.Charts[i].Source
		}
		y.moveInstalled(c, y.Charts[i].Source)
	}
}

func (y *Yield) moveInstalled(c Chart, to payload.Ref) {
	for i, img := range y.Installed {
		if img.Source == c.Source && img.Origins[0].String() == moveOrigins([]payload.Origin{c.Installs[0].Holder}, y.Final)[0].String() {
			y.Installed[i].Source = to
			return
		}
	}
}

// ambiguousImages reports each name under which archives hold two different images.
func ambiguousImages(images []payload.Image) (problems payload.Problems) {
	first := map[payload.Ref]payload.Image{}
	for _, img := range images {
		if img.Kind != "" || img.Digest == "" || len(img.Origins) == 0 || img.Origins[0].Role != payload.RoleListed {
			continue
		}
		if other, seen := first[img.Source]; !seen {
			first[img.Source] = img
		} else if other.Digest != img.Digest {
			problems = append(problems, img.Problem(payload.BadInput, payload.CodeUnreadable,
				fmt.Sprintf("it is %s here, and %s in %s", img.Digest, other.Digest, other.Origins[0]), "leave one of the two out of the sources"))
		}
	}
	return problems
}

const fileHint = "name a directory that holds both, or rename one"

// pathOwners knows which source has each path of the output.
type pathOwners struct {
	byPath   map[string]string
	problems payload.Problems
}

// reserve reports false if the path is taken, by the same file under another name or by a different one.
func (o *pathOwners) reserve(path, name string) bool {
	earlier, taken := o.byPath[path]
	if !taken {
		o.byPath[path] = name
	} else if files.RealPath(earlier) != files.RealPath(name) {
		o.refuse(name, earlier, path, fileHint)
	}
	return !taken
}

func (o *pathOwners) refuse(name, other, path, hint string) {
	o.problems = append(o.problems, report.At(name, payload.BadInput, report.CodeOutput,
		fmt.Sprintf("it and %s would both be %s in the output", other, path), hint))
}

// distinct keeps the first chart of each name. It also refuses two that would be one artifact in the mirror.
func (o *pathOwners) distinct(charts []Chart) (kept []Chart) {
	for _, c := range charts {
		sameName := slices.IndexFunc(kept, func(other Chart) bool { return other.Name == c.Name })
		switch {
		case slices.ContainsFunc(kept, func(other Chart) bool { return other.Source == c.Source && !slices.Equal(other.Archive, c.Archive) }):
			o.problems = append(o.problems, report.At(c.Place, payload.BadInput, payload.CodeUnreadable,
				fmt.Sprintf("another chart is also %s at version %s, with other content: change the version of one", path.Base(c.Source.Repo.Path), c.Source.Tag), ""))
		case sameName >= 0 && c.Followed():
			kept[sameName].Installs = slices.Concat(kept[sameName].Installs, c.Installs)
			kept[sameName].Selectors = slices.Concat(kept[sameName].Selectors, c.Selectors)
		case sameName >= 0:
			o.refuse(c.Place, kept[sameName].Place, "charts/"+c.Name, "list them under charts in relmirror.yaml, each with a name of its own")
		default:
			kept = append(kept, c)
		}
	}
	return kept
}
