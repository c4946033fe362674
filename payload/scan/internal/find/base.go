package find

import (
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan/internal/shape"
	"github.com/relmirror/relmirror/payload/scan/internal/splice"
	"github.com/relmirror/relmirror/payload/scan/internal/tree"
)

// A base is a repository to which an operator or a chart adds the tag. It is no image, so its match has a
// reference with neither tag nor digest, and rewriting never gives it one: operators take a base that has
// a tag as it is, and ignore the version that the user asked for.

// IsBase reports whether ref is that of a base.
func IsBase(ref payload.Ref) bool { return ref.Tag == "" && ref.Digest == "" }

// missingTag returns the problem of a base: a finding where the place surely is one, and otherwise a warning.
func missingTag(name string, sure bool, why string) payload.Problem {
	if !sure {
		return payload.Problem{
			Severity: payload.Warning, Code: CodeNotScanned, Image: name, Message: "not treated as an image: " + why,
			Hint: "if an operator completes this name, give the whole reference with --image; " + notImageHint,
		}
	}
	return payload.Problem{
		Severity: payload.Finding, Code: payload.CodeUnresolved, Image: name, Message: why,
		Hint: "name each version that will run with --image " + name + ":TAG; relmirror then points this field at the mirror, without a tag",
	}
}

// base reports that s lacks its tag, and adds a match for it if it is a valid repository.
func (w *walker) base(s segments, at splice.Span, n *tree.Node, p place, sure bool, why string) {
	w.report(at, n, p, missingTag(s.String(), sure, why))
	if repo, err := payload.ParseRepo(strings.Clone(s.String())); err == nil {
		p.tagOnly = true
		w.add(payload.Ref{Repo: repo}, s, at, n, p, false)
	}
}

// handleBaseOrPrefix records s, which has no tag, if it is a base or a prefix, and reports whether it is. plausible says
// that it would otherwise be taken for an image.
func (w *walker) handleBaseOrPrefix(s segments, at splice.Span, n *tree.Node, p place, plausible bool) bool {
	name, l := shape.Cut(s.String()), p.label
	isSetting := p.role == payload.RoleEnv || p.role == payload.RoleArg
	switch {
	case p.evidence == required:
		return false
	// In a workflow, and as the plain BASE_IMAGE of a Dockerfile or a script, a base image is what a build starts from.
	case w.object.isWorkflow(), l.Base && l.Stem == "base" && p.inText && w.object.kind == "":
		return false
	case plausible && p.evidence == named && (strings.HasSuffix(name.Name, "/") || strings.HasSuffix(name.Name, "-") || name.IsOwner()):
		w.base(s, at, n, p, false, prefixOnly)
	case plausible && l.Base:
		w.base(s, at, n, p, !p.quiet, "this base image has no tag, so an operator adds the version")
	case plausible && l.NameOnly:
		w.base(s, at, n, p, false, repositoryOnly)
	case plausible, !l.Prefix, !name.OnRegistry(), !name.Plausible(), !w.mayWarn(p):
		return false
	case l.Mentions && l.Part != shape.Registry && !name.IsOwner(), l.Part == shape.Repository && strings.Count(name.Name, "/") > 1:
		w.base(s, at, n, p, false, repositoryOnly)
	case l.Mentions, isSetting:
		w.report(at, n, p, missingTag(name.Name, false, prefixOnly))
	default:
		return false
	}
	return true
}

// notImageHint ends the hint for a value that may not be an image.
const notImageHint = `if it is not an image, add a rule with "is: notImage" for this field under rules in relmirror.yaml`

const (
	prefixOnly     = "it is only the first part of an image name"
	repositoryOnly = "it names a repository and no tag"
)

// isBaseDefault reports whether a schema property defaults to an image without a tag, beside a version or tag property,
// and warns if so. Each object then chooses the version, so there is no one image to mirror.
func (w *walker) isBaseDefault(name string, property, properties *tree.Node) bool {
	value := property.Get("default")
	if !value.HasText() || !w.label(name).Image || (properties.Get("version") == nil && properties.Get("tag") == nil) {
		return false
	}
	if written := shape.Cut(value.Value); written.Versioned() || !written.OnRegistry() {
		return false
	}
	w.path = append(w.path, keyStep(name), keyStep("default"))
	w.report(value.Span(), value, w.named(name, "schema default of", place{role: payload.RoleField}), missingTag(value.Value, false, repositoryOnly))
	w.path = w.path[:len(w.path)-2]
	return true
}

// mayGainTag reports whether something could append a tag to the name, so that rewriting must not add one.
func (w *walker) mayGainTag(name shape.RawRef, p place) bool {
	switch {
	case name.Versioned():
		return false
	case p.evidence == required:
		return p.lenient && p.role != payload.RoleContainer // A custom resource's component only looks like a container.
	}
	// In a file that no operator reads, such as a CI job's, "image: alpine" is complete.
	return w.object.kind != "" || p.name != "image" || !name.Official()
}

// reviewAssumedTags looks again at the matches that were read as :latest, once the whole document is known.
// One becomes a base if a setting such as --agent-version goes with it.
func (w *walker) reviewAssumedTags(matches []Match) {
	for i := range matches {
		m := &matches[i]
		if m.assumedLatest == nil {
			continue
		}
		name, label := strings.Clone(m.segments.String()), *m.assumedLatest
		m.assumedLatest = nil
		var problem payload.Problem
		if setting := w.versionSetting(label); setting != "" {
			m.Ref.Tag = ""
			problem = missingTag(name, !m.Origin.Guess, "it has no tag, and "+setting+" gives the version separately")
		} else if !m.Origin.Guess && m.Origin.Object != "" && !shape.Cut(name).Official() {
			problem = payload.Problem{
				Severity: payload.Warning, Code: payload.CodeUnresolved, Image: name, Message: "it has no tag, so :latest is assumed",
				Hint: "if an operator adds a tag, name that image with --image " + name + ":TAG; if not, write the tag",
			}
		} else {
			continue
		}
		problem.Origins = []payload.Origin{m.Origin}
		w.out.Problems = append(w.out.Problems, problem)
	}
}

// versionSetting returns the flag or variable of the document that gives the version of an image with that
// label, or "". It may leave out the first words, as DATABASE_VERSION does beside ACME_DATABASE_IMAGE.
func (w *walker) versionSetting(image shape.Label) string {
	if !image.Image {
		return ""
	}
	for stem, more := image.Stem, true; more; _, stem, more = strings.Cut(stem, " ") {
		if setting := w.document.versionSettings[stem]; setting != "" {
			return setting
		}
	}
	return ""
}
