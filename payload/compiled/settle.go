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
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/relmirror/relmirror/payload"
)

const (
	settleJobs = 8
	// unknownHostTimeout keeps a name that is no registry's from holding up the run.
	unknownHostTimeout = 20 * time.Second
)

// A settler cuts references out of runs.
type settler struct {
	reader payload.Reader
	hosts  hosts
	known  map[payload.Repo][]string

	mu    sync.Mutex
	lists map[payload.Repo]func() ([]string, error)
}

func newSettler(r payload.Reader, searched []payload.Image, known []payload.Ref) *settler {
	s := &settler{reader: r, known: map[payload.Repo][]string{}, lists: map[payload.Repo]func() ([]string, error){}}
	known = slices.Clone(known)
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

// A verdict is what a run turned out to be: an image, a doubt to report, both or neither.
type verdict struct {
	ref   payload.Ref
	doubt payload.Problem
}

func (s *settler) settle(ctx context.Context, sightings []sighting) (images []payload.Image, problems payload.Problems) {
	origins := map[run][]payload.Origin{}
	slices.SortFunc(sightings, func(a, b sighting) int { return cmp.Compare(a.origin.File, b.origin.File) })
	for _, seen := range sightings {
		if !seen.exact.IsZero() {
			images = append(images, payload.Image{Source: seen.exact, Origins: []payload.Origin{seen.origin}})
		} else if !slices.Contains(origins[seen.run], seen.origin) {
			origins[seen.run] = append(origins[seen.run], seen.origin)
		}
	}
	runs := slices.SortedFunc(maps.Keys(origins), func(a, b run) int { return cmp.Compare(a.String(), b.String()) })
	verdicts := make([]verdict, len(runs))
	var group errgroup.Group
	group.SetLimit(settleJobs)
	for i, r := range runs {
		group.Go(func() error {
			verdicts[i] = s.judge(ctx, r)
			return nil
		})
	}
	_ = group.Wait() // Failures are in the verdicts.
	for i, v := range verdicts {
		if !v.ref.IsZero() {
			images = append(images, payload.Image{Source: v.ref, Origins: origins[runs[i]]})
		}
		if v.doubt.Message != "" {
			v.doubt.Code, v.doubt.Origins = CodeUnsettled, origins[runs[i]]
			problems = append(problems, v.doubt)
		}
	}
	return images, problems
}

func doubt(severity payload.Severity, repo payload.Repo, r run, message string) verdict {
	r.name = repo.String()
	return verdict{doubt: payload.Problem{
		Severity: severity, Image: r.String(), Message: message, Hint: "if the cluster pulls it, add its whole name with --image",
	}}
}

func (s *settler) judge(ctx context.Context, r run) verdict {
	repos, known := s.hosts.repositories(r.name)
	switch {
	case len(repos) == 0, r.open && !known:
		return verdict{}
	case r.open:
		return doubt(payload.Warning, repos[0], r, "its tag is made at run time")
	case r.digest != "" && known:
		return verdict{ref: payload.Ref{Repo: repos[0], Tag: r.tag, Digest: r.digest}}
	case known:
		return s.judgeKnown(ctx, repos[0], r)
	}
	for _, repo := range repos {
		limited, cancel := context.WithTimeout(ctx, unknownHostTimeout)
		tags, err := s.tags(limited, repo)
		cancel()
		switch {
		case r.digest != "" && (err == nil || errors.Is(err, payload.ErrDenied)):
			return verdict{ref: payload.Ref{Repo: repo, Tag: r.tag, Digest: r.digest}}
		case err == nil:
			return cut(repo, r, tags)
		case errors.Is(err, payload.ErrDenied):
			return verdict{ref: payload.Ref{Repo: repo, Tag: likelyTag(r.tag)}}
		}
	}
	severity := payload.Warning
	if exampleHost.MatchString(repos[0].Host) {
		severity = payload.Note
	}
	return doubt(severity, repos[0], r, "it looks like an image, but no registry at that host has the repository")
}

func (s *settler) judgeKnown(ctx context.Context, repo payload.Repo, r run) verdict {
	tags, err := s.tags(ctx, repo)
	v := cut(repo, r, slices.Concat(tags, s.known[repo]))
	if v.ref.IsZero() && err != nil && !errors.Is(err, payload.ErrNotFound) {
		// Denied or unreachable, it stays a guess, and resolving it makes that a finding.
		v = doubt(payload.Warning, repo, r, "where its tag ends is a guess, since the tags cannot be listed: "+err.Error())
		v.ref = payload.Ref{Repo: repo, Tag: likelyTag(r.tag)}
	}
	return v
}

func (s *settler) tags(ctx context.Context, repo payload.Repo) ([]string, error) {
	s.mu.Lock()
	list := s.lists[repo]
	if list == nil {
		list = sync.OnceValues(func() ([]string, error) { return s.reader.Tags(ctx, repo) })
		s.lists[repo] = list
	}
	s.mu.Unlock()
	return list()
}

var versionGoesOn = regexp.MustCompile(`^\.\d`)

// cut ends the run's tag at the longest of tags that it begins with.
func cut(repo payload.Repo, r run, tags []string) verdict {
	var fits []string
	for _, tag := range tags {
		if rest, ok := strings.CutPrefix(r.tag, tag); ok && !versionGoesOn.MatchString(rest) {
			fits = append(fits, tag)
		}
	}
	slices.Sort(fits) // Each begins the next, so the longest is last.
	fits = slices.Compact(fits)
	if len(fits) == 0 {
		return doubt(payload.Warning, repo, r, "it looks like an image, but upstream has no such tag")
	}
	var v verdict
	longest := fits[len(fits)-1]
	if len(fits) > 1 {
		v = doubt(payload.Note, repo, r, fmt.Sprintf("taken as the tag %s, though it could end at %s", longest, strings.Join(fits[:len(fits)-1], " or ")))
	}
	v.ref = payload.Ref{Repo: repo, Tag: longest}
	return v
}

var usualTag = regexp.MustCompile(`^(latest|v?\d+(\.\d+)+(-\d+)?)`)

// likelyTag ends a tag by its shape alone.
func likelyTag(text string) string { return cmp.Or(usualTag.FindString(text), text) }
