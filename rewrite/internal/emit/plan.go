package emit

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/blang/semver/v4"

	"github.com/relmirror/relmirror/payload"
)

// A plan holds the redirections that each format must express.
type plan struct {
	Options
	locks []*payload.Lock
	// routes are sorted by source.
	routes []*route
	// mirrors are the locks' mirrors, one for each host, sorted.
	mirrors []string
	// prefixes are the locks' mirrors with their paths, each once.
	prefixes []string
}

// A route sends one source repository to one in the mirror.
type route struct {
	source, target payload.Repo
	// keepsTags is false where the layout renames tags, so that only pulls by digest can be redirected.
	keepsTags bool
	// tagged is set when some release names the source with a tag.
	tagged bool
	owners []string
}

func newPlan(locks []*payload.Lock, opts Options) (*plan, payload.Problems) {
	if len(locks) == 0 || slices.ContainsFunc(locks, func(l *payload.Lock) bool { return l == nil || l.Placement == nil }) {
		return nil, payload.Problems{{
			Severity: payload.BadInput, Code: payload.CodeUnreadable,
			Message: "node configuration needs a lock that says which mirror holds the images", Hint: "use the lock.json that sync wrote to its output folder",
		}}
	}
	p := &plan{Options: opts, locks: locks}
	problems := p.keepCertificates()
	for _, lock := range locks {
		p.mirrors = append(p.mirrors, lock.Placement.Mirror.Host)
		if prefix := lock.Placement.Mirror.String(); !slices.Contains(p.prefixes, prefix) {
			p.prefixes = append(p.prefixes, prefix)
		}
	}
	slices.Sort(p.mirrors)
	p.mirrors = slices.Compact(p.mirrors)
	return p, slices.Concat(problems, p.addRoutes(), p.unredirectableImages(), p.blockedExclusions())
}

func (p *plan) addRoutes() payload.Problems {
	var problems payload.Problems
	routes := map[payload.Repo]*route{}
	conflicts := map[payload.Repo]bool{}
	for _, lock := range p.locks {
		m := lock.Placement.Mirror
		for img, target := range pulled(lock) {
			source := img.Source.Repo
			if p.containsMirror(source) {
				continue
			}
			r := routes[source]
			if r == nil {
				r = &route{source: source, target: target.Repo, keepsTags: keepsTags(m, source)}
				routes[source] = r
			}
			if r.target != target.Repo && !conflicts[source] {
				conflicts[source] = true
				problems = append(problems, conflict(r, owner(lock), target.Repo))
			}
			r.tagged = r.tagged || img.Source.Tag != ""
			if !slices.Contains(r.owners, owner(lock)) {
				r.owners = append(r.owners, owner(lock))
			}
		}
	}
	p.routes = slices.SortedFunc(maps.Values(routes), compareRoutes)
	return problems
}

func compareRoutes(a, b *route) int {
	return cmp.Or(cmp.Compare(a.source.Host, b.source.Host), cmp.Compare(a.source.Path, b.source.Path), cmp.Compare(a.target.Path, b.target.Path))
}

func conflict(first *route, owner string, target payload.Repo) payload.Problem {
	return payload.Problem{
		Severity: payload.BadInput, Code: payload.CodeCollision, Image: first.source.String(),
		Message: fmt.Sprintf("the release %q copied it to %s and the release %q to %s, and the node configuration can redirect it to only one of them",
			first.owners[0], first.target, owner, target),
		Hint: "mirror both with the same --to, --layout and map rules, or prune the release that differs",
	}
}

// pulled yields the images of lock that a node may ask for by an upstream name, with their targets.
func pulled(lock *payload.Lock) iter.Seq2[payload.Image, payload.Target] {
	return func(yield func(payload.Image, payload.Target) bool) {
		m := lock.Placement.Mirror
		targets := make(map[payload.Ref]payload.Target, len(lock.Placement.Targets))
		for _, t := range lock.Placement.Targets {
			targets[t.Source] = t
		}
		for _, img := range lock.Content.Images {
			target, placed := targets[img.Source]
			if !placed || img.Kind == payload.KindChart || img.Source.Repo.Host == payload.LocalHost || m.Holds(img.Source.Repo) {
				continue
			}
			if !yield(img, target) {
				return
			}
		}
	}
}

func owner(lock *payload.Lock) string {
	return cmp.Or(lock.Placement.Mirror.Owner, payload.DefaultOwner)
}

func keepsTags(m payload.Mirror, source payload.Repo) bool {
	return m.Tag(source, "latest") == "latest"
}

// containsMirror reports whether a mirror lies under source's name. Rules match by prefix, so a rule for
// such a source would redirect and block the mirror itself.
func (p *plan) containsMirror(source payload.Repo) bool {
	return slices.ContainsFunc(p.prefixes, func(prefix string) bool { return within(prefix, scopeName(source)) })
}

func within(name, prefix string) bool { return strings.HasPrefix(name+"/", prefix+"/") }

// url returns the address of the registry at host.
func (p *plan) url(host string) string {
	if p.PlainHTTP {
		return "http://" + host
	}
	return "https://" + host
}

// pause returns the mirror's name for the sandbox image of the newest release that has one.
func (p *plan) pause() string {
	for _, lock := range p.locks {
		if img, ok := sandboxImage(lock.Content.Images); ok {
			name, _ := payload.NewRenamer(&lock.Content, lock.Placement.Mirror, payload.PinTag).Rename(img.Source)
			return name.String()
		}
	}
	return ""
}

// sandboxImage returns the image that a source names as the pause image or, failing that, the pause image of kubeadm's
// list. Any list with the API server in it counts as that, and of several pause images the newest is taken.
func sandboxImage(images []payload.Image) (payload.Image, bool) {
	kubeadmLists := map[string]bool{}
	for _, img := range images {
		for _, o := range img.Origins {
			if o.Role == payload.RolePause {
				return img, true
			}
			if o.Role == payload.RoleListed && path.Base(img.Source.Repo.Path) == "kube-apiserver" {
				kubeadmLists[o.File] = true
			}
		}
	}
	version := func(img payload.Image) semver.Version {
		v, _ := semver.ParseTolerant(img.Source.Tag) // What is no version is the oldest.
		return v
	}
	var newest payload.Image
	for _, img := range images {
		listed := slices.ContainsFunc(img.Origins, func(o payload.Origin) bool { return o.Role == payload.RoleListed && kubeadmLists[o.File] })
		if listed && path.Base(img.Source.Repo.Path) == "pause" && version(img).GTE(version(newest)) {
			newest = img
		}
	}
	return newest, !newest.Source.IsZero()
}
