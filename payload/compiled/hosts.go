package compiled

import (
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"

	"github.com/relmirror/relmirror/payload"
)

var publicRegistries = []string{
	"docker.io", "index.docker.io", "registry-1.docker.io", "quay.io", "ghcr.io", "registry.k8s.io",
	"gcr.io", "k8s.gcr.io", "us.gcr.io", "eu.gcr.io", "asia.gcr.io", "mirror.gcr.io", "marketplace.gcr.io",
	"registry.redhat.io", "registry.access.redhat.com", "registry.connect.redhat.com",
	"registry.ci.openshift.org", "registry.svc.ci.openshift.org", "registry.fedoraproject.org",
	"mcr.microsoft.com", "public.ecr.aws", "nvcr.io", "cgr.dev", "icr.io", "cp.icr.io", "us.icr.io", "de.icr.io",
	"registry.gitlab.com", "registry.suse.com", "registry.opensuse.org", "docker.elastic.co",
	"container-registry.oracle.com", "xpkg.upbound.io", "xpkg.crossplane.io", "cr.fluentbit.io",
}

// Names under these domains are Go packages, API groups and labels, unless they are listed above.
var otherDomains = []string{
	"github.com", "gitlab.com", "bitbucket.org", "golang.org", "gopkg.in", "go.dev", "googleapis.com",
	"k8s.io", "kubernetes.io", "openshift.io", "coreos.com", "operatorframework.io", "opentelemetry.io", "go.uber.org", "etcd.io",
}

// These first labels show where an unknown host begins when other text is glued to it.
var usualLabel = regexp.MustCompile(`(container-registry|docker-registry|registry|docker|harbor|quay|images|artifactory|nexus|mirror)[a-z0-9-]*$`)

var (
	privateSuffixes = []string{"test", "example", "internal", "local", "corp", "lan", "home", "intranet"}
	// Help texts use these, and so does the API documentation in every Kubernetes client.
	exampleHost = regexp.MustCompile(`\bexample(\.com|\.net|\.org)?(:\d+)?$`)
	hostAtEnd   = regexp.MustCompile(`((?:[a-z0-9](?:[a-z0-9-]*[a-z0-9])?\.)+([a-z]+))(:\d+)?$`)
)

// hosts are the registries that are known to exist, longest name first.
type hosts []string

func newHosts(refs []payload.Ref) hosts {
	known := slices.Clone(publicRegistries)
	for _, ref := range refs {
		if ref.Repo.Host != payload.LocalHost && !slices.Contains(known, ref.Repo.Host) {
			known = append(known, ref.Repo.Host)
		}
	}
	slices.SortStableFunc(known, func(a, b string) int { return len(b) - len(a) })
	return known
}

// repositories returns the repositories that name may end in, likeliest first, and whether the host is a known one. For an
// unknown host it returns at most two, since each costs a request to a host that may not exist.
func (h hosts) repositories(name string) (repos []payload.Repo, known bool) {
	segments := strings.Split(name, "/")
	reposAt := func(at int, hosts ...string) []payload.Repo {
		for _, host := range slices.Compact(hosts) {
			if repo, err := payload.ParseRepo(host + "/" + strings.Join(segments[at+1:], "/")); err == nil {
				repos = append(repos, repo)
			}
		}
		return repos
	}
	if at, host := h.find(segments[:len(segments)-1]); at >= 0 {
		return reposAt(at, host), true
	}
	for at := len(segments) - 2; at >= 0; at-- {
		if host := plausibleHost(segments[at]); host != "" {
			first, _, _ := strings.Cut(host, ".")
			if usual := usualLabel.FindStringIndex(first); usual != nil {
				return reposAt(at, host[usual[0]:], host), false
			}
			return reposAt(at, host), false
		}
	}
	return nil, false
}

// find returns the path segment that ends in a known host. If text precedes a host in its segment, that text is the end of
// another string, and the name starts at this host. A segment that is only a host, after an earlier one, is part of a
// mirror's path.
func (h hosts) find(segments []string) (at int, host string) {
	at = -1
	for i, segment := range segments {
		bare := segment
		if colon := strings.LastIndexByte(segment, ':'); colon >= 0 {
			bare = segment[:colon]
		}
		for _, known := range h {
			if strings.HasSuffix(bare, known) {
				known += segment[len(bare):]
			}
			if strings.HasSuffix(segment, known) {
				if at < 0 || segment != known {
					at, host = i, known
				}
				break
			}
		}
	}
	return at, host
}

// plausibleHost returns the host name that segment ends in, if a registry could have it. An address is
// never one: text in a binary must not send requests into the user's network.
func plausibleHost(segment string) string {
	match := hostAtEnd.FindStringSubmatch(segment)
	if match == nil {
		return ""
	}
	name, suffix := match[1], match[2]
	if slices.ContainsFunc(otherDomains, func(domain string) bool { return strings.HasSuffix(name, domain) }) {
		return ""
	}
	if _, public := publicsuffix.PublicSuffix("host." + suffix); !public && !slices.Contains(privateSuffixes, suffix) {
		return ""
	}
	return match[0]
}
