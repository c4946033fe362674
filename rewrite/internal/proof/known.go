package proof

import (
	"path"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
)

// known holds the names to look for.
type known struct {
	mirror payload.Mirror
	hosts  map[string]bool
	repos  map[payload.Repo]bool
	tags   map[payload.Ref]bool // without digests
	// prefixes holds the hosts and namespaces above repos.
	prefixes map[string]bool
	// short holds Docker Hub's repositories by each spelling that has no host.
	short map[string]payload.Repo
}

func newKnown(inv *payload.Inventory, m payload.Mirror) *known {
	k := &known{
		mirror: m, hosts: map[string]bool{}, repos: map[payload.Repo]bool{},
		tags: map[payload.Ref]bool{}, prefixes: map[string]bool{}, short: map[string]payload.Repo{},
	}
	for _, img := range slices.Concat(inv.Images, inv.Dropped) {
		k.add(img.Source)
		k.add(img.From)
	}
	for _, s := range inv.Substitutions {
		k.add(s.Image)
		k.add(s.With)
	}
	for _, w := range inv.Waivers {
		if ref, err := payload.ParseRef(w.Image); err == nil && w.Code == payload.CodeExcluded {
			k.add(ref)
		}
	}
	return k
}

func (k *known) add(ref payload.Ref) {
	if ref.IsZero() || ref.Repo.Host == payload.LocalHost || k.mirror.Holds(ref.Repo) {
		return
	}
	repo := canonical(ref.Repo)
	k.hosts[repo.Host], k.repos[repo] = true, true
	k.tags[payload.Ref{Repo: repo, Tag: ref.Tag}] = true
	for name := path.Dir(repo.String()); name != "."; name = path.Dir(name) {
		k.prefixes[name] = true
	}
	if repo.Host == payload.DockerHub {
		k.short[repo.Path] = repo
		k.short[strings.TrimPrefix(repo.Path, "library/")] = repo
	}
}

// canonical folds the spellings that reach the same repository.
func canonical(repo payload.Repo) payload.Repo {
	repo.Host = canonicalHost(repo.Host)
	if repo.Host == payload.DockerHub && !strings.Contains(repo.Path, "/") {
		repo.Path = "library/" + repo.Path
	}
	return repo
}

func canonicalHost(host string) string {
	switch host = strings.TrimSuffix(strings.ToLower(host), ":443"); host {
	case "index.docker.io", "registry-1.docker.io", "registry.hub.docker.com":
		return payload.DockerHub
	}
	return host
}
