package openshift

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
)

// imageSet is a set of images, by the names that nodes pull.
type imageSet map[payload.Ref]bool

func releaseImages(releases []payload.Release) imageSet {
	h := imageSet{}
	for _, release := range releases {
		h[release.Source] = true
		h[payload.Ref{Repo: release.Source.Repo, Digest: release.Digest}] = true
		for _, c := range release.Components {
			h[c.Image.Pulled()] = true
		}
	}
	return h
}

func (h imageSet) has(ref payload.Ref) bool { return h[ref] || h[ref.Pulled()] }

func (h imageSet) hasImage(img payload.Image) bool { return h.has(img.Source) }

func sourcesOf(images []payload.Image) imageSet {
	h := imageSet{}
	for _, img := range images {
		h[img.Source.Pulled()] = true
	}
	return h
}

// CheckForeign returns a finding for each of images that should not be in the release:
//
//   - one that the applied manifests of a payload name and no payload holds, unless that payload is a vendor's;
//   - one outside the payloads whose tag is a component's name, as upstream's builds have;
//   - one that allowed, unless it is empty, does not select. A payload's own get one finding for each repository.
//
// Call it after [Substitute]. An image that is served in place of another is judged as what it is.
func CheckForeign(images []payload.Image, releases []payload.Release, allowed []payload.Pattern) payload.Problems {
	own := releaseImages(releases)
	namedBy := map[payload.Ref]string{}
	components, leftOut := map[string]bool{}, imageSet{}
	for _, release := range releases {
		maps.Copy(leftOut, sourcesOf(release.Unapplied))
		for _, img := range release.Foreign {
			if release.Vendor {
				leftOut[img.Source.Pulled()] = true
			} else {
				namedBy[img.Source] = release.Version
			}
		}
		for _, c := range release.Components {
			components[c.Name] = true
		}
	}
	var problems payload.Problems
	unlisted := map[payload.Repo]bool{}
	for _, img := range images {
		ref := cmp.Or(img.From, img.Source)
		_, listed := payload.MatchAny(allowed, ref)
		listed = listed || len(allowed) == 0 || ref.Repo.Host == payload.LocalHost
		if own.has(ref) {
			if !listed && !unlisted[ref.Repo] {
				unlisted[ref.Repo] = true
				problems = append(problems, unlistedPayload(ref.Repo, img.Origins))
			}
			continue
		}
		var reasons []string
		if version, named := namedBy[ref]; named {
			reasons = append(reasons, "OpenShift release "+version+" names it in a manifest, but does not have it as a component")
		}
		// If the user lists an image that Read left out, they are asking for it, so its tag is no reason for a finding.
		if components[ref.Tag] && (!leftOut.has(ref) || !onlyListed(img)) {
			reasons = append(reasons, "it is not part of the OpenShift release, but its tag is the name of the component "+ref.Tag)
		}
		if !listed {
			reasons = append(reasons, "allowedSources does not list "+ref.Repo.String())
		}
		if len(reasons) > 0 {
			problems = append(problems, img.Problem(payload.Finding, payload.CodeForeign,
				"foreign image: "+strings.Join(reasons, "; "), foreignHint(img.Source, likelyComponent(ref, components))))
		}
	}
	return problems
}

// onlyListed reports whether img was named directly, and by no manifest.
func onlyListed(img payload.Image) bool {
	return !slices.ContainsFunc(img.Origins, func(o payload.Origin) bool { return o.Role != payload.RoleListed })
}

// unlistedPayload is one finding for all of a release's images in repo. They are pinned by digest, so no substitute rule
// could replace them.
func unlistedPayload(repo payload.Repo, origins []payload.Origin) payload.Problem {
	return payload.Problem{
		Severity: payload.Finding, Code: payload.CodeForeign, Image: repo.String(), Origins: origins,
		Message: "foreign images: the OpenShift release has its own components in this repository, and allowedSources does not list it",
		Hint:    "if this is the OpenShift release that you mean, add " + repo.String() + " to allowedSources",
	}
}

// likelyComponent returns the component that ref seems to be an upstream build of, or "".
func likelyComponent(ref payload.Ref, components map[string]bool) string {
	base := path.Base(ref.Repo.Path)
	names := []string{ref.Tag, strings.TrimPrefix(base, "origin-"), strings.TrimPrefix(base, "ose-")}
	if i := slices.IndexFunc(names, func(name string) bool { return components[name] }); i >= 0 {
		return names[i]
	}
	return ""
}

func foreignHint(ref payload.Ref, component string) string {
	if component != "" {
		return fmt.Sprintf("to use the OpenShift release's own image, add to relmirror.yaml: substitute: [{image: %q, component: %s}]", ref, component)
	}
	return fmt.Sprintf("replace it with a substitute rule, or mirror it as it is by adding to relmirror.yaml: waive: [{code: %s, image: %q}]",
		payload.CodeForeign, ref)
}
