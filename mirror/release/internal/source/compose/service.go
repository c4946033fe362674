package compose

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/checkout"
	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
)

// A service is what a project's files say of where one service's image comes from.
type service struct {
	name string
	// image is the last of written, unless that resets it.
	image      object.Value
	written    []object.Value
	hasBuild   bool
	pullPolicy string
}

func (s service) hasVariable() bool { return strings.Contains(s.image.String(), "$") }

func (s service) isBuilt() bool {
	return s.hasBuild && slices.Contains([]string{"", "build", "never"}, s.pullPolicy)
}

// maxExtends ends a chain of services that extend each other.
const maxExtends = 32

// apply returns s with what doc says of the service of that name, and of any that it extends.
func (r *reading) apply(s service, doc object.Value, name string, depth int) service {
	spec := doc.Get("services", name)
	s.name = cmp.Or(s.name, name)
	if spec.String() != "" {
		r.Report(source.NotFollowed(spec.Called("the service "+name).Origin(), errors.New("it is a string, not a YAML mapping"), "put a plain space after each key's colon"))
	}
	if extends := spec.Get("extends"); extends.Exists() {
		base, err := r.extended(doc, extends, depth)
		if err != nil {
			r.Report(source.NotFollowed(extends.Called("the service "+name).Origin(), err, `correct its extends, or add the output of "docker compose config" to the sources`))
		} else {
			s = r.apply(s, base, cmp.Or(extends.Get("service").String(), extends.String()), depth+1)
		}
	}
	if image := spec.Get("image"); isReset(image) {
		s.image, s.written = object.Value{}, append(s.written, image)
	} else if image.String() != "" {
		s.image, s.written = image, append(s.written, image)
	}
	if build := spec.Get("build"); build.Exists() {
		s.hasBuild = !isReset(build)
	}
	s.pullPolicy = cmp.Or(spec.Get("pull_policy").String(), s.pullPolicy)
	return s
}

// isReset reports whether a value is what "!reset" leaves of it once it is parsed.
func isReset(v object.Value) bool {
	return v.Exists() && slices.Contains([]string{`""`, `"null"`, `"~"`, "{}", "[]"}, string(v.JSON()))
}

// extended returns the document that has the service which extends names.
func (r *reading) extended(doc, extends object.Value, depth int) (object.Value, error) {
	if depth == maxExtends {
		return doc, errors.New("it extends itself")
	}
	file := extends.Get("file")
	if !file.Exists() {
		return doc, nil
	}
	return r.parse(checkout.Locate(path.Dir(file.Origin().File), file.String()))
}
