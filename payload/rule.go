package payload

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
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

	// Starts is the form of an image that an operator starts for the mapping at Path, as in
	// "{registry|'quay.io'}/acme/{$component}:{version|$operator.tag}". It is "nothing" for a resource that needs no image,
	// and "unknown" for one whose images no form describes. The fields from here to List go only with Starts.
	Starts string `json:"starts,omitempty"`
	// Components are the values of {$component}, unless the resource lists others in ComponentsField.
	Components      []string `json:"components,omitempty"`
	ComponentsField string   `json:"componentsField,omitempty"`
	// Operator selects the operator's image. By default the operator is recognised by its roles and its name.
	Operator Pattern `json:"operator,omitempty"`
	// Tables give {$table.NAME} for each tag of the operator. A key may have "*" for any text, and the longest match counts.
	Tables map[string]map[string]string `json:"tables,omitempty"`
	// ImageField is the field that overrides the whole image. Rewriting adds it to a resource that lacks it.
	ImageField string `json:"imageField,omitempty"`
	// When are conditions that must all hold, and Unless those of which none may. "NAME" holds if that value is set
	// and not false, and "NAME=ONE|OTHER" if it is one of those, in which "*" is any text.
	When   []string `json:"when,omitempty"`
	Unless []string `json:"unless,omitempty"`
	// List tells the user where the project lists its images.
	List string `json:"list,omitempty"`

	// Why is shown to the user when the rule explains a match or a finding.
	Why string `json:"why,omitempty"`
}

const (
	rulePathKey   = `[^.\[\]"\s]+`
	rulePathIndex = `\[(\*|\d{0,9}|"[^"]+")\]`
	ruleKeys      = `[\w-]+(\.[\w-]+|\["[^"|}=]+"\])*`
	ruleField     = `(\$\.)?` + ruleKeys
	ruleValue     = `(` + ruleField + `|\$(component|unknown|operator\.(tag|version|registry|namespace)|(setting|var|table)\.[\w.-]+|[A-Z]\w*(/[\w-]+)?\.` + ruleKeys + `))`
	ruleChoice    = `(` + ruleValue + `|'[\w./:@-]*')`
)

var (
	rulePathForm      = regexp.MustCompile(`^(` + rulePathKey + `|` + rulePathIndex + `)(\.` + rulePathKey + `|` + rulePathIndex + `)*$`)
	ruleJoinForm      = regexp.MustCompile(`^[\w./:@-]*(\{(\$\.)?[\w-]+(\.[\w-]+)*\}[\w./:@-]*)+$`)
	ruleSuffixForm    = regexp.MustCompile(`^[\w.-]{1,100}$`)
	ruleStartsForm    = regexp.MustCompile(`^([\w./:@-]|\{` + ruleChoice + `(\|` + ruleChoice + `)*\})+$`)
	ruleTable         = regexp.MustCompile(`\$table\.([\w.-]+)`)
	ruleIndex         = regexp.MustCompile(`\[\d`)
	ruleFieldForm     = regexp.MustCompile(`^(` + ruleField + `)?$`)
	ruleConditionForm = regexp.MustCompile(`^` + ruleValue + `(=.*)?$`)
)

// Validate reports whether the rule is well formed and says something.
func (r Rule) Validate() error {
	aboutTags := r.TagOnly || r.NeedsTagSuffix || len(r.TagSuffixes) > 0
	switch {
	case !rulePathForm.MatchString(r.Path):
		return fmt.Errorf(`path %q is not a field path such as spec.agents[*].image or data["app.yaml"].image`, r.Path)
	case r.Starts != "" && (r.Is != "" || r.Join != "" || aboutTags):
		return errors.New(`"starts" cannot be combined with "is", "join" or a key about tags, such as "tagOnly": write a separate rule for each`)
	case r.Starts != "":
		return r.validateStarts()
	case len(r.Components)+len(r.Tables)+len(r.When)+len(r.Unless) > 0 || r.ComponentsField+r.ImageField+r.List+string(r.Operator) != "":
		return errors.New(`the keys components, componentsField, operator, tables, imageField, when, unless and list need the key "starts": add it, or remove them`)
	case r.Is != "" && r.Is != IsImage && r.Is != IsNotImage:
		return fmt.Errorf(`unknown value %q for the key "is": use image or notImage`, r.Is)
	case r.Is == "" && r.Join == "" && !aboutTags:
		return errors.New(`the rule has no effect: add one of the keys "is", "join", "starts", "tagOnly" or "tagSuffixes"`)
	case r.Is != "" && r.Join != "":
		return errors.New(`the keys "is" and "join" cannot be combined: keep one`)
	case r.Is == IsNotImage && aboutTags:
		return errors.New(`"is: notImage" cannot be combined with a key about tags, such as "tagOnly": remove one or the other`)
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

func (r Rule) validateStarts() error {
	isWord := r.Starts == "nothing" || r.Starts == "unknown"
	switch {
	case strings.Contains(r.Path, "**") || strings.HasPrefix(r.Path, "[") || ruleIndex.MatchString(r.Path):
		return fmt.Errorf(`path %q cannot be used with "starts": write out each key, with no list index, as in spec.pools`, r.Path)
	case !isWord && (!ruleStartsForm.MatchString(r.Starts) || !strings.ContainsAny(r.Starts, ":@")):
		return fmt.Errorf(`starts %q is not valid: write "nothing", "unknown", or an image name with a tag, such as {registry|'quay.io'}/acme/db:{version|$operator.tag}`, r.Starts)
	case r.Starts == "nothing" && len(r.When)+len(r.Unless) > 0:
		return errors.New(`"starts: nothing" cannot have "when" or "unless": write "starts: unknown" with the opposite condition`)
	case strings.Contains(r.Starts, "$component") != (len(r.Components) > 0):
		return errors.New(`the key "components" and the placeholder {$component} in "starts" go together: add the one that is missing`)
	case !ruleFieldForm.MatchString(r.ImageField) || !ruleFieldForm.MatchString(r.ComponentsField):
		return errors.New("imageField and componentsField must each be a field such as image or $.spec.image")
	}
	for _, m := range ruleTable.FindAllStringSubmatch(r.Starts, -1) {
		if r.Tables[m[1]] == nil {
			return fmt.Errorf(`"starts" uses %s, but "tables" has no %s: add it`, m[0], m[1])
		}
	}
	for _, condition := range slices.Concat(r.When, r.Unless) {
		if !ruleConditionForm.MatchString(condition) {
			return fmt.Errorf("condition %q is not a value such as backup.enabled, or a test such as mode=Cluster|Sharded", condition)
		}
	}
	return nil
}
