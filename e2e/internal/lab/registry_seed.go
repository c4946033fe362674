package lab

import (
	"fmt"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"
)

// Seed puts a [Sample] under ref, and returns it. The content depends only on
// the normalised reference, which cannot name a digest.
func (g *Registry) Seed(ref string, platforms ...string) Manifest {
	n := must(parseName(ref))
	return g.Put(ref, Sample(n.host+"/"+n.path+":"+n.tag, platforms...))
}

// Put stores m with its blobs and children in ref's repository, and returns it.
// It sets or moves ref's tag, which is latest by default; repository@digest
// sets none. Unlike a push, it does not check that m is valid or whole.
func (g *Registry) Put(ref string, m Manifest) Manifest {
	n := must(parseName(ref))
	if n.digest != "" && n.digest != m.Digest {
		panic(fmt.Errorf("lab: cannot put a manifest with digest %s under %s", m.Digest, ref))
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.store(n.repoName, m)
	if n.tag != "" {
		g.repos[n.repoName].tags[n.tag] = m.Digest
	}
	return m
}

// PutUntagged stores m in a repository, and returns its reference by digest.
func (g *Registry) PutUntagged(repository string, m Manifest) string {
	ref := repository + "@" + m.Digest.String()
	g.Put(ref, m)
	return ref
}

// PutBlob stores a blob in a repository.
func (g *Registry) PutBlob(repository string, b Blob) {
	n := must(parseName(repository))
	g.mu.Lock()
	defer g.mu.Unlock()
	g.storeBlob(n.repoName, b)
}

// Remove deletes a tag, or, given a digest, the manifest with all its tags or
// the blob. It reports whether there was one.
func (g *Registry) Remove(ref string) bool {
	n := must(parseName(ref))
	return g.removeManifest(n.repoName, n.version()) || g.removeBlob(n.repoName, n.digest)
}

// repository returns the named repository, which it creates if need be. The
// caller holds g.mu, as for store and storeBlob.
func (g *Registry) repository(name repoName) *repository {
	if g.repos[name] == nil {
		g.repos[name] = &repository{
			blobs: map[digest.Digest]Blob{}, manifests: map[digest.Digest]Manifest{},
			tags: map[string]digest.Digest{}, referrers: map[digest.Digest][]digest.Digest{},
		}
	}
	return g.repos[name]
}

func (g *Registry) store(name repoName, m Manifest) {
	for _, b := range m.Blobs {
		g.storeBlob(name, b)
	}
	for _, child := range m.Children {
		g.store(name, child)
	}
	repo := g.repository(name)
	repo.manifests[m.Digest] = m
	if l, err := parseLinks(m.Body); err == nil && l.Subject != nil && !slices.Contains(repo.referrers[l.Subject.Digest], m.Digest) {
		repo.referrers[l.Subject.Digest] = append(repo.referrers[l.Subject.Digest], m.Digest)
	}
}

func (g *Registry) storeBlob(name repoName, b Blob) {
	g.repository(name).blobs[b.Digest] = b
	g.content[b.Digest] = b
}

func (g *Registry) removeManifest(name repoName, version string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	repo := g.repos[name]
	if repo == nil {
		return false
	}
	if _, ok := repo.tags[version]; ok {
		delete(repo.tags, version)
		return true
	}
	d := digest.Digest(version)
	_, ok := repo.manifests[d]
	delete(repo.manifests, d)
	maps.DeleteFunc(repo.tags, func(_ string, tagged digest.Digest) bool { return tagged == d })
	return ok
}

func (g *Registry) removeBlob(name repoName, d digest.Digest) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	repo := g.repos[name]
	if repo == nil {
		return false
	}
	_, ok := repo.blobs[d]
	delete(repo.blobs, d)
	return ok
}
