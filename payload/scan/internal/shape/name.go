// Package shape holds the heuristics that look at text alone: does this key, variable or flag name an image, and does this
// value look like one?
package shape

import (
	"slices"
	"strings"
	"unicode"
)

// A Part is the component of a reference that a field holds.
type Part uint8

// The parts, in the order in which they are joined.
const (
	NoPart Part = iota
	Registry
	Owner
	Repository
	Image
	Name
	Tag
	Version
	Digest
	PartCount
)

// A Label is what the name of a key, variable or flag says about its value.
type Label struct {
	// Image is set when the name says that the value is an image or, with Plural, several.
	Image, Plural bool
	// Machine is set when the name suggests another sort of image, such as a disk's or a picture.
	Machine bool
	// Loose is set when unknown words follow "image", so that the value may be something else about one.
	Loose bool
	// Prefix is set when the value is likely only the start of a name.
	Prefix bool
	// Base is set for an image that is named as a base, and NameOnly for one such as RELATED_IMAGE_DB_NAME.
	// Without a tag, neither means :latest.
	Base, NameOnly bool
	// Prose is set for text that is meant for people.
	Prose bool
	Pause bool
	// Stream is set for the name of an OpenShift image stream or of its tag, which only looks like an image.
	Stream bool
	// Part is the component of a split reference that the name suggests. Stem is the name without that word, and is equal
	// for the fields of one reference.
	Part Part
	Stem string
	// Mentions is set when the word "image" is anywhere in the name.
	Mentions bool
}

func set(words string) map[string]bool {
	s := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		s[word] = true
	}
	return s
}

var (
	parts = map[string]Part{
		"registry": Registry, "hub": Registry, "repository": Repository, "repo": Repository, "image": Image, "name": Name,
		"tag": Tag, "version": Version, "digest": Digest, "sha": Digest, "sha256": Digest, "shasum": Digest,
	}
	// After "image", these words still mean the image itself, as in imageName.
	wholeWords = set("name names ref refs reference references url uri spec pullspec override overrides list map full location")
	// After "image", these words mean something else, as in imagePullPolicy.
	aboutWords = set(`pull policy secret secrets tag tags version versions digest digests sha registry registries repo repository
		repositories prefix suffix path paths dir file size type types id ids gc stream streams format pattern patterns regex
		filter selector family project label labels enabled check verification credential credentials service namespace cache
		mode count hash owner lookup class builder org base variant flavor user username password host server key threshold`)
	machineWords = set(`os vm machine boot disk background logo icon cover banner avatar og hero header ami cloud glance rbd
		iso server instance template output target dest destination result exclude excluded ignore allowed skip`)
	prefixWords = set(`registry registries hub repo repos repository repositories prefix mirror mirrors source sources location
		org organization namespace base scope scopes host server endpoint url path chart module package import`)
	proseWords = set("description descriptions summary help doc docs documentation comment comments message readme note notes usage example examples")
)

// PartOfImage returns the part that an ambiguous key, such as "host", holds inside a mapping that is named as an image.
func PartOfImage(key string) Part {
	switch strings.ToLower(key) {
	case "host", "hostname", "server", "domain":
		return Registry
	case "org", "organization", "organisation", "namespace", "project", "owner":
		return Owner
	case "path", "url", "uri":
		return Repository
	}
	return NoPart
}

// Classify reads a name in any of the usual spellings: camelCase, snake_case, kebab-case, dotted.
func Classify(name string) Label {
	w := Words(name)
	if len(w) == 0 {
		return Label{}
	}
	last := w[len(w)-1]
	l := Label{Part: parts[last], Prefix: prefixWords[last], Prose: proseWords[last] && name != "alm-examples"}
	stem := slices.DeleteFunc(slices.Clone(w[:len(w)-1]), func(word string) bool { return word == "image" })
	l.Stem = strings.Join(stem, " ")
	at := lastIndex(w, "image", "images", "img", "pullspec")
	l.Pause = last == "sandbox" || (at > 0 && slices.Contains([]string{"sandbox", "pause", "infra"}, w[at-1])) ||
		strings.HasSuffix(l.Stem, "infra container")
	if at < 0 {
		return l
	}
	l.Mentions = true
	after := w[at+1:]
	l.Stream = len(after) > 0 && after[0] == "stream"
	related := at == 1 && w[0] == "related" && len(after) > 0
	if related {
		l.Part = NoPart
	}
	whole := !slices.ContainsFunc(after, func(word string) bool { return !wholeWords[word] })
	l.Image = related || whole || !slices.ContainsFunc(after, func(word string) bool { return aboutWords[word] })
	l.Plural = l.Image && (w[at] == "images" || last == "list" || last == "map" || last == "overrides")
	l.Machine, l.Loose = at > 0 && machineWords[w[at-1]], !related && !whole
	l.Prefix, l.Prose = l.Prefix && !l.Image, l.Prose && !related
	l.Base, l.NameOnly = l.Image && slices.Contains(w, "base"), l.Image && last == "name" && len(after) > 1
	if l.Part == Name && len(after) == 1 {
		l.Part = Image
	}
	return l
}

func lastIndex(words []string, wanted ...string) int {
	for i, word := range slices.Backward(words) {
		if slices.Contains(wanted, word) {
			return i
		}
	}
	return -1
}

// Words returns the lower-case words of a name. Of "example.com/key" only the key counts.
func Words(name string) []string {
	name = name[strings.LastIndexByte(name, '/')+1:]
	var list []string
	start := 0
	flush := func(end, next int) {
		word := strings.ToLower(name[start:end])
		start = next
		if head, glued := strings.CutSuffix(word, "image"); glued && head != "" {
			list = append(list, head, "image")
		} else if tail, glued := strings.CutPrefix(word, "image"); glued && (parts[tail] != NoPart || tail == "stream") {
			list = append(list, "image", tail)
		} else if word != "" {
			list = append(list, word)
		}
	}
	upper := func(i int) bool { return i < len(name) && unicode.IsUpper(rune(name[i])) }
	lower := func(i int) bool { return i < len(name) && unicode.IsLower(rune(name[i])) }
	for i := range len(name) {
		switch {
		case !IsAlnum(name[i]):
			flush(i, i+1)
		case i > start && upper(i) && (!upper(i-1) || lower(i+1)):
			flush(i, i)
		}
	}
	flush(len(name), len(name))
	return list
}

// IsAlnum reports whether c is an ASCII letter or digit.
func IsAlnum(c byte) bool {
	return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9')
}
