package payload

import (
	"cmp"
	"path"
	"slices"
	"time"
)

// Options are the choices that shape an inventory. The lock stores them, so that a later run from the
// same sources finds the same images.
type Options struct {
	// Rules are consulted before the built-in ones.
	Rules []Rule `json:"rules,omitempty"`
	// Vars fill placeholders in image references.
	Vars map[string]string `json:"vars,omitempty"`
	// Exclude selects images that are neither copied nor rewritten.
	Exclude []Pattern `json:"exclude,omitempty"`
	// AllowedSources, if not empty, makes every image that it does not select foreign.
	AllowedSources []Pattern        `json:"allowedSources,omitempty"`
	Substitute     []SubstituteRule `json:"substitute,omitempty"`
	Waive          []WaiveRule      `json:"waive,omitempty"`
	// AllowUnresolved waives every unresolved reference.
	AllowUnresolved bool `json:"allowUnresolved,omitempty"`
	// Platforms, as "os/arch[/variant]", trims the indexes of images that are named by tag alone.
	Platforms     []string `json:"platforms,omitempty"`
	NoAttachments bool     `json:"noAttachments,omitempty"`
}

// A SubstituteRule replaces the images that Image selects by the image With, or by a release's Component.
type SubstituteRule struct {
	Image     Pattern `json:"image"`
	With      Ref     `json:"with,omitzero"`
	Component string  `json:"component,omitempty"`
}

// A WaiveRule accepts the findings that match all the fields it sets.
type WaiveRule struct {
	Code  Code    `json:"code,omitempty"`
	Image Pattern `json:"image,omitempty"`
	// File is the end of a document's path, or a pattern as for [path.Match].
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
	// Field is an [Origin.Field], in which * stands for any text.
	Field  string `json:"field,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// Covers reports whether the rule accepts p. A rule that names a place must match each of p's origins.
func (w WaiveRule) Covers(p Problem) bool {
	if p.Severity != Finding || (w.Code != "" && w.Code != p.Code) || !w.selects(p.Image) {
		return false
	}
	if w.File == "" && w.Line == 0 && w.Field == "" {
		return true
	}
	return len(p.Origins) > 0 && !slices.ContainsFunc(p.Origins, func(o Origin) bool { return !w.at(o) })
}

func (w WaiveRule) selects(image string) bool {
	if w.Image == "" || w.Image.MatchText(image) {
		return true
	}
	ref, err := ParseRef(image)
	return err == nil && w.Image.Match(ref)
}

func (w WaiveRule) at(o Origin) bool {
	if (w.Line != 0 && w.Line != o.Line) || (w.Field != "" && (o.Field == "" || !glob(w.Field, o.Field))) {
		return false
	}
	matched, _ := path.Match(w.File, o.File) // A malformed pattern matches nothing, and the finding stays.
	return w.File == "" || matched || glob("*/"+w.File, "/"+o.File)
}

// Limits bound what untrusted input can cost. A zero field takes its default.
type Limits struct {
	FileSize     int64 // a source file; 256 MiB (--max-file-size)
	Depth        int   // levels of embedding; 16 (--max-depth)
	DecodedSize  int64 // bytes decoded from one embedded value; 256 MiB (--max-decoded-size)
	ManifestSize int64 // an image manifest; 16 MiB (--max-manifest-size)
	ParseMemory  int64 // what is parsed of one file at a time, by estimate; 1 GiB (--max-parse-memory)

	RenderTime   time.Duration // one rendering of a chart; 60 s (--max-render-time)
	RenderMemory int64         // the same, in bytes; 1 GiB (--max-render-memory)
}

// OrDefault returns l with its zero fields set to their defaults.
func (l Limits) OrDefault() Limits {
	return Limits{
		FileSize:     cmp.Or(l.FileSize, 256<<20),
		Depth:        cmp.Or(l.Depth, 16),
		DecodedSize:  cmp.Or(l.DecodedSize, 256<<20),
		ManifestSize: cmp.Or(l.ManifestSize, 16<<20),
		ParseMemory:  cmp.Or(l.ParseMemory, 1<<30),
		RenderTime:   cmp.Or(l.RenderTime, time.Minute),
		RenderMemory: cmp.Or(l.RenderMemory, 1<<30),
	}
}
