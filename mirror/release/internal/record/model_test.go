package record_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/release/internal/record"
	"github.com/relmirror/relmirror/payload"
)

// A model knows what was asked for, and checks the registry's raw content against that. It asks the product only
// which releases it lists. What each one needs, and what a prune may delete, it works out for itself.
type model struct {
	*testing.T
	registry *memRegistry
	events   []string

	// contents has the images that a version may have, by "PATH NAME VERSION". There are several after a failed run.
	contents map[string][][]image
	// published has the releases after the last step, oldest first, by "PATH NAME".
	published map[string][]release
	// tags are the registry's after the last step.
	tags map[payload.Ref]digest.Digest
	// unrecorded are the images of syncs without a version. They must stay whole.
	unrecorded []image
	// toolTags and toolManifests are what another tool pushed. They must stay.
	toolTags      map[payload.Ref]digest.Digest
	toolManifests []payload.Ref
	// mayStay are the manifests that no prune has to free.
	mayStay map[payload.Ref]bool
}

// A release is one that the product lists.
type release struct {
	version string
	ref     payload.Ref
	digest  digest.Digest
	floats  bool
	images  []image
}

func newModel(t *testing.T, registry *memRegistry) *model {
	return &model{T: t, registry: registry, contents: map[string][][]image{}, toolTags: map[payload.Ref]digest.Digest{}, mayStay: map[payload.Ref]bool{}}
}

func (m *model) log(format string, args ...any) {
	m.events = append(m.events, fmt.Sprintf(format, args...))
}

func (m *model) fail(format string, args ...any) {
	m.Helper()
	m.Fatalf("%s\nafter:\n%s", fmt.Sprintf(format, args...), strings.Join(m.events, "\n"))
}

func (c command) owner() string { return c.to.Path + " " + c.to.Owner }

func sameImages(a, b []image) bool { return fmt.Sprint(a) == fmt.Sprint(b) }

// isOutdated reports whether a sync must be refused, because its version or the record that it promotes has other
// content by now.
func (m *model) isOutdated(c command) bool {
	if !c.from.IsZero() {
		return !slices.ContainsFunc(m.published["dev "+c.to.Owner], func(r release) bool { return r.ref == c.from && sameImages(r.images, c.images) })
	}
	return !c.force && slices.ContainsFunc(m.published[c.owner()], func(r release) bool { return r.version == c.version && !sameImages(r.images, c.images) })
}

// abandon notes that a failed sync is not run again. What it copied may have no record, and then stays.
func (m *model) abandon(c command) {
	for _, img := range c.images {
		m.allowToStay(c.to, img)
	}
}

func (m *model) allowToStay(to payload.Mirror, img image) {
	for _, manifest := range img.manifests() {
		m.mayStay[at(img.repoIn(to), digest.FromBytes(manifest))] = true
	}
}

// pushAsAnotherTool gives a tag to the image, or to an index of the tool's own with one of the image's children.
func (m *model) pushAsAnotherTool(img image, tag string, ownIndex bool) {
	repo, manifests := img.repoIn(red), slices.Concat(img.children, [][]byte{img.index})
	if ownIndex {
		manifests = [][]byte{img.children[0], indexOf(describe(img.children[0]))}
	}
	for _, manifest := range manifests {
		m.registry.seed(repo, "", manifest)
		m.toolManifests = append(m.toolManifests, at(repo, digest.FromBytes(manifest)))
	}
	m.registry.seed(repo, tag, manifests[len(manifests)-1])
	m.allowToStay(red, img)
	m.log("another tool pushes %s of %s as %s", digest.FromBytes(manifests[len(manifests)-1]), img, tag)
	m.toolTags[payload.Ref{Repo: repo, Tag: tag}] = digest.FromBytes(manifests[len(manifests)-1])
}

// check is called when the attempts of one step have ended.
func (m *model) check(attempts []*attempt) {
	for _, a := range attempts {
		key := a.owner() + " " + a.version
		switch {
		case a.isPrune():
		case a.version == "" && a.err == nil:
			m.unrecorded = append(m.unrecorded, a.images...)
			m.abandon(a.command)
		case a.err == nil && len(attempts) == 1:
			m.contents[key] = [][]image{a.images}
		default:
			m.contents[key] = append(m.contents[key], a.images)
		}
	}
	m.registry.collectGarbage()
	m.wholeReleases(m.registry.client())
	before := m.published
	m.published = m.wholeReleases(&client{registry: m.registry, noCache: true})
	m.checkRetention(before, attempts)
	m.checkOthersContent(attempts)
	for _, a := range attempts {
		if a.err == nil && a.version != "" && len(attempts) == 1 {
			m.checkPublished(a.command, before[a.owner()])
		}
	}
	m.tags = maps.Clone(m.registry.tags)
}

// wholeReleases returns the releases that a client is shown, and checks that each is whole.
func (m *model) wholeReleases(c *client) map[string][]release {
	all := map[string][]release{}
	for _, path := range []string{"dev", "prod"} {
		in := mirrorOf(path, "")
		contents, err := record.NewStore(c, in).Releases(m.Context(), "")
		if err != nil {
			m.fail("the releases cannot be listed: %v", err)
		}
		for _, r := range contents.Records {
			owner := path + " " + r.Name
			images := m.imagesOf(r.Ref, m.contents[owner+" "+r.Version])
			for _, img := range images {
				if lost := m.registry.lacks(in, img); lost != "" {
					m.fail("%s %s is listed, and lacks %s", owner, r.Version, lost)
				}
				if m.registry.tags[payload.Ref{Repo: img.repoIn(in), Tag: img.tag}] == "" {
					m.fail("%s %s is listed, and lacks the tag of %s", owner, r.Version, img)
				}
			}
			all[owner] = append(all[owner], release{r.Version, r.Ref, r.Digest(), len(r.Floats) > 0, images})
		}
	}
	return all
}

// imagesOf returns the one among candidates that has the names and digests in a record's lock.
func (m *model) imagesOf(ref payload.Ref, candidates [][]image) []image {
	type locked struct{ Source, Digest string }
	var lock struct{ Content struct{ Images []locked } }
	_, layers := parts(m.registry.manifests[at(ref.Repo, m.registry.tags[ref])])
	check(m.T, json.Unmarshal(m.registry.blobs[at(ref.Repo, layers[0].Digest)], &lock))
	absent := func(img image) bool {
		return !slices.Contains(lock.Content.Images, locked{img.source().String(), img.digest().String()})
	}
	for _, images := range candidates {
		if len(images) == len(lock.Content.Images) && !slices.ContainsFunc(images, absent) {
			return images
		}
	}
	m.fail("%s has none of the contents %v", ref, candidates)
	return nil
}

func hasVersion(releases []release, version string) bool {
	return slices.ContainsFunc(releases, func(r release) bool { return r.version == version })
}

// checkRetention checks that a release has gone only if a prune was allowed to drop it, and that a prune which ran
// alone has dropped all that it should.
func (m *model) checkRetention(before map[string][]release, attempts []*attempt) {
	for owner, releases := range before {
		keep, newer, floatMoves := 0, 0, false
		for _, a := range attempts {
			switch {
			case a.owner() != owner:
			case !a.isPrune():
				newer, floatMoves = newer+1, floatMoves || len(a.floats) > 0
			case keep == 0 || a.keep < keep:
				keep = a.keep
			}
		}
		alone := len(attempts) == 1 && attempts[0].err == nil
		for i, r := range releases {
			expired := keep > 0 && len(releases)-1-i+newer >= keep && (!r.floats || floatMoves)
			switch listed := hasVersion(m.published[owner], r.version); {
			case !listed && !expired:
				m.fail("%s %s has gone, and no prune was allowed to drop it", owner, r.version)
			case listed && expired && alone && m.registry.cacheFor == 0:
				m.fail("%s %s is still listed", owner, r.version)
			}
		}
	}
}

// checkPublished checks a sync that ran alone and succeeded.
func (m *model) checkPublished(c command, before []release) {
	releases := m.published[c.owner()]
	i := slices.IndexFunc(releases, func(r release) bool { return r.version == c.version })
	switch {
	case i < 0:
		m.fail("the sync succeeded, and its release is not listed")
	case len(c.floats) > 0 && !releases[i].floats:
		m.fail("the sync succeeded, and its floating tag did not move")
	case !hasVersion(before, c.version) && i != len(releases)-1:
		m.fail("the new release is not the newest")
	}
}

// checkOthersContent checks that nothing of another tool or another owner was deleted.
func (m *model) checkOthersContent(attempts []*attempt) {
	for ref, d := range m.toolTags {
		if m.registry.tags[ref] != d {
			m.fail("another tool's tag %s has changed", ref)
		}
	}
	for _, ref := range m.toolManifests {
		if m.registry.manifests[ref] == nil {
			m.fail("another tool's manifest %s is gone", ref)
		}
	}
	for _, img := range m.unrecorded {
		if lost := m.registry.lacks(red, img); lost != "" {
			m.fail("a sync without a version has lost %s", lost)
		}
	}
	// Keep tags and the tags of records contain their owner's name.
	for ref := range m.tags {
		for _, name := range []string{"red", "blue", "green", "found-here"} {
			isOwners := strings.HasSuffix(ref.Tag, "-"+name) || strings.HasPrefix(ref.Tag, name+"_") || strings.Contains(ref.Tag, "_"+name+"_")
			ownPrune := func(a *attempt) bool {
				return a.isPrune() && a.to.Owner == name && strings.HasPrefix(ref.Repo.Path, a.to.Path+"/")
			}
			if isOwners && m.registry.tags[ref] == "" && !slices.ContainsFunc(attempts, ownPrune) {
				m.fail("%s was deleted, and not by its owner", ref)
			}
		}
	}
}

// checkNothingIsLeft checks that each image is there for a reason.
func (m *model) checkNothingIsLeft() {
	for owner, releases := range m.published {
		path, name, _ := strings.Cut(owner, " ")
		for _, r := range releases {
			m.abandon(command{syncRun: syncRun{to: mirrorOf(path, name), images: r.images}})
		}
	}
	for ref, d := range m.registry.tags {
		// Where a cached list hides another owner's keep tag, a sync takes a shared image for another tool's.
		if strings.HasSuffix(ref.Tag, "-found-here") && m.registry.cacheFor > 0 {
			m.mayStay[at(ref.Repo, d)] = true
		}
	}
	for ref, d := range m.registry.tags {
		isImage := strings.Contains(ref.Repo.Path, "/shop/") && !strings.HasPrefix(ref.Tag, "sha256-") && m.toolTags[ref] == ""
		if isImage && !m.mayStay[at(ref.Repo, d)] {
			m.fail("%s is left, on %s", ref, d)
		}
	}
}
