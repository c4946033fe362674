package inventory

import (
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan"
)

// impliedImages returns a problem for each resource whose images are still unknown, now that all sources are read.
func impliedImages(rel Release) (problems payload.Problems) {
	images := slices.Concat(rel.InText, rel.Sources.Images)
	for _, u := range rel.Unaccounted {
		if u.SettledBy(images) {
			if p, remains := u.Remainder(images); remains {
				problems = append(problems, p)
			}
			continue
		}
		p, missing := u.Problem, missingRepositories(u, images, rel.Options.Exclude)
		if len(missing) > 0 {
			p.Message += " of " + strings.Join(missing, ", ")
		} else if len(u.Repositories) > 0 {
			continue
		}
		// An operator that is not in the manifests may come from a catalog or a payload, and those declare their operands.
		if len(u.Operators) == 0 && len(rel.Catalogs)+len(rel.Releases) > 0 {
			if p.Severity == payload.Warning {
				continue
			}
			p.Severity = payload.Warning
		}
		problems = append(problems, p)
	}
	return problems
}

// missingRepositories returns those of u's repositories that neither have an image nor are excluded.
func missingRepositories(u scan.Unaccounted, images []payload.Image, exclude []payload.Pattern) (missing []string) {
	for _, repo := range u.Repositories {
		one := u
		one.Repositories = []payload.Repo{repo}
		if _, excluded := payload.MatchAny(exclude, payload.Ref{Repo: repo}); !excluded && !one.SettledBy(images) {
			missing = append(missing, repo.String())
		}
	}
	return missing
}

// AsWarnings returns s with its unaccounted resources as warnings, unless waives accepts them. It is for a stored release:
// that passed the checks of the relmirror that stored it, and no image can be added to it.
func (s Scanned) AsWarnings(waives func(payload.Problem) (string, bool)) Scanned {
	s.Unaccounted = slices.Clone(s.Unaccounted)
	for i, u := range s.Unaccounted {
		if _, waived := waives(u.Problem); !waived {
			s.Unaccounted[i].Problem.Severity = payload.Warning
		}
	}
	return s
}

func hasRole(img payload.Image, role payload.Role) bool {
	return slices.ContainsFunc(img.Origins, func(o payload.Origin) bool { return o.Role == role })
}

func isOnlyImplied(img payload.Image) bool {
	return len(img.Origins) > 0 && !slices.ContainsFunc(img.Origins, func(o payload.Origin) bool { return o.Role != payload.RoleImplied })
}

// hasKnownTags returns a test for the repositories whose tags are listed or were worked out for a resource. It also
// passes the start of an operand's name, such as a registry that an operator's variable holds.
func hasKnownTags(images []payload.Image) func(payload.Repo) bool {
	listed := map[payload.Repo]bool{}
	var implied []string
	for _, img := range images {
		listed[img.Source.Repo] = listed[img.Source.Repo] || hasRole(img, payload.RoleListed)
		if hasRole(img, payload.RoleImplied) {
			implied = append(implied, img.Source.Repo.String()+"/")
		}
	}
	return func(repo payload.Repo) bool {
		return listed[repo] || slices.ContainsFunc(implied, func(name string) bool { return strings.HasPrefix(name, repo.String()+"/") })
	}
}
