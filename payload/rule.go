package payload

import (
	"errors"
	"fmt"
	"regexp"
)

// A Meaning is what a [Rule] says that a field holds.
type Meaning string

// The meanings.
const (
	IsImage    Meaning = "image"    // a whole reference, or a list of them
	IsNotImage Meaning = "notImage" // no reference, here or anywhere below
)

// A Rule tells the scanner what one field of one kind of object holds.
type Rule struct {
	// Group and Kind select objects. An empty one selects all, and documents that are no Kubernetes objects.
	Group string `json:"group,omitempty"`
	Kind  string `json:"kind,omitempty"`
	// Path leads from the object to the field, as in `spec.agents[*].image` or `data["app.yaml"].image`.
	// "*" is any one key and "**" any number of them. "[*]" may be left out.
	Path string  `json:"path"`
	Is   Meaning `json:"is,omitempty"`
	// Join says how the fields of the mapping at Path make a reference, as in "{repository}/{image}:{version}".
	// A field is a dotted path from that mapping, or from the object if it starts with "$.".
	Join string `json:"join,omitempty"`
	// TagOnly says that the field has no room for a digest.
	TagOnly bool `json:"tagOnly,omitempty"`
	// TagSuffixes are what an operator appends to the tag at run time. Each makes one image.
	TagSuffixes []string `json:"tagSuffixes,omitempty"`
	// NeedsTagSuffix makes a tag unresolved until some rule for the field has TagSuffixes.
	NeedsTagSuffix bool `json:"needsTagSuffix,omitempty"`
	// Why is shown to the user when the rule explains a match or a finding.
	Why string `json:"why,omitempty"`
}

const (
	rulePathKey   = `[^.\[\]"\s]+`
	rulePathIndex = `\[(\*|\d{0,9}|"[^"]+")\]`
)

var (
	rulePathForm   = regexp.MustCompile(`^(` + rulePathKey + `|` + rulePathIndex + `)(\.` + rulePathKey + `|` + rulePathIndex + `)*$`)
	ruleJoinForm   = regexp.MustCompile(`^[\w./:@-]*(\{(\$\.)?[\w-]+(\.[\w-]+)*\}[\w./:@-]*)+$`)
	ruleSuffixForm = regexp.MustCompile(`^[\w.-]{1,100}$`)
)

// Validate reports whether the rule is well formed and says something.
func (r Rule) Validate() error {
	aboutTags := r.TagOnly || r.NeedsTagSuffix || len(r.TagSuffixes) > 0
	switch {
	case !rulePathForm.MatchString(r.Path):
		return fmt.Errorf(`path %q is not a field path such as spec.agents[*].image or data["app.yaml"].image`, r.Path)
	case r.Is != "" && r.Is != IsImage && r.Is != IsNotImage:
		return fmt.Errorf("unknown value %q for is: use image or notImage", r.Is)
	case r.Is == "" && r.Join == "" && !aboutTags:
		return errors.New("the rule says nothing: add is, join, tagOnly or tagSuffixes")
	case r.Is != "" && r.Join != "":
		return errors.New("is and join exclude each other: keep one")
	case r.Is == IsNotImage && aboutTags:
		return errors.New("a field that is not an image has no tag: remove is, or the settings for tags")
	case r.Join != "" && !ruleJoinForm.MatchString(r.Join):
		return fmt.Errorf("join %q is not a form such as {repository}/{image}:{version}", r.Join)
	}
	for _, suffix := range r.TagSuffixes {
		if !ruleSuffixForm.MatchString(suffix) {
			return fmt.Errorf("tag suffix %q may hold only letters, digits, '.', '_' and '-'", suffix)
		}
	}
	return nil
}
