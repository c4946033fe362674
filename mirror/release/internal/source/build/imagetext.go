package build

import (
	"regexp"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/object"
)

// keep, as a part of an argument of "kustomize edit set image", stands for what the kustomization file has.
const keep = "*"

var imageParts = regexp.MustCompile(`^(.*?)(?::([^:/@]*))?(?:@(.*))?$`)

// imageOfText reads an argument of "kustomize edit set image": [NAME=]NEWNAME[:TAG][@DIGEST].
func imageOfText(entry, list object.Value) image {
	i := image{entry: entry, list: list, asText: true}
	name, result, renames := strings.Cut(entry.String(), "=")
	if !renames {
		result = name
	}
	if parts := imageParts.FindStringSubmatch(result); parts != nil {
		i.name, i.newTag, i.digest = parts[1], parts[2], parts[3]
	}
	if renames {
		i.name, i.newName = name, i.name
	}
	return i
}

// keeping returns the entry with the parts of own that it asks to keep.
func (i image) keeping(own image) image {
	for part, kept := range map[*string]string{&i.newName: own.newName, &i.newTag: own.newTag, &i.digest: own.digest} {
		if *part == keep {
			*part = kept
		}
	}
	return i
}

// written returns the entry in the form that its list has.
func (i image) written() any {
	if !i.asText {
		return i.data()
	}
	text := i.name
	for _, part := range [][2]string{{"=", i.newName}, {":", i.newTag}, {"@", i.digest}} {
		if part[1] != "" {
			text += part[0] + part[1]
		}
	}
	return text
}
