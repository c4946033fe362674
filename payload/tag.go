package payload

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/opencontainers/go-digest"
)

const maxTagLength = 128

var (
	tagForm  = regexp.MustCompile(`^\w[\w.-]{0,127}$`)
	keepForm = regexp.MustCompile(`^keep-([0-9a-f]{64})-([0-9a-f]{12})-([a-z0-9-]+)$`)
)

func validateTags(tags ...string) error {
	for _, tag := range tags {
		if !tagForm.MatchString(tag) {
			return fmt.Errorf("%q is not a valid tag", tag)
		}
	}
	return nil
}

// A KeepTag holds one image in the mirror for one owner, so that garbage collection spares it after
// its source tag has moved. Its form is "keep-<Hex>-<Source>-<Owner>".
type KeepTag struct {
	Hex    string // the first 64 hexadecimal digits of the image's digest
	Source string // the first 12 of the SHA-256 of the source repository's name
	Owner  string
}

// KeepTag returns the tag by which m's owner holds the image d of source.
func (m Mirror) KeepTag(source Repo, d digest.Digest) KeepTag {
	return KeepTag{Hex: truncate(d.Encoded(), 64), Source: shortHash(source.String(), 12), Owner: m.owner()}
}

// ParseKeepTag reports whether tag is a keep tag, and returns its parts.
func ParseKeepTag(tag string) (KeepTag, bool) {
	parts := keepForm.FindStringSubmatch(tag)
	if parts == nil {
		return KeepTag{}, false
	}
	return KeepTag{Hex: parts[1], Source: parts[2], Owner: parts[3]}, true
}

func (k KeepTag) String() string { return "keep-" + k.Hex + "-" + k.Source + "-" + k.Owner }

// Tag returns the mirror's spelling of source's tag: the same, except in the flat layout.
func (m Mirror) Tag(source Repo, tag string) string {
	if tag == "" || !m.flattens(source) {
		return tag
	}
	return flatTag(source, tag)
}

// flatTag is "<path, with - for />-<tag>-<hash>". The hash of the whole name keeps tags apart that
// flattening or cutting would make equal.
func flatTag(source Repo, tag string) string {
	hash := "-" + shortHash(source.String()+":"+tag, 12)
	readable := strings.ReplaceAll(source.Path, "/", "-") + "-" + tag
	return truncate(readable, maxTagLength-len(hash)) + hash
}

func shortHash(s string, digits int) string { return digest.FromString(s).Encoded()[:digits] }

func truncate(s string, n int) string { return s[:min(len(s), n)] }
