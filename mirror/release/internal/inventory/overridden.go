package inventory

import (
	"regexp"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
)

var (
	schemaDefault = regexp.MustCompile(`openAPIV3Schema\.(properties\..*)\.default$`)
	schemaStep    = regexp.MustCompile(`properties\.([^.]+)(?:\.items)?`)
	listIndex     = regexp.MustCompile(`\[[^]]*]`)
)

// withOverriddenAsOptional marks the default of a definition as an optional place if a resource sets its field. If another
// resource leaves the field to the default, the image has a further origin there, and stays certain.
func withOverriddenAsOptional(images []payload.Image) []payload.Image {
	for i, img := range images {
		for j, o := range img.Origins {
			definition, ok := strings.CutPrefix(o.Object, "CustomResourceDefinition ")
			if !ok {
				continue
			}
			if match := schemaDefault.FindStringSubmatch(o.Field); match != nil && isSet(images, definition, schemaStep.ReplaceAllString(match[1], "$1")) {
				images[i].Origins = slices.Clone(images[i].Origins)
				images[i].Origins[j] = optional(o, "a resource overrides this default")
			}
		}
	}
	return images
}

// isSet reports whether a resource of a definition names an image in field. A definition is named by its kind's plural.
func isSet(images []payload.Image, definition, field string) bool {
	return slices.ContainsFunc(images, func(img payload.Image) bool {
		return slices.ContainsFunc(img.Origins, func(o payload.Origin) bool {
			kind, _, _ := strings.Cut(o.Object, " ")
			ofKind := kind != "" && strings.HasPrefix(definition, strings.TrimSuffix(strings.ToLower(kind), "y"))
			return ofKind && o.Role != payload.RoleImplied && listIndex.ReplaceAllString(o.Field, "") == field
		})
	})
}

// optional returns an origin as that of a place which nothing pulls from.
func optional(o payload.Origin, because string) payload.Origin {
	o.Role, o.Guess, o.Why = payload.RoleOptional, true, o.Why+", but "+because
	return o
}
