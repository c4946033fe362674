package shape

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload/internal/dockerhub"
)

// RawRef is a reference cut into its parts as it is written, without being validated.
type RawRef struct {
	// Name includes Host.
	Name, Host, Tag, Digest string
}

// Cut finds the parts of a reference.
func Cut(text string) RawRef {
	var w RawRef
	w.Name, w.Digest, _ = strings.Cut(text, "@")
	if colon := strings.LastIndexByte(w.Name, ':'); colon > strings.LastIndexByte(w.Name, '/') {
		w.Name, w.Tag = w.Name[:colon], w.Name[colon+1:]
	}
	if first, _, found := strings.Cut(w.Name, "/"); found && IsHost(first) {
		w.Host = first
	}
	return w
}

// IsHost reports whether a runtime takes the first part of a name for a host.
func IsHost(first string) bool { return first == "localhost" || strings.ContainsAny(first, ".:") }

// Versioned reports whether there is a tag or a digest.
func (w RawRef) Versioned() bool { return w.Tag != "" || w.Digest != "" }

// Official reports whether the name is one of Docker Hub's own images. Only those have one-part names.
func (w RawRef) Official() bool { return dockerhub.IsOfficial(w.Name) }

var (
	registryHost = regexp.MustCompile(`(^|[.-])(\w*registry\w*|\w*docker\w*|harbor|quay|[a-z]{0,3}cr|azurecr|ocir|reg|oci|xpkg|cgr|` +
		`artifactory|jfrog|nexus|mirror|containers?|images?|hub|pkg\.dev)\d*[.:-]`)
	hostName   = regexp.MustCompile(`^(([a-zA-Z0-9-]+\.)+[a-zA-Z]{2,}(:\d+)?|(\d+\.){3}\d+(:\d+)?|[a-z][a-z0-9-]*:\d+|localhost)$`)
	versionTag = regexp.MustCompile(`^(v?\d+\.\d+|v\d+$|(latest|stable|alpine|slim|edge|nightly|lts|dind|master|main|canary|` +
		`xenial|bionic|focal|jammy|noble|stretch|buster|bullseye|bookworm|trixie|glibc|musl|uclibc)\b)`)
	majorTag     = regexp.MustCompile(`^([1-9]|[1-3]\d)(-[a-z][\w.-]*)?$`)
	commitTag    = regexp.MustCompile(`^(sha-|git-)?[0-9a-f]{7,40}$`)
	datedName    = regexp.MustCompile(`-v?20\d\d-?[01]\d-?[0-3]\d$`)
	numberName   = regexp.MustCompile(`^v?\d+([.-]|$)`)
	addressOrAge = regexp.MustCompile(`^((\d+\.){3}\d+|\d+\.\d+[smh])$`)
	// These hosts name source code, API groups and label keys.
	otherHost = regexp.MustCompile(`^(www\.|(github\.com|gitlab\.com|bitbucket\.org|golang\.org|gopkg\.in|(sigs\.)?k8s\.io)$)|` +
		`(kubernetes\.io|githubusercontent\.com|\.cluster\.local|\.svc)(:\d+)?$`)
	fileTypes = set(`.png .jpg .jpeg .gif .svg .ico .webp .iso .img .qcow2 .raw .ova .vhd .vmdk .gz .tgz .xz .zip .tar .yaml .yml
		.json .txt .md .html .sh .py .go .conf .toml .xml .pem .crt .key .log .sock .git .jar .rpm .deb`)
)

// OnRegistry reports whether the host is named as registries usually are.
func (w RawRef) OnRegistry() bool {
	return hostName.MatchString(w.Host) && (strings.HasSuffix(w.Host, ":5000") || registryHost.MatchString(strings.ToLower(w.Host)+"."))
}

// IsFile reports whether the name is rather a file's, or a cloud's name for a disk.
func (w RawRef) IsFile() bool {
	if w.Digest != "" || (w.Tag != "" && w.OnRegistry()) {
		return false
	}
	return w.IsMachineImage() || fileTypes[path.Ext(w.Name)] || (w.Tag == "" && w.Host == "" && strings.Count(w.Name, "/") > 2) ||
		(w.Tag == "" && !w.OnRegistry() && datedName.MatchString(w.Name))
}

// isVersion reports whether what stands for the name is rather a tag, as in "1.2@sha256:...".
func (w RawRef) isVersion() bool {
	return w.Tag == "" && !strings.Contains(w.Name, "/") && (numberName.MatchString(w.Name) || versionTag.MatchString(w.Name) && !w.Official())
}

// IsNamespace reports whether the name is only a user or an organisation, such as quay.io/acme, on a registry where that
// cannot be an image.
func (w RawRef) IsNamespace() bool {
	rest := strings.TrimPrefix(w.Name, w.Host+"/")
	if w.Host == "" || w.Host == "docker.io" {
		return !strings.Contains(rest, "/") && !dockerhub.IsOfficial(rest)
	}
	return w.IsOwner()
}

// IsOwner is IsNamespace for the registries other than Docker Hub, where such a name can be no image.
func (w RawRef) IsOwner() bool { return ownedHosts[w.Host] && strings.Count(w.Name, "/") == 1 }

var ownedHosts = set("quay.io ghcr.io gcr.io us.gcr.io eu.gcr.io asia.gcr.io nvcr.io public.ecr.aws registry.gitlab.com")

// LooksLikeImage reports whether a valid reference is recognisable as an image without any context.
func (w RawRef) LooksLikeImage() bool {
	switch {
	case w.Digest != "":
		return !w.isVersion()
	case w.Tag == "" || w.IsFile() || addressOrAge.MatchString(w.Tag) && !w.OnRegistry():
		return false
	case w.Host != "" && (!hostName.MatchString(w.Host) || otherHost.MatchString(w.Host)):
		return false
	case w.OnRegistry():
		return true
	case w.Host != "":
		mayBePort := strings.Trim(w.Tag, "0123456789") == "" && !majorTag.MatchString(w.Tag) && len(w.Tag) < 6
		return versionTag.MatchString(w.Tag) || commitTag.MatchString(w.Tag) || (strings.Count(w.Name, "/") > 1 && !mayBePort)
	}
	if w.Official() && majorTag.MatchString(w.Tag) {
		return true // Too low for a port.
	}
	return versionTag.MatchString(w.Tag) && (w.Official() || strings.Count(w.Name, "/") == 1)
}

// OnHub reports whether this looks like "user/name:build" on Docker Hub. A tag of letters and digits is
// neither the number nor the name of a port, which follow "namespace/service" in the same way.
func (w RawRef) OnHub() bool {
	mixed := strings.ContainsAny(w.Tag, "0123456789") && strings.Trim(w.Tag, "0123456789.") != "" && len(w.Tag) > 5
	major := majorTag.MatchString(w.Tag) && !slices.Contains([]string{"21", "22", "23", "25"}, w.Tag) // No service has such a port.
	return w.Host == "" && strings.Count(w.Name, "/") == 1 && !w.IsFile() && (mixed || major) && !addressOrAge.MatchString(w.Tag)
}

// Plausible reports whether a valid reference could be an image, given that its key is named as one.
func (w RawRef) Plausible() bool {
	switch {
	case w.IsFile() || w.isVersion() || w.Name == "sha256" || w.Name == "sha512" || w.Name == "image/png" || w.Name == "image/jpeg":
		return false
	case strings.Contains(w.Name, "/"):
		return !otherHost.MatchString(w.Host) || w.Versioned()
	case IsHost(w.Name):
		return false
	}
	return w.Official() || w.Digest != "" || (w.Tag != "" && strings.Trim(w.Name, "0123456789") != "")
}

// IsMalformedRef reports whether text, though no valid reference, was surely meant as one.
func IsMalformedRef(text string) bool {
	w := Cut(text)
	return w.OnRegistry() && !strings.ContainsAny(text, " \n*?|^\\()[],=") && !strings.HasSuffix(text, "/") && !w.IsFile()
}
