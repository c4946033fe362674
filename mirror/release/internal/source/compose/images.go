package compose

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
)

// addImages puts Compose's reading of a service's image in the place of the scanner's, wherever the two may differ.
func (r *reading) addImages(services []service) {
	vars := r.variables(services)
	built := map[string]bool{}
	for _, s := range services {
		if s.isBuilt() {
			built[withTag(vars.fill(s.image.String()).text)] = true
		}
	}
	for _, s := range services {
		image := vars.fill(s.image.String())
		if built[withTag(image.text)] || image.used != nil || len(s.written) > 1 || !s.image.Exists() || r.lineOf(s.image).Path == "" {
			r.cover(s, image)
		}
	}
	var pulled strings.Builder
	for _, s := range services {
		switch image := vars.fill(s.image.String()); {
		case !s.image.Exists() || !slices.Contains(r.Covered, r.lineOf(s.image)):
		case built[withTag(image.text)]:
			r.warnOfBuilt(s, image.text)
		case image.unknown != nil:
			r.Report(source.NotFollowed(s.origin(), fmt.Errorf("nothing sets %s", image.unknown[0]), varHint(image.unknown[0])))
		default:
			for _, name := range image.assumed {
				r.Report(source.Assumed(s.origin(), name+" is assumed to be unset, because no .env sets it", varHint(name)))
			}
			fmt.Fprintf(&pulled, "  %q:\n    image: %q\n", s.name, image.text)
			r.Edit(func(to source.Mirror) []object.Change { return rename(s.image, vars, to) })
		}
	}
	if pulled.Len() > 0 {
		name := path.Join(source.Provisional("compose", r.Key()), path.Base(r.files[0]))
		doc := payload.Document{Path: name, Data: []byte("services:\n" + pulled.String())}
		r.Builds = append(r.Builds, source.File{Document: doc, Name: cmp.Or(r.sources[r.files[0]].Name, path.Base(name)) + " (resolved)", Followed: true})
	}
}

func varHint(name string) string { return fmt.Sprintf("give its value with --var %s=VALUE", name) }

func withTag(image string) string {
	if ref, err := payload.ParseRef(image); err == nil {
		return ref.String()
	}
	return image
}

func (s service) origin() payload.Origin { return s.image.Called("the service " + s.name).Origin() }

// lineOf returns the line on which a value is scanned. It has no path if its file is not among the sources.
func (r *reading) lineOf(v object.Value) object.Span { return r.line(v.Origin().File, v.Origin().Line) }

func (r *reading) line(file string, number int) object.Span {
	return object.Span{Path: r.sources[file].Path, First: number, Last: max(number, 1)}
}

// cover keeps the scanner from the lines that make up a service's image.
func (r *reading) cover(s service, image filled) {
	for _, v := range s.written {
		r.Holders, r.Kept, r.Covered = append(r.Holders, v), append(r.Kept, v.Places()...), append(r.Covered, r.lineOf(v))
	}
	for _, used := range image.used {
		r.Covered = append(r.Covered, r.line(used.file, used.line))
	}
}

// warnOfBuilt speaks of an image that a registry may have too. One with a bare name is surely local.
func (r *reading) warnOfBuilt(s service, image string) {
	if s.hasBuild && strings.Contains(image, "/") {
		r.Report(source.Assumed(s.origin(), fmt.Sprintf("the service %s has a build, so its image %s is not mirrored", s.name, image),
			"if the host that runs it pulls this image instead of building it, give the service pull_policy: missing"))
	}
}

// rename points an image at the mirror. A variable stays if it is the tag, or if its default is the whole image.
func rename(image object.Value, vars variables, to source.Mirror) []object.Change {
	written := image.String()
	old := vars.fill(written).text
	ref, err := payload.ParseRef(old)
	pinned, moved := to.Rename(ref)
	if err != nil || !moved {
		return nil
	}
	byTag, _ := to.RenameByTag(ref)
	candidates := []string{strings.Replace(written, old, pinned.String(), 1)}
	for i, r := range written {
		if r == ':' || r == '@' {
			candidates = append(candidates, byTag.Repo.String()+written[i:])
		}
	}
	for _, text := range candidates {
		if got := vars.fill(text).text; got == pinned.String() || (got == byTag.String() && got != text) {
			return image.SetVerbatim(text)
		}
	}
	return image.SetVerbatim(pinned.String())
}
