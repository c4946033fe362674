package payload

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// A Layout says how source names become names in the mirror.
type Layout string

// The layouts, shown for quay.io/calico/cni in the mirror mirror.test/k8s.
const (
	LayoutPath Layout = "path" // mirror.test/k8s/calico/cni; the default
	LayoutHost Layout = "host" // mirror.test/k8s/quay.io/calico/cni
	LayoutFlat Layout = "flat" // mirror.test/k8s, with a tag for each image
	// LayoutOCMirror is LayoutPath with the tags and object names that oc-mirror gives. The verbs of package release
	// add the map rules that put OpenShift releases in its repositories.
	LayoutOCMirror Layout = "oc-mirror"
)

// DefaultOwner owns the keep tags of a run that has no name.
const DefaultOwner = "default"

// FoundOwner owns the keep tag of an image that another tool had already pushed under the tag that a release needs. The
// name is reserved, so no prune ever removes such an image.
const FoundOwner = "found-here"

// A Mirror is a place in a registry and the way that images are named in it.
type Mirror struct {
	Host string `json:"host"`
	// Path is the prefix of every repository. It may be empty, except in the flat layout.
	Path   string `json:"path,omitempty"`
	Layout Layout `json:"layout"`
	// Owner tells the keep tags and cluster objects of different releases apart.
	Owner string `json:"owner"`
	// Map overrides the layout. The longest matching source wins.
	Map []MapRule `json:"map,omitempty"`
}

// A MapRule puts the repositories at or under Source ("host[/path]") at or under Target, a path
// below the mirror's own. The target "." is the mirror's own path.
type MapRule struct {
	Source string `json:"source"`
	Target string `json:"target"`
}

// below returns what the rule adds to the mirror's path.
func (r MapRule) below() string {
	if r.Target == "." {
		return ""
	}
	return r.Target
}

// ParseMirror reads "HOST[/PATH]". The first part is always the host. The result has the default layout and owner.
func ParseMirror(s string) (Mirror, error) {
	if err := rejectCredentials(s); err != nil {
		return Mirror{}, err
	}
	if _, rest, found := strings.Cut(s, "://"); found {
		return Mirror{}, fmt.Errorf("%q has a scheme: write %s", s, rest)
	}
	host, prefix, _ := strings.Cut(strings.TrimRight(s, "/"), "/")
	m := Mirror{Host: strings.ToLower(host), Path: prefix, Layout: LayoutPath, Owner: DefaultOwner}
	if m.Host == "index."+DockerHub {
		m.Host = DockerHub
	}
	return m, m.Validate()
}

var ownerForm = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?$`)

// Validate reports whether every name that m can give is a valid one.
func (m Mirror) Validate() error {
	if !validPrefix(m.String()) {
		return fmt.Errorf("%q is not HOST[/PATH]: the host needs a dot or a port, and the path is lower case with no tag", m)
	}
	switch m.Layout {
	case LayoutPath, LayoutHost, LayoutOCMirror:
	case LayoutFlat:
		if m.Path == "" {
			return errors.New("the flat layout needs a repository: name the mirror as HOST/PATH")
		}
	default:
		return fmt.Errorf("unknown layout %q: use path, host, flat or oc-mirror", m.Layout)
	}
	if !ownerForm.MatchString(m.Owner) {
		return fmt.Errorf("the name %q must be at most 40 lower-case letters, digits and inner hyphens", m.Owner)
	}
	if m.Owner == FoundOwner {
		return fmt.Errorf("the name %q is reserved", m.Owner)
	}
	for _, rule := range m.Map {
		if !validPrefix(rule.Source) {
			return fmt.Errorf("map source %q is not HOST[/PATH], such as quay.io/acme or docker.io/library", rule.Source)
		}
		if rule.Target == "" || join(m.Path, rule.below()) == "" || !validPrefix(join(m.String(), rule.below())) {
			return fmt.Errorf("map target %q is not a lower-case path below %s", rule.Target, m)
		}
	}
	return nil
}

func validPrefix(prefix string) bool {
	name := prefix + "/x/y"
	repo, err := ParseRepo(name)
	return err == nil && repo.String() == name
}

// String gives "host[/path]".
func (m Mirror) String() string { return join(m.Host, m.Path) }

// Holds reports whether repo is already a name in the mirror.
func (m Mirror) Holds(repo Repo) bool {
	_, ok := cutPathPrefix(repo.String(), m.String())
	return ok
}

// Repo returns the repository that holds source's images in the mirror. It is the one mapping that the
// copy, the rewriter and every emitter share. A name that the mirror already holds is not mapped again.
func (m Mirror) Repo(source Repo) Repo {
	if m.Holds(source) {
		return source
	}
	path, mapped := m.mapped(source)
	switch {
	case mapped:
	case m.Layout == LayoutFlat:
	case m.Layout == LayoutHost && source.Host != LocalHost:
		path = hostAsPath(source.Host) + "/" + source.Path
	default:
		path = source.Path
	}
	return Repo{Host: m.Host, Path: join(m.Path, path)}
}

func (m Mirror) mapped(source Repo) (path string, ok bool) {
	longest := 0
	for _, rule := range m.Map {
		if rest, matches := cutPathPrefix(source.String(), rule.Source); matches && len(rule.Source) > longest {
			path, longest = join(rule.below(), rest), len(rule.Source)
		}
	}
	return path, longest > 0
}

// flattens reports whether source's images share one repository with others, and so need other tags.
func (m Mirror) flattens(source Repo) bool {
	_, mapped := m.mapped(source)
	return m.Layout == LayoutFlat && !mapped && !m.Holds(source)
}

func (m Mirror) owner() string { return cmp.Or(m.Owner, DefaultOwner) }

// hostAsPath spells a port with "_", which a path allows and no host name contains.
func hostAsPath(host string) string {
	if strings.HasPrefix(host, "[") {
		return strings.NewReplacer("[", "ip6-", "]", "-ip6", ":", "-").Replace(host)
	}
	return strings.ReplaceAll(host, ":", "_")
}

// cutPathPrefix returns what follows prefix in name, if name is prefix or lies under it.
func cutPathPrefix(name, prefix string) (rest string, ok bool) {
	if name == prefix {
		return "", true
	}
	return strings.CutPrefix(name, prefix+"/")
}

func join(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return a + "/" + b
}
