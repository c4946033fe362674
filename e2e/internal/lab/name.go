package lab

import (
	"fmt"
	"strings"

	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"
)

// canonicalHost gives one spelling to all the names of a registry.
func canonicalHost(host string) string {
	host = strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(host), ":443"), ":80")
	switch host {
	case "index.docker.io", "registry-1.docker.io", "registry.hub.docker.com":
		return "docker.io"
	}
	return host
}

// A repoName identifies a repository among all the hosts that a fake serves.
type repoName struct{ host, path string }

// A name is a parsed image reference. It has a tag, a digest or both.
type name struct {
	repoName
	tag    string
	digest digest.Digest
}

func parseName(ref string) (name, error) {
	named, err := reference.ParseNormalizedNamed(ref)
	if err != nil {
		return name{}, fmt.Errorf("reference %q: %w", ref, err)
	}
	n := name{repoName: repoName{canonicalHost(reference.Domain(named)), reference.Path(named)}}
	if n.host == "docker.io" && !strings.Contains(n.path, "/") {
		n.path = "library/" + n.path
	}
	if tagged, ok := reference.TagNameOnly(named).(reference.Tagged); ok {
		n.tag = tagged.Tag()
	}
	if digested, ok := named.(reference.Digested); ok {
		n.digest = digested.Digest()
	}
	return n, nil
}

// version is what a client asks the registry for.
func (n name) version() string {
	if n.digest != "" {
		return n.digest.String()
	}
	return n.tag
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(fmt.Errorf("lab: %w", err))
	}
}
