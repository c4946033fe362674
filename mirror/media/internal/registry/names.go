package registry

import (
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
)

// A repository is what one name serves. It holds its own images' content only, as in any registry.
type repository struct {
	tags      map[string]digest.Digest
	manifests map[digest.Digest]ocispec.Descriptor
	blobs     map[digest.Digest]ocispec.Descriptor
	referrers map[digest.Digest][]ocispec.Descriptor
	// hosts are the registries that its images came from.
	hosts map[string]bool
}

type repositories map[string]*repository

func (all repositories) add(name string, img payload.Image) *repository {
	if all[name] == nil {
		all[name] = &repository{
			tags: map[string]digest.Digest{}, manifests: map[digest.Digest]ocispec.Descriptor{}, blobs: map[digest.Digest]ocispec.Descriptor{},
			referrers: map[digest.Digest][]ocispec.Descriptor{}, hosts: map[string]bool{},
		}
	}
	repo := all[name]
	repo.hosts[img.Source.Repo.Host] = true
	for m := range img.AllManifests() {
		repo.manifests[m.Digest] = m.Descriptor
		for _, b := range m.Blobs {
			repo.blobs[b.Digest] = b
		}
	}
	for _, a := range img.Attachments {
		root := a.Manifests[0].Descriptor
		if a.Tag != "" {
			repo.tags[a.Tag] = root.Digest
		} else if !slices.ContainsFunc(repo.referrers[a.Subject], func(d ocispec.Descriptor) bool { return d.Digest == root.Digest }) {
			repo.referrers[a.Subject] = append(repo.referrers[a.Subject], root)
		}
	}
	return repo
}

// names holds the same images twice: by their paths in the mirror, and by their whole source names.
type names struct {
	host             string
	mirrored, source repositories
}

func newNames(images []payload.Image, placement *payload.Placement) names {
	n := names{host: placement.Mirror.Host, mirrored: repositories{}, source: repositories{}}
	targets := map[payload.Ref]payload.Target{}
	for _, t := range placement.Targets {
		targets[t.Source] = t
	}
	for _, img := range images {
		t, placed := targets[img.Source]
		if !placed || len(img.Manifests) == 0 {
			continue
		}
		mirrored := n.mirrored.add(t.Repo.Path, img)
		for _, tag := range t.Tags {
			mirrored.tags[tag.Name] = img.Digest
		}
		if t.Keep != "" {
			mirrored.tags[t.Keep] = img.Digest
		}
		n.source.add(img.Source.Repo.String(), img).setSourceTag(img)
		if placement.Mirror.Holds(img.Source.Repo) {
			mirrored.setSourceTag(img)
		}
	}
	return n
}

// setSourceTag gives img its source's tag. A reference by tag alone owns it.
func (r *repository) setSourceTag(img payload.Image) {
	if tag := img.Source.Tag; tag != "" && (img.Source.Digest == "" || r.tags[tag] == "") {
		r.tags[tag] = img.Digest
	}
}

// find returns the repository for a request's path and its "ns", the host that containerd meant to ask.
// One host's image never answers for another host's name.
func (n names) find(path, ns string) *repository {
	ns = strings.ToLower(ns)
	if ns == "" || ns == n.host {
		return n.mirrored[path]
	}
	if repo := n.source[ns+"/"+path]; repo != nil {
		return repo
	}
	if repo := n.mirrored[path]; repo != nil && repo.hosts[ns] {
		return repo
	}
	return nil
}
