package payload

import (
	"cmp"
	"fmt"
	"strings"
)

// A Role says what kind of place named an image.
type Role string

// The places that name images. Later releases may add more.
const (
	RoleContainer          Role = "container"
	RoleInitContainer      Role = "initContainer"
	RoleEphemeralContainer Role = "ephemeralContainer"
	RoleVolume             Role = "volume"
	RoleEnv                Role = "env"
	RoleArg                Role = "arg"
	RoleField              Role = "field"
	RoleConfig             Role = "config"
	RoleAnnotation         Role = "annotation"
	RoleParameter          Role = "parameter"
	RoleImageStream        Role = "imageStream"
	RoleRelatedImage       Role = "relatedImage"
	RoleOptional           Role = "optional"   // a place that nothing pulls from until it is turned on, such as a disabled component
	RoleDependency         Role = "dependency" // a Crossplane package that another depends on
	RolePause              Role = "pause"
	RoleListed             Role = "listed" // in an image list, a flag or the configuration file
	RoleChart              Role = "chart"
	RoleRelease            Role = "release"
	RoleComponent          Role = "component"
	RoleBootImage          Role = "bootImage"
	RoleCatalog            Role = "catalog"
	RoleBundle             Role = "bundle"
	RoleCompiledIn         Role = "compiledIn"
	RoleImplied            Role = "implied" // a custom resource for which an operator starts the image
)

// An Origin is one place where an image was named.
type Origin struct {
	// File is a [Document.Path]; for a remote source, the flag or the image that held the name.
	File string `json:"file"`
	// Line counts from 1 in File, also for a value embedded in another. It is 0 where there are no lines.
	Line int `json:"line,omitempty"`
	// Object is "Kind namespace/name", as far as those are known.
	Object string `json:"object,omitempty"`
	// Field is the path to the value within the object, through any embedding.
	Field string `json:"field,omitempty"`
	Role  Role   `json:"role,omitempty"`
	// Guess is set when only the value's shape says that it is an image.
	Guess bool `json:"guess,omitempty"`
	// Why explains the match to a person. It is not stored.
	Why string `json:"-"`
}

// String gives "file:line".
func (o Origin) String() string {
	if o.Line == 0 {
		return o.File
	}
	return fmt.Sprintf("%s:%d", o.File, o.Line)
}

// InImage reports whether the place is a file inside an image, written "IMAGE!/FILE". It cannot be rewritten.
func (o Origin) InImage() bool {
	name, _, inside := strings.Cut(o.File, "!/")
	if !inside {
		return false
	}
	ref, err := ParseRef(name)
	return err == nil && ref.String() == name
}

func compareOrigins(a, b Origin) int {
	return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Object, b.Object),
		cmp.Compare(a.Field, b.Field), cmp.Compare(a.Role, b.Role))
}
