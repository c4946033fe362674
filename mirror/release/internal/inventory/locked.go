package inventory

import (
	"maps"
	"reflect"
	"slices"

	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/mirror/release/internal/source/packages"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/olm"
	"github.com/relmirror/relmirror/payload/openshift"
	"github.com/relmirror/relmirror/payload/scan"
)

// Pinned gives each tag the upstream digest that the lock has for it, and refuses a tag that the lock lacks.
func (rel Release) Pinned(inMirror func(payload.Repo) bool, rep *report.Report) Release {
	if rel.Pins == nil {
		return rel
	}
	var images []payload.Image
	for _, img := range rel.Images {
		locked, ok := rel.Pins.Images[img.Source]
		switch {
		case img.Source.Digest != "" || img.Source.Repo.Host == payload.LocalHost:
		case ok:
			img.Digest = source.UpstreamDigest(locked)
		case rel.omitAsLocked(img, rep):
			continue
		case !inMirror(img.Source.Repo):
			rep.Add(rel.Pins.NotLocked(img))
			continue
		}
		images = append(images, img)
	}
	rel.Images = images
	return rel
}

// AsLocked takes each image, resolved, from the lock of a stored release. name is that release's, for messages.
func (rel Release) AsLocked(name string, inMirror func(payload.Repo) bool, rep *report.Report) Release {
	var images []payload.Image
	for _, img := range rel.Images {
		switch locked, ok := rel.Pins.Images[img.Source]; {
		case ok:
			locked.Origins = img.Origins
			if rel.Options.NoAttachments {
				locked.Attachments = nil
			}
			images = append(images, locked)
		case rel.omitAsLocked(img, rep):
		case inMirror(img.Source.Repo):
			images = append(images, img)
		case isOnlyImplied(img):
			// The relmirror that stored the release may not have had the rule.
			rep.Add(img.Problem(payload.Warning, scan.CodeImplied, "an operator will start it, and it is not in "+name, "create "+name+" again from the sources, with this version of relmirror"))
		default:
			rel.Partial = true
			rep.Add(img.Problem(payload.Failure, payload.CodeMissing, "the values and variables of this run need this image, but it is not in "+name,
				"create "+name+" again with this run's --values, --set and --var, or leave the image out with --exclude"))
		}
	}
	rel.Images = images
	return rel
}

// omitAsLocked reports whether the run that wrote the lock dropped or waived img, and if so does the same.
func (rel *Release) omitAsLocked(img payload.Image, rep *report.Report) bool {
	locked := rel.Pins.Content
	if img.Guess() && slices.ContainsFunc(locked.Dropped, func(d payload.Image) bool { return d.Source == img.Source }) {
		rel.Dropped = append(rel.Dropped, img)
		return true
	}
	name := img.Source.String()
	i := slices.IndexFunc(locked.Waivers, func(w payload.Waiver) bool { return w.Image == name && omitsImage(w) })
	if i >= 0 {
		waiver := locked.Waivers[i]
		waiver.Origins = img.Origins
		rep.AddWaivers(waiver)
	}
	return i >= 0
}

// omitsImage reports whether a waiver's image is not in the mirror.
func omitsImage(w payload.Waiver) bool {
	return w.Code == payload.CodeExcluded || w.Code == payload.CodeDenied || w.Code == payload.CodeUnreachable
}

// WaivedUpstream returns the waivers of findings that were made while reading upstream, which a run from the
// stored sources cannot make again.
func WaivedUpstream(waivers []payload.Waiver) []payload.Waiver {
	return slices.DeleteFunc(slices.Clone(waivers), func(w payload.Waiver) bool {
		if w.Code == source.CodeNotFollowed {
			return w.Image == "" // Only that of a package names an image.
		}
		if w.Code == payload.CodeInvalid {
			return !slices.ContainsFunc(w.Origins, payload.Origin.InImage)
		}
		return !slices.Contains([]payload.Code{openshift.CodeUnsigned, openshift.CodeBadSignature, olm.CodeUnmet, packages.CodeNested}, w.Code)
	})
}

// MergeOptions adds a run's own options to those of a stored release.
func MergeOptions(stored, own payload.Options) payload.Options {
	merged := stored
	merged.Rules = union(own.Rules, stored.Rules)
	merged.Substitute = union(own.Substitute, stored.Substitute)
	merged.Exclude = union(stored.Exclude, own.Exclude)
	merged.Waive = union(stored.Waive, own.Waive)
	if len(own.AllowedSources) > 0 {
		merged.AllowedSources = own.AllowedSources
	}
	if len(own.Vars) > 0 {
		merged.Vars = map[string]string{}
		maps.Copy(merged.Vars, stored.Vars)
		maps.Copy(merged.Vars, own.Vars)
	}
	merged.AllowUnresolved = stored.AllowUnresolved || own.AllowUnresolved
	merged.NoAttachments = stored.NoAttachments || own.NoAttachments
	return merged
}

// union returns first, then what second adds to it.
func union[T any](first, second []T) []T {
	all := slices.Clone(first)
	for _, item := range second {
		if !slices.ContainsFunc(first, func(have T) bool { return reflect.DeepEqual(have, item) }) {
			all = append(all, item)
		}
	}
	return all
}
