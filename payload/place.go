package payload

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"github.com/opencontainers/go-digest"
)

// A Placement is where the images of a lock are in one mirror.
type Placement struct {
	Mirror Mirror `json:"mirror"`
	// Targets are in the order of the images that were placed.
	Targets []Target `json:"targets"`
}

// A Target is the names of one image in a mirror.
type Target struct {
	Source Ref           `json:"source"`
	Repo   Repo          `json:"repository"`
	Digest digest.Digest `json:"digest,omitempty"`
	// Keep is the image's keep tag. It is empty until the image is resolved, and for a reference that
	// already names the mirror, which is only checked.
	Keep string `json:"keepTag,omitempty"`
	// Tags are its readable tags, the source's own first.
	Tags []Tag `json:"tags,omitempty"`
}

// A Tag is a readable tag in the mirror, and the rule for when it is written.
type Tag struct {
	Name  string `json:"name"`
	Claim Claim  `json:"claim"`
}

// A Claim says when a tag is written.
type Claim string

// The claims.
const (
	// ClaimOwn creates the tag, and moves an existing one once the whole run has succeeded.
	ClaimOwn Claim = "own"
	// ClaimLast is ClaimOwn for a tag that announces a whole release: it is also created only then.
	ClaimLast Claim = "last"
	// ClaimIfAbsent creates the tag and never moves it.
	ClaimIfAbsent Claim = "ifAbsent"
)

// Place names each image in m. Two different images that would own one tag are a problem of bad
// input; images not yet resolved count as different.
func Place(images []Image, m Mirror) (*Placement, Problems) {
	p := &Placement{Mirror: m, Targets: make([]Target, len(images))}
	wanting, owning := map[Ref][]*Image{}, map[Ref][]*Image{}
	for i, img := range images {
		p.Targets[i] = m.target(img)
		for _, tag := range p.Targets[i].Tags {
			name := Ref{Repo: p.Targets[i].Repo, Tag: tag.Name}
			wanting[name] = append(wanting[name], &images[i])
			if tag.Claim != ClaimIfAbsent {
				owning[name] = append(owning[name], &images[i])
			}
		}
	}
	var problems Problems
	for i, img := range images {
		t := &p.Targets[i]
		t.Tags = slices.DeleteFunc(t.Tags, func(tag Tag) bool {
			name := Ref{Repo: t.Repo, Tag: tag.Name}
			if tag.Claim == ClaimIfAbsent {
				return slices.ContainsFunc(wanting[name], img.differsFrom)
			}
			if rival := slices.IndexFunc(owning[name], img.differsFrom); rival >= 0 {
				problems = append(problems, collision(img, *owning[name][rival], name))
			}
			return false
		})
	}
	return p, problems
}

func (img Image) differsFrom(other *Image) bool {
	return other.Source != img.Source && (img.knownDigest() == "" || img.knownDigest() != other.knownDigest())
}

func (img Image) knownDigest() digest.Digest { return cmp.Or(img.Digest, img.Source.Digest) }

func collision(img, rival Image, name Ref) Problem {
	return img.Problem(BadInput, CodeCollision,
		fmt.Sprintf("two different images would both be %s in the mirror: this one and %s", name, rival.Source),
		"use --layout host, or send one of them to another repository with a map rule in relmirror.yaml")
}

func (m Mirror) target(img Image) Target {
	source := img.Source
	t := Target{Source: source, Repo: m.Repo(source.Repo), Digest: img.knownDigest()}
	if m.Holds(source.Repo) {
		return t
	}
	if t.Digest != "" {
		t.Keep = m.KeepTag(source.Repo, t.Digest).String()
	}
	own := ClaimOwn
	if img.Kind == KindRelease {
		own = ClaimLast
	}
	add := func(tag string, claim Claim) {
		name := m.Tag(source.Repo, tag)
		if !slices.ContainsFunc(t.Tags, func(have Tag) bool { return have.Name == name }) {
			t.Tags = append(t.Tags, Tag{Name: name, Claim: claim})
		}
	}
	switch {
	case source.Tag != "" && (source.Digest == "" || img.Kind == KindRelease):
		add(source.Tag, own)
	case source.Tag != "":
		add(source.Tag, ClaimIfAbsent)
	case len(img.Tags) == 0 && m.flattens(source.Repo):
		add(truncate(source.Digest.Encoded(), 12), ClaimIfAbsent)
	}
	for _, tag := range img.Tags {
		add(tag, own)
	}
	if m.Layout == LayoutOCMirror {
		for _, tag := range ocMirrorTags(img) {
			add(tag, ClaimIfAbsent)
		}
	}
	return t
}

var bootImageTag = regexp.MustCompile(`^(.*-(\w+)-kube-virt-container)-(\w+)$`)

// ocMirrorTags returns the tags that oc-mirror gives img and the other layouts do not.
func ocMirrorTags(img Image) (tags []string) {
	if d := img.Source.Digest; img.Source.Tag == "" && len(img.Tags) == 0 && d != "" {
		return []string{truncate(d.Algorithm().String()+"-"+d.Encoded(), maxTagLength-1)}
	}
	for _, tag := range img.Tags {
		// The boot image of a release's own architecture does not repeat that architecture.
		if parts := bootImageTag.FindStringSubmatch(tag); parts != nil && parts[2] == parts[3] {
			tags = append(tags, parts[1])
		}
	}
	return tags
}

func (p *Placement) validate() error {
	if err := p.Mirror.Validate(); err != nil {
		return err
	}
	for _, t := range p.Targets {
		var tags []string
		for _, tag := range t.Tags {
			tags = append(tags, tag.Name)
		}
		if t.Keep != "" {
			tags = append(tags, t.Keep)
		}
		if err := validateTags(tags...); err != nil {
			return fmt.Errorf("%s: %w", t.Source, err)
		}
		if !p.Mirror.Holds(t.Repo) || t.Digest.Validate() != nil {
			return fmt.Errorf("%s: its target is not a digest in %s", t.Source, p.Mirror)
		}
	}
	return nil
}
