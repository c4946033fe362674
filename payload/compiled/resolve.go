package compiled

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/internal/memo"
)

const (
	resolveJobs = 8
	// unknownHostTimeout limits the wait for a host that may not be a registry at all.
	unknownHostTimeout = 20 * time.Second

	addItHint = "if the cluster pulls it, add its full name with --image"
)

// A resolver finds where the reference in a candidate begins and ends, using known hosts and the registries' tag lists.
type resolver struct {
	reader   payload.Reader
	hosts    hosts
	known    map[payload.Repo][]string
	tagLists memo.Map[payload.Repo, []string]
}

func newResolver(r payload.Reader, searched []payload.Image, opts Options) *resolver {
	s := &resolver{reader: r, known: map[payload.Repo][]string{}}
	known := slices.Clone(opts.Known)
	for _, repo := range opts.repositories() {
		known = append(known, payload.Ref{Repo: repo})
	}
	for _, img := range searched {
		known = append(known, img.Source)
	}
	s.hosts = newHosts(known)
	for _, ref := range known {
		if ref.Tag != "" {
			s.known[ref.Repo] = append(s.known[ref.Repo], ref.Tag)
		}
	}
	return s
}

// A resolution is the outcome for one candidate: an image, a problem to report, both or neither.
type resolution struct {
	ref       payload.Ref
	uncertain payload.Problem
}

// resolve returns every image that a manifest, or text with a host and a tag, names.
func (s *resolver) resolve(ctx context.Context, occurrences []occurrence) (images []payload.Image, problems payload.Problems) {
	origins := map[candidate][]payload.Origin{}
	for _, seen := range occurrences {
		c := seen.candidate
		c.tagEnds = false // The tag list decides, so one text is one candidate wherever it stands.
		if !seen.exact.IsZero() {
			images = append(images, payload.Image{Source: seen.exact, Origins: []payload.Origin{seen.origin}})
		} else if c.name != "" && !c.dynamicTag && !slices.Contains(origins[c], seen.origin) {
			origins[c] = append(origins[c], seen.origin)
		}
	}
	candidates := slices.SortedFunc(maps.Keys(origins), func(a, b candidate) int { return cmp.Compare(a.String(), b.String()) })
	resolutions := make([]resolution, len(candidates))
	inParallel(candidates, func(i int, c candidate) { resolutions[i] = s.resolveOne(ctx, c) })
	for i, v := range resolutions {
		if !v.ref.IsZero() {
			images = append(images, payload.Image{Source: v.ref, Origins: origins[candidates[i]]})
		}
		if v.uncertain.Message != "" {
			v.uncertain.Code, v.uncertain.Origins = CodeUnsettled, origins[candidates[i]]
			problems = append(problems, v.uncertain)
		}
	}
	return images, problems
}

func uncertain(severity payload.Severity, repo payload.Repo, c candidate, message string) resolution {
	c.name = repo.String()
	return resolution{uncertain: payload.Problem{
		Severity: severity, Image: c.String(), Message: message, Hint: addItHint,
	}}
}

func (s *resolver) resolveOne(ctx context.Context, c candidate) resolution {
	repos, known := s.hosts.repositories(c.name)
	switch {
	case len(repos) == 0:
		return resolution{}
	case c.digest != "" && known:
		return resolution{ref: payload.Ref{Repo: repos[0], Tag: c.tag, Digest: c.digest}}
	case known:
		return s.resolveOnKnownHost(ctx, repos[0], c)
	}
	for _, repo := range repos {
		limited, cancel := context.WithTimeout(ctx, unknownHostTimeout)
		tags, err := s.tags(limited, repo)
		cancel()
		switch {
		case c.digest != "" && (err == nil || errors.Is(err, payload.ErrDenied)):
			return resolution{ref: payload.Ref{Repo: repo, Tag: c.tag, Digest: c.digest}}
		case err == nil:
			return matchTag(repo, c, tags)
		case errors.Is(err, payload.ErrDenied):
			return resolution{ref: payload.Ref{Repo: repo, Tag: likelyTag(c.tag)}}
		}
	}
	severity := payload.Warning
	if exampleHost.MatchString(repos[0].Host) {
		severity = payload.Note
	}
	return uncertain(severity, repos[0], c, "it looks like an image, but no registry at that host has the repository")
}

func (s *resolver) resolveOnKnownHost(ctx context.Context, repo payload.Repo, c candidate) resolution {
	tags, err := s.tags(ctx, repo)
	v := matchTag(repo, c, slices.Concat(tags, s.known[repo]))
	if v.ref.IsZero() && err != nil && !errors.Is(err, payload.ErrNotFound) {
		// Denied or unreachable, it stays a guess, and resolving it makes that a finding.
		v = uncertain(payload.Warning, repo, c, "its tag is a guess: the binary does not show where the tag ends, and the registry's tags cannot be listed: "+err.Error())
		v.ref = payload.Ref{Repo: repo, Tag: likelyTag(c.tag)}
	}
	return v
}

func (s *resolver) tags(ctx context.Context, repo payload.Repo) ([]string, error) {
	return s.tagLists.Do(repo, func() ([]string, error) { return s.reader.Tags(ctx, repo) })
}

var versionGoesOn = regexp.MustCompile(`^\.\d`)

// matchTag picks the longest of tags that the candidate's tag begins with.
func matchTag(repo payload.Repo, c candidate, tags []string) resolution {
	var fits []string
	for _, tag := range tags {
		if rest, ok := strings.CutPrefix(c.tag, tag); ok && !versionGoesOn.MatchString(rest) {
			fits = append(fits, tag)
		}
	}
	slices.Sort(fits) // Each begins the next, so the longest is last.
	fits = slices.Compact(fits)
	if len(fits) == 0 {
		return uncertain(payload.Warning, repo, c, "it looks like an image, but upstream has no such tag")
	}
	var v resolution
	longest := fits[len(fits)-1]
	if len(fits) > 1 {
		v = uncertain(payload.Note, repo, c, fmt.Sprintf("its tag is assumed to be %s: the binary does not show where the tag ends, so it could also be %s", longest, strings.Join(fits[:len(fits)-1], " or ")))
	}
	v.ref = payload.Ref{Repo: repo, Tag: longest}
	return v
}

var usualTag = regexp.MustCompile(`^(latest|v?\d+(\.\d+)+(-\d+)?)`)

// likelyTag ends a tag by its shape alone.
func likelyTag(text string) string { return cmp.Or(usualTag.FindString(text), text) }
