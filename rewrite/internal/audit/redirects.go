package audit

import (
	"cmp"
	"strings"

	"github.com/relmirror/relmirror/payload"
)

// A Route is what a cluster's mirror sets do with one pull.
type Route struct {
	// Via is the mirror set that serves it from Target, or "" if none does.
	Via    string
	Target payload.Ref
	// WrongKind is a mirror set that covers the name, and serves only the other kind of pull.
	WrongKind string
}

// Follow routes a pull as CRI-O does: only the most specific source counts, whichever kind of pull it serves.
// Of several mirrors it prefers one in m.
func Follow(redirects []payload.Redirect, ref payload.Ref, m payload.Mirror) (route Route) {
	longest := ""
	for _, r := range redirects {
		if _, ok := after(r.Source, ref.Repo); ok && len(r.Mirrors) > 0 && moreSpecific(r.Source, longest) {
			longest = r.Source
		}
	}
	rest, _ := after(longest, ref.Repo)
	for _, r := range redirects {
		if r.Source != longest || longest == "" {
			continue
		}
		if r.ByTag != (ref.Digest == "") {
			route.WrongKind = cmp.Or(route.WrongKind, r.Object)
			continue
		}
		for _, mirror := range r.Mirrors {
			repo, err := payload.ParseRepo(mirror + rest)
			if err == nil && repo != ref.Repo && (route.Via == "" || (m.Holds(repo) && !m.Holds(route.Target.Repo))) {
				route.Via, route.Target = r.Object, payload.Ref{Repo: repo, Tag: ref.Tag, Digest: ref.Digest}
			}
		}
	}
	return route
}

func moreSpecific(source, than string) bool {
	if wild := strings.HasPrefix(source, "*."); than != "" && wild != strings.HasPrefix(than, "*.") {
		return !wild
	}
	return len(source) > len(than)
}

// after returns what follows source in repo's name, if source covers it.
func after(source string, repo payload.Repo) (rest string, ok bool) {
	if domain, wild := strings.CutPrefix(source, "*"); wild {
		return "/" + repo.Path, strings.HasSuffix(repo.Host, domain)
	}
	rest, ok = strings.CutPrefix(repo.String(), source)
	return rest, ok && (rest == "" || rest[0] == '/')
}
