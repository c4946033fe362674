package flux

import (
	"context"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/checkout"
	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/payload"
)

// generated returns the entry of an ArtifactGenerator that makes the ExternalArtifact of this name.
func generated(generator object.Object, name string) object.Value {
	for _, artifact := range generator.Get("spec", "artifacts").Items() {
		if artifact.Get("name").String() == name {
			return artifact
		}
	}
	return object.Value{}
}

// An artifact is the files that an ArtifactGenerator has copied so far, and their names in the repository, by path.
type artifact struct {
	files map[string]payload.Document
	names map[string]string
}

// generate returns the files of an ExternalArtifact.
func (r *reading) generate(ctx context.Context, from link) (checkout.Folder, bool) {
	a := artifact{files: map[string]payload.Document{}, names: map[string]string{}}
	for _, operation := range generated(from.target, from.name).Get("copy").Items() {
		alias, pattern, _ := strings.Cut(strings.TrimPrefix(operation.Get("from").String(), "@"), "/")
		at := slices.IndexFunc(from.further, func(l link) bool { return l.ref.Get("alias").String() == alias })
		if strategy := operation.Get("strategy").String(); strategy != "" && strategy != "Overwrite" {
			return checkout.Folder{}, r.fail(fmt.Errorf("%s is made with the strategy %s, which relmirror does not follow", from, strategy), "")
		}
		if at < 0 {
			return checkout.Folder{}, r.fail(fmt.Errorf("%s is made from @%s, which is not among its generator's sources", from, alias), "")
		}
		folder, ok := r.folder(ctx, from.further[at], globBase(pattern))
		if !ok {
			return checkout.Folder{}, false
		}
		if err := a.copy(folder, pattern, operation); err != nil {
			return checkout.Folder{}, r.fail(fmt.Errorf("making %s: %w", from, err), "")
		}
	}
	return checkout.Artifact(slices.Collect(maps.Values(a.files)), a.names), true
}

// copy does one operation. As with cp, a folder goes into the destination, and "folder/**" is only its content.
func (a artifact) copy(folder checkout.Folder, pattern string, operation object.Value) error {
	to := strings.TrimPrefix(operation.Get("to").String(), "@artifact")
	base := globBase(pattern)
	if !folder.IsDir(base) {
		if strings.HasSuffix(to, "/") {
			to += path.Base(base)
		}
		return a.add(folder, base, to)
	}
	dir := path.Dir(base)
	switch {
	case base == path.Clean(pattern):
		pattern = path.Join(base, "**")
	case strings.HasSuffix(pattern, "/**") && path.Dir(pattern) == base:
		dir = base
	default:
		dir = "."
	}
	selects, excludes := glob(pattern), glob(operation.Get("exclude").Strings()...)
	return folder.Walk(base, func(file string, isDir bool) error {
		below := strings.TrimPrefix(file, base+"/")
		if isDir || !selects(file) || excludes(file) || excludes(below) || excludes(path.Base(file)) {
			return nil
		}
		return a.add(folder, file, path.Join(to, strings.TrimPrefix(file, dir+"/")))
	})
}

func (a artifact) add(folder checkout.Folder, file, to string) error {
	doc, err := folder.Read(file)
	doc.Path = path.Join("/", to)[1:]
	a.files[doc.Path], a.names[doc.Path] = doc, folder.Name(file)
	a.names[path.Dir(doc.Path)] = folder.Name(path.Dir(file))
	return err
}

// globBase returns the part of a pattern before its first folder or file with a wildcard.
func globBase(pattern string) string {
	if at := strings.IndexAny(pattern, "*?[{"); at >= 0 {
		return path.Dir(pattern[:at] + "x")
	}
	return path.Clean(pattern)
}

var (
	globSyntax = strings.NewReplacer(`\*\*/`, `(.*/)?`, `\*\*`, `.*`, `\*`, `[^/]*`, `\?`, `[^/]`, `\[!`, `[^`, `\[`, `[`, `\]`, `]`, `\{`, `(`, `\}`, `)`)
	globChoice = regexp.MustCompile(`\\\{.*?\\\}`)
)

// glob returns a function that reports whether a path matches one of patterns, in which ** crosses folders.
func glob(patterns ...string) func(string) bool {
	var compiled []*regexp.Regexp
	for _, pattern := range patterns {
		quoted := globChoice.ReplaceAllStringFunc(regexp.QuoteMeta(path.Clean(pattern)), func(choice string) string { return strings.ReplaceAll(choice, ",", "|") })
		if expression, err := regexp.Compile("^" + globSyntax.Replace(quoted) + "$"); err == nil {
			compiled = append(compiled, expression)
		}
	}
	return func(file string) bool {
		return slices.ContainsFunc(compiled, func(e *regexp.Regexp) bool { return e.MatchString(file) })
	}
}
