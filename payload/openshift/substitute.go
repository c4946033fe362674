package openshift

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/blang/semver/v4"

	"github.com/relmirror/relmirror/payload"
)

// Substitute applies rules, and then the pairs of any image-references file among the documents, to the
// images that were found in text and to those of sources. It returns all images, merged.
//
// An image found in text gives way to its replacement, and [payload.Renamer] rewrites the text. An image
// that is named inside another cannot be rewritten. It stays, with [payload.Image.From] set, so that the
// mirror serves the replacement under its name; only a rule does that.
func Substitute(found []payload.Image, sources *payload.Sources, rules []payload.SubstituteRule) ([]payload.Image, []payload.Substitution, payload.Problems) {
	s := &substituter{releases: newestFirst(sources.Releases), own: releaseImages(sources.Releases), made: map[payload.Ref]*payload.Substitution{}}
	for _, rule := range rules {
		s.addRule(rule)
	}
	for _, doc := range sources.Documents {
		if len(s.releases) > 0 && path.Base(doc.Path) == imageReferencesName {
			s.addPlaceholders(doc)
		}
	}
	var images []payload.Image
	for _, img := range found {
		images = append(images, s.replace(img))
	}
	for _, img := range sources.Images {
		if onlyListed(img) {
			images = append(images, s.replace(img))
		} else {
			images = append(images, s.serveReplacement(img))
		}
	}
	var substitutions []payload.Substitution
	for _, made := range s.made {
		substitutions = append(substitutions, *made)
	}
	slices.SortFunc(substitutions, func(a, b payload.Substitution) int { return cmp.Compare(a.Image.String(), b.Image.String()) })
	return payload.Merge(images), substitutions, s.problems
}

type substituter struct {
	releases     []payload.Release
	own          imageSet
	rules        []payload.SubstituteRule // each with With set
	placeholders []placeholder
	made         map[payload.Ref]*payload.Substitution
	problems     payload.Problems
}

// A placeholder is an operator's stand-in name for a component.
type placeholder struct {
	ref payload.Ref
	// anyTag is set if it was written with no tag or digest.
	anyTag    bool
	component string
	file      string
}

func (p placeholder) matches(ref payload.Ref) bool {
	if p.ref.Digest == "" {
		ref.Digest = ""
	}
	return ref == p.ref || (p.anyTag && ref.Repo == p.ref.Repo)
}

func (s *substituter) addRule(rule payload.SubstituteRule) {
	var err error
	switch {
	case rule.Image == "" || rule.With.IsZero() == (rule.Component == ""):
		err = errors.New("it needs image, and either with or component")
	case rule.Component != "":
		rule.With, err = s.component(rule.Component)
	}
	if err != nil {
		s.problems = append(s.problems, payload.Problem{
			Severity: payload.BadInput, Code: CodeSubstitution, Image: string(rule.Image),
			Message: "its substitute rule cannot be applied: " + err.Error(),
			Hint:    "relmirror list --release REF shows an OpenShift release's components",
		})
		return
	}
	s.rules = append(s.rules, rule)
}

func (s *substituter) addPlaceholders(doc payload.Document) {
	report := func(image, message string) {
		s.problems = append(s.problems, payload.Problem{
			Severity: payload.BadInput, Code: CodeSubstitution, Image: image, Origins: []payload.Origin{{File: doc.Path}}, Message: message,
		})
	}
	stream, err := parseImageStream(doc)
	if err != nil {
		report("", "cannot pair its placeholders with components: "+err.Error())
		return
	}
	for _, tag := range stream.Spec.Tags {
		ref, err := tag.image()
		if err != nil {
			report("", err.Error())
			continue
		}
		i := slices.IndexFunc(s.placeholders, func(p placeholder) bool { return p.ref == ref && p.component != tag.Name })
		if i >= 0 && !s.own.has(ref) && !s.hasRule(ref) {
			other := s.placeholders[i]
			report(ref.String(), fmt.Sprintf("it stands for %s here and for %s in %s; choose with a substitute rule", tag.Name, other.component, other.file))
			continue
		}
		anyTag := !strings.ContainsAny(path.Base(tag.From.Name), ":@")
		s.placeholders = append(s.placeholders, placeholder{ref: ref, anyTag: anyTag, component: tag.Name, file: doc.Path})
	}
}

// component returns the image of that name in the newest release that has one.
func (s *substituter) component(name string) (payload.Ref, error) {
	if len(s.releases) == 0 {
		return payload.Ref{}, fmt.Errorf("the component %s needs an OpenShift release among the sources: add one with --release", name)
	}
	var image payload.Ref
	var version string
	for _, release := range s.releases {
		i := slices.IndexFunc(release.Components, func(c payload.Component) bool { return c.Name == name })
		switch {
		case i < 0:
		case image.IsZero():
			image, version = release.Components[i].Image, release.Version
		case release.Version == version && release.Components[i].Image != image:
			return payload.Ref{}, fmt.Errorf("two OpenShift releases of version %s have different components %s", version, name)
		}
	}
	if image.IsZero() {
		return image, fmt.Errorf("the OpenShift release has no component %s", name)
	}
	return image, nil
}

func newestFirst(releases []payload.Release) []payload.Release {
	return slices.SortedStableFunc(slices.Values(releases), func(a, b payload.Release) int {
		// A version that does not parse is zero, and sorts last.
		first, _ := semver.ParseTolerant(a.Version)
		second, _ := semver.ParseTolerant(b.Version)
		return second.Compare(first)
	})
}

// rule returns the first rule that selects ref. A replacement is never replaced in turn.
func (s *substituter) rule(ref payload.Ref) (payload.SubstituteRule, bool) {
	i := slices.IndexFunc(s.rules, func(r payload.SubstituteRule) bool { return r.Image.Match(ref) })
	if i < 0 || slices.ContainsFunc(s.rules, func(r payload.SubstituteRule) bool { return r.With == ref }) {
		return payload.SubstituteRule{}, false
	}
	return s.rules[i], true
}

func (s *substituter) hasRule(ref payload.Ref) bool {
	_, ok := s.rule(ref)
	return ok
}

// paired returns the rule that an image-references file implies for img.
func (s *substituter) paired(img payload.Image) (payload.SubstituteRule, bool) {
	i := slices.IndexFunc(s.placeholders, func(p placeholder) bool { return p.ref == img.Source })
	if i < 0 {
		i = slices.IndexFunc(s.placeholders, func(p placeholder) bool { return p.matches(img.Source) })
	}
	if i < 0 || s.own.has(img.Source) {
		return payload.SubstituteRule{}, false
	}
	p := s.placeholders[i]
	with, err := s.component(p.component)
	if err != nil {
		s.problems = append(s.problems, img.Problem(payload.Finding, payload.CodeForeign,
			fmt.Sprintf("foreign image: %s makes it a placeholder, but %v", p.file, err), foreignHint(img.Source, "")))
		return payload.SubstituteRule{}, false
	}
	return payload.SubstituteRule{With: with, Component: p.component}, true
}

func (s *substituter) replace(img payload.Image) payload.Image {
	rule, ok := s.rule(img.Source)
	if !ok {
		rule, ok = s.paired(img)
	}
	if !ok {
		return img
	}
	return payload.Image{Source: rule.With, Origins: s.record(img, rule)}
}

func (s *substituter) serveReplacement(img payload.Image) payload.Image {
	rule, ok := s.rule(img.Source)
	if !ok {
		return img
	}
	if img.Kind != "" || img.Source.Digest != "" {
		s.problems = append(s.problems, img.Problem(payload.Finding, CodeSubstitution,
			"a substitute rule selects it, but it is pinned where it cannot be rewritten", "narrow the rule for "+string(rule.Image)))
		return img
	}
	return payload.Image{Source: img.Source, From: rule.With, Origins: s.record(img, rule)}
}

// record notes a substitution and returns the replacement's origins. A replacement is no guess:
// if it cannot be had, the run must fail.
func (s *substituter) record(img payload.Image, rule payload.SubstituteRule) []payload.Origin {
	if s.made[img.Source] == nil {
		s.made[img.Source] = &payload.Substitution{Image: img.Source, With: rule.With, Component: rule.Component}
	}
	s.made[img.Source].Origins = append(s.made[img.Source].Origins, img.Origins...)
	origins := slices.Clone(img.Origins)
	for i := range origins {
		origins[i].Guess = false
	}
	return origins
}
