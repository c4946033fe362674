package compiled

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
)

// Where the tag of a base came from, for [payload.Origin.Why].
const (
	whyBase     = "an operator adds the tag at run time, and the registry has the image with "
	whyResource = whyBase + "the version that a resource asks for"
	whyNear     = whyBase + "a constant that the program uses beside its name"
	whyOwnTag   = whyBase + "the operator's own tag"
	whyFar      = whyBase + "a version that the program holds elsewhere"
	whyLatest   = "a program in another image names it, without a host or a tag"
)

// busybox is the one word that is sure to be an image. It is always a helper, and is often run with no tag.
const busybox = "busybox"

// A tagSearch looks for the tag of a base on a known host.
type tagSearch struct {
	base
	repo    payload.Repo
	origins []payload.Origin
	// asked are its images in the versions of the resources.
	asked []payload.Image
	// nearOnly is set if the repository has an image already, so that weaker guesses are not worth a second one.
	nearOnly bool
	// err is why the registry could not be asked, if it could not.
	err error
}

// official reports whether the program names it by one word.
func (s *tagSearch) official() bool { return !strings.Contains(s.name, "/") }

// bases returns the distinct bases among occurrences that may be looked up.
func (o *operator) bases(occurrences []occurrence) (all []*tagSearch) {
	for _, seen := range occurrences {
		b := seen.base
		if seen.candidate.dynamicTag {
			if repos, _ := o.hosts.repositories(seen.candidate.name); len(repos) > 0 {
				b = base{name: repos[0].String(), joined: true, forms: []tagForm{{}}}
			}
		}
		repo, err := payload.ParseRepo(b.name)
		if err != nil || !slices.Contains(o.hosts, repo.Host) || repo == o.source.Repo || !o.wants(repo) || b.byRule && !o.hasRule(repo) {
			continue
		}
		s := &tagSearch{base: b, repo: repo, origins: []payload.Origin{seen.origin}}
		if s.official() && !o.mayRun(s) {
			continue
		}
		i := slices.IndexFunc(all, func(other *tagSearch) bool { return other.repo == repo })
		if i < 0 {
			all = append(all, s)
			continue
		}
		all[i].byRule = all[i].byRule && b.byRule
		all[i].origins = appendNew(all[i].origins, math.MaxInt, seen.origin)
		all[i].forms = appendNew(all[i].forms, maxNear, b.forms...)
		all[i].near = appendNew(all[i].near, 2*maxNear, b.near...)
		all[i].far = appendNew(all[i].far, maxFar, b.far...)
	}
	return all
}

// mayRun reports whether a word is likely to mean the Official Image: "redis" may as well name a protocol or a port.
func (o *operator) mayRun(s *tagSearch) bool {
	if s.name == busybox {
		return true
	}
	return !ordinaryWords[s.name] && (s.joined || o.isNamedAsKind(s) || strings.Contains(path.Base(o.source.Repo.Path), s.name))
}

func (o *operator) isNamedAsKind(s *tagSearch) bool {
	name := strings.ReplaceAll(path.Base(s.repo.Path), "-", "")
	return slices.ContainsFunc(o.resources, func(r Resource) bool { return strings.HasPrefix(strings.ToLower(r.Kind), name) })
}

// takeAskedVersions takes each base in the versions that the resources ask for, where it has them.
func (o *operator) takeAskedVersions(ctx context.Context, bases []*tagSearch) {
	inParallel(bases, func(_ int, s *tagSearch) { o.tryVersions(ctx, s) })
	// A sidecar with a constant of its own may happen to have a tag like the resource's version, which is then for the
	// base that has no constant, or that is named as the resource's kind.
	isMain := func(s *tagSearch) bool { return len(s.asked) > 0 && (len(s.near) == 0 || o.isNamedAsKind(s)) }
	mainIsKnown := slices.ContainsFunc(bases, isMain)
	inParallel(bases, func(_ int, s *tagSearch) {
		if len(s.asked) > 0 && mainIsKnown && !isMain(s) {
			if img, err := o.first(ctx, s.options(whyNear, s.near...)); err == nil {
				o.take(img)
				s.asked = nil
			}
		}
		o.take(s.asked...)
	})
}

func (o *operator) tryVersions(ctx context.Context, s *tagSearch) {
	if s.name == busybox {
		return
	}
	for _, version := range o.versions() {
		builds := slices.DeleteFunc(slices.Concat(s.near, s.far), func(tag string) bool { return !isVersion(tag, version) })
		img, err := o.first(ctx, s.options(whyResource, append(spellings(version), builds...)...))
		if err == nil {
			s.asked = append(s.asked, img)
		} else if !errors.Is(err, payload.ErrNotFound) {
			s.err = err
			return
		}
	}
}

// takeDefault takes the tag that the operator is likeliest to use when no resource names one.
func (o *operator) takeDefault(ctx context.Context, s *tagSearch) {
	options := s.options(whyNear, s.near...)
	switch {
	case s.nearOnly:
	case !s.official(): // An Official Image has so many tags that any number would be among them.
		options = slices.Concat(options, s.options(whyOwnTag, spellings(o.source.Tag)...), s.options(whyFar, s.far...))
	case s.name == busybox:
		options = append(options, s.options(whyLatest, "latest")...)
	}
	img, err := payload.Image{}, s.err
	if err == nil {
		img, err = o.first(ctx, options)
	}
	switch {
	case err == nil:
		o.take(img)
		if img.Origins[0].Why == whyFar {
			o.report(img.Problem(payload.Warning, CodeUnsettled, "its tag is a guess: the operator's binary contains this version, but not next to the repository's name",
				"if the cluster pulls another, add it with --image"))
		}
	case s.nearOnly:
	case !isAbsent(err):
		o.reportUnconfirmed(s.repo.String(), s.origins, fmt.Sprintf("the operator chooses its tag at run time, and its registry could not be asked: %v", err), err)
	case len(o.known[s.repo]) == 0 && !s.official() && (s.joined || strings.Contains(s.repo.Path, "/")):
		// A name with one part and no colon, such as quay.io/acme, is more often the start of other names.
		o.reportUnconfirmed(s.repo.String(), s.origins, "the operator chooses its tag at run time, and the registry has none of the versions that were tried", err)
	}
}

// spellings returns a version as it is, and with its "v" added or removed.
func spellings(version string) []string {
	if bare, had := strings.CutPrefix(version, "v"); had {
		return []string{version, bare}
	}
	if !hasVersion.MatchString(version) && !isNumber(version) {
		return []string{version}
	}
	return []string{version, "v" + version}
}

// options returns the images that the base makes with each of versions.
func (s *tagSearch) options(why string, versions ...string) (images []payload.Image) {
	origins := slices.Clone(s.origins)
	for i := range origins {
		origins[i].Why = why
	}
	for _, version := range versions {
		for _, form := range s.forms {
			if version != "" && (form.prefix != "v" || version[0] != 'v') {
				images = append(images, payload.Image{Source: payload.Ref{Repo: s.repo, Tag: form.prefix + version + form.suffix}, Origins: origins})
			}
		}
	}
	return images
}
