package proof

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
)

var (
	// labelMaps have keys and values that look like names and are none.
	labelMaps = []string{"labels", "matchLabels", "selector", "nodeSelector", "limits", "requests"}

	imageKey = regexp.MustCompile(`(?i)(images?|image[_-]?(name|ref|reference|repo|repository))$`)
	// imageLead is the text before an image on a command line or in a Dockerfile.
	imageLead = regexp.MustCompile(`(?m)((?i:image)(=|:-)|--[\w-]*image +|^\s*FROM +|\b(docker|podman|crictl|nerdctl) +(pull|run)( +-\S+)* +)["']?\z`)
)

// leadLength is how much text before a name is read for imageLead.
const leadLength = 80

// isReference reports whether h, at p in text, names an image at all.
func (h hit) isReference(text string, p place) bool {
	field := p.innermost()
	if !h.short {
		isLabelKey := !h.versioned() && field.key == text[h.start:h.end] && (p.under(labelMaps...) || p.under("annotations"))
		return !isLabelKey
	}
	switch holder := field.parent; {
	case p.under(labelMaps...), p.under("rbd"), strings.HasPrefix(holder.kind, "ImageStream"):
		return false
	case holder.registry != "" && holder.registry != field.value && isNamePart(field):
		// The field beside it gives the name its host, and is a hit itself if that is upstream.
		return false
	case !h.ambiguous:
		return true
	}
	whole := field.value == text[h.start:h.end] || (h.templated && strings.HasPrefix(field.value, text[h.start:h.end]))
	return (whole && holdsImage(p)) || hasImageLead(text[max(0, h.start-leadLength):h.start])
}

func hasImageLead(before string) bool {
	// Nearly every ambiguous name is a label or a word, and these tests cost far less than the pattern.
	for _, sign := range []string{"mage", "MAGE", "FROM", " pull ", " run "} {
		if strings.Contains(before, sign) {
			return imageLead.MatchString(before)
		}
	}
	return false
}

func isNamePart(field *node) bool {
	return slices.Contains([]string{"image", "name", "repository", "repo"}, field.key) || !strings.ContainsAny(field.value, ":@")
}

// holdsImage reports whether the field at p is named as an image's.
func holdsImage(p place) bool {
	field := p.innermost()
	switch field.key {
	case "value", "default":
		return imageKey.MatchString(field.parent.name)
	case "name":
		return field.parent.kind == "DockerImage"
	case "repository":
		return imageKey.MatchString(field.parent.holder().key)
	}
	return imageKey.MatchString(field.key)
}

var (
	proseExtensions = []string{".md", ".markdown", ".mdx", ".rst", ".adoc", ".asciidoc", ".html"}
	proseNames      = []string{"readme", "license", "notice", "changelog", "notes", "contributing"}
	proseKeys       = []string{"description", "longDescription", "displayName", "summary", "documentation", "readme", "_example"}

	historyKeys = []string{"kubectl.kubernetes.io/last-applied-configuration", "managedFields", "lastTriggeredImage", "lastTriggeredImageID", "original-values"}
	buildKinds  = []string{"Build", "BuildConfig", "KafkaConnect"}

	mirrorKeys = []string{
		"imageDigestMirrors", "imageTagMirrors", "repositoryDigestMirrors", "imageDigestSources", "imageContentSources",
		"registry-mirrors", "insecure-registries",
	}
	mirrorTables = []string{"registry", "registry.mirror", "aliases"}

	policyGroups = []string{
		"kyverno.io", "gatekeeper.sh", "policy.sigstore.dev", "portieris.cloud.ibm.com", "kubewarden.io",
		"admissionregistration.k8s.io", "rbac.authorization.k8s.io", "image.toolkit.fluxcd.io",
	}
	policyKinds = []string{"ClusterImagePolicy", "ImagePolicy"}
	policyKeys  = []string{"registrySources", "allowedRegistriesForImport", "allowedRegistries", "allowedImages", "transports"}
	// Under these keys a policy names images that are pulled.
	policyActions = []string{"mutate", "generate", "assign", "module"}
)

// whyNotPulled says why nothing pulls the name at p in file, or is empty. after is the text that follows the name.
func whyNotPulled(h hit, file, after string, p place, m payload.Mirror) string {
	switch {
	case p.comment:
		return "it is in a comment"
	case isProse(file):
		return "it is in documentation"
	case inDescription(p):
		return "it is in a description or schema"
	case p.under("openAPIV3Schema") && !h.versioned():
		return "it is a schema's default without a tag, which each object completes or overrides"
	case isBuildOutput(p):
		return "a build pushes to it"
	case inStatus(p):
		return "it is in an object's status or history"
	case inMirrorConfig(p), strings.HasPrefix(after, "="+m.Host+"/"):
		return "it is in mirror configuration"
	case inPolicy(p), wildcard.MatchString(after):
		return "it is a pattern in a policy"
	}
	return ""
}

func isProse(file string) bool {
	name := strings.ToLower(path.Base(file))
	return slices.Contains(proseExtensions, path.Ext(name)) || slices.Contains(proseNames, strings.TrimSuffix(name, ".txt"))
}

func inDescription(p place) bool {
	inSchema, chosen := false, false
	for _, n := range p.path {
		switch {
		case n.key == "":
		case chosen:
			chosen = false
		case slices.Contains(proseKeys, n.key):
			return true
		case n.key == "default" && inSchema:
			// The API server fills it in, and then it is pulled.
			return false
		default:
			inSchema = inSchema || n.key == "openAPIV3Schema"
			// The next key is a name that the author chose, and means nothing.
			chosen = n.key == "properties" && inSchema
		}
	}
	return inSchema
}

func inStatus(p place) bool {
	return p.under(historyKeys...) ||
		slices.ContainsFunc(p.path, func(n *node) bool { return n.kind == "Event" || (n.key == "status" && n.parent.kind != "") })
}

func isBuildOutput(p place) bool {
	return p.under("output") && slices.ContainsFunc(p.path, func(n *node) bool { return slices.Contains(buildKinds, n.kind) })
}

func inMirrorConfig(p place) bool {
	return p.under(mirrorKeys...) ||
		(p.under("mirrors") && p.under("rewrite", "endpoint", "endpoints")) ||
		slices.ContainsFunc(p.path, func(n *node) bool {
			return n.table && slices.Contains(mirrorTables, n.key) && !imageKey.MatchString(p.innermost().key)
		})
}

func inPolicy(p place) bool {
	if p.under(policyActions...) {
		return false
	}
	return p.under(policyKeys...) || slices.ContainsFunc(p.path, isPolicy)
}

func isPolicy(object *node) bool {
	group, _, _ := strings.Cut(object.apiVersion, "/")
	return slices.Contains(policyKinds, object.kind) ||
		slices.ContainsFunc(policyGroups, func(g string) bool { return group == g || strings.HasSuffix(group, "."+g) })
}

var wildcard = regexp.MustCompile(`^(:?\.?|@|@sha256:)\*`)
