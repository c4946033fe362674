package emit

import (
	"fmt"
	"slices"

	"github.com/relmirror/relmirror/payload"
)

// unredirectableImages reports this run's references that can be neither rewritten nor redirected.
func (p *plan) unredirectableImages() payload.Problems {
	lock := p.locks[0]
	m := lock.Placement.Mirror
	foreign := map[payload.Ref]bool{}
	for _, release := range lock.Content.Releases {
		for _, img := range release.Foreign {
			foreign[img.Source] = true
		}
	}
	var problems payload.Problems
	for img := range pulled(lock) {
		why := p.unredirectable(m, img.Source)
		if why == nil {
			continue
		}
		if !foreign[img.Source] && img.Kind != payload.KindComponent {
			img.Origins = slices.DeleteFunc(slices.Clone(img.Origins), rewritable)
			if len(img.Origins) == 0 {
				continue
			}
		}
		message := "will be pulled from upstream: its name is in no file that can be rewritten, and nodes cannot be redirected to the mirror for it, because " + why.reason
		problems = append(problems, img.Problem(payload.Finding, payload.CodeUpstream, message, why.fix))
	}
	return problems
}

func (p *plan) unredirectable(m payload.Mirror, source payload.Ref) *limitation {
	switch {
	case p.containsMirror(source.Repo):
		return &limitation{"the mirror's path is under its name, so a rule for it would also redirect the mirror", "choose a --to that is not under " + source.Repo.String()}
	case source.Digest == "" && !keepsTags(m, source.Repo):
		return &limitation{
			"it is pulled by tag, and the flat layout renames tags",
			fmt.Sprintf("use --layout path or host, or give %s its own repository with a map rule", source.Repo),
		}
	}
	return nil
}

// rewritable reports whether the place can be given the mirror's name: it is text that relmirror rewrites,
// or an argument whose use is up to the user.
func rewritable(o payload.Origin) bool {
	switch o.Role {
	case payload.RoleCompiledIn, payload.RoleComponent, payload.RoleBundle, payload.RoleBootImage:
		return false
	case payload.RoleListed, payload.RoleRelease, payload.RoleCatalog, payload.RoleChart:
		return true
	}
	return o.Line > 0 && !o.InImage()
}

// blockedExclusions tells of excluded images that nodes can no longer pull from upstream, because a rule
// covers their repository or their whole host.
func (p *plan) blockedExclusions() payload.Problems {
	if p.AllowFallback {
		return nil
	}
	redirected := map[string]bool{}
	for _, r := range p.routes {
		redirected[r.source.Host] = true
	}
	var blocked []payload.Ref
	for _, w := range p.locks[0].Content.Waivers {
		if ref, err := payload.ParseRef(w.Image); err == nil && w.Code == payload.CodeExcluded && redirected[ref.Repo.Host] {
			blocked = append(blocked, ref)
		}
	}
	if len(blocked) == 0 {
		return nil
	}
	message := "is excluded from the mirror, and nodes may be unable to pull it from upstream too, because the node configuration redirects its repository or its whole registry"
	if len(blocked) > 1 {
		message += fmt.Sprintf("; the same goes for %d more", len(blocked)-1)
	}
	return payload.Problems{{
		Severity: payload.Note, Code: CodeSetup, Image: blocked[0].String(), Message: message,
		Hint: "if nodes need it, mirror it or pass --allow-fallback",
	}}
}
