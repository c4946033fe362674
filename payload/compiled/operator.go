package compiled

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/relmirror/relmirror/payload"
)

// maxLookups is how many names are looked up for one operand.
const maxLookups = 32

// An operator is one searched image. It confirms names by reading their manifests, so it needs no tag list, and it
// contacts known hosts only.
type operator struct {
	*resolver
	source    payload.Ref
	resources []Resource
	cautious  bool

	mu       sync.Mutex // guards all below
	images   []payload.Image
	problems payload.Problems
}

func newOperator(r *resolver, source payload.Ref, opts Options) *operator {
	return &operator{resolver: r, source: source, resources: opts.Resources[source], cautious: opts.Cautious}
}

// confirm returns the images that a registry has among the bases and the names without a host. A cautious search
// confirms the other names here too.
func (o *operator) confirm(ctx context.Context, occurrences []occurrence) ([]payload.Image, payload.Problems) {
	bases := o.bases(occurrences)
	o.takeAskedVersions(ctx, bases)
	operands := o.operands(occurrences)
	if o.cautious && !o.needsDefaults() {
		operands = slices.DeleteFunc(operands, func(versions []name) bool { return o.has(versions[0].ref.Repo) })
	}
	inParallel(operands, func(_ int, versions []name) { o.confirmOperand(ctx, versions) })
	bases = slices.DeleteFunc(bases, func(s *tagSearch) bool { return len(s.asked) > 0 && !o.needsDefaults() })
	for _, s := range bases {
		// A whole name may be a mere example, so it does not rule out a constant beside the base.
		s.nearOnly = len(s.asked) == 0 && (o.has(s.repo) || !o.cautious && namedWhole(occurrences, s.repo))
	}
	inParallel(bases, func(_ int, s *tagSearch) { o.takeDefault(ctx, s) })
	if o.cautious && len(o.images) > 0 {
		o.warnOfOtherVersions()
	}
	return o.images, o.problems
}

// warnOfOtherVersions reports each resource none of whose versions is in the name of a confirmed image.
func (o *operator) warnOfOtherVersions() {
	isTaken := func(version string) bool {
		return slices.ContainsFunc(o.images, func(img payload.Image) bool {
			return strings.Contains(img.Source.String(), strings.TrimPrefix(version, "v"))
		})
	}
	for _, r := range o.resources {
		if len(r.Versions) > 0 && !slices.ContainsFunc(r.Versions, isTaken) {
			o.report(payload.Problem{
				Severity: payload.Warning, Code: CodeUnsettled, Image: o.source.String(),
				Message: fmt.Sprintf("a %s asks for version %s, and none of the images that were found in this operator has it", r.Kind, strings.Join(r.Versions, " and ")),
				Hint:    "check the version; if it is right, add the image that runs it with --image",
			})
		}
	}
}

// namedWhole reports whether any of occurrences is repo with a tag or a digest.
func namedWhole(occurrences []occurrence, repo payload.Repo) bool {
	return slices.ContainsFunc(occurrences, func(o occurrence) bool {
		return o.exact.Repo == repo || !o.candidate.dynamicTag && strings.HasSuffix(o.candidate.name, repo.String())
	})
}

// has reports whether an image of repo is confirmed. It must not run beside a lookup.
func (o *operator) has(repo payload.Repo) bool {
	return slices.ContainsFunc(o.images, func(img payload.Image) bool { return img.Source.Repo == repo })
}

// needsDefaults reports whether some resources of a kind name their version, and others leave it to the operator.
func (o *operator) needsDefaults() bool {
	return slices.ContainsFunc(o.resources, func(r Resource) bool {
		return len(r.Versions) == 0 && slices.ContainsFunc(o.resources, func(other Resource) bool { return other.Kind == r.Kind && len(other.Versions) > 0 })
	})
}

// hasRule reports whether a rule names repo for one of the resources.
func (o *operator) hasRule(repo payload.Repo) bool {
	return slices.ContainsFunc(o.resources, func(r Resource) bool { return slices.Contains(r.Repositories, repo) })
}

// wants reports whether repo is worth a request. Where rules know all that the resources need, a cautious search leaves
// the operator's other images alone.
func (o *operator) wants(repo payload.Repo) bool {
	open := len(o.resources) == 0 || slices.ContainsFunc(o.resources, func(r Resource) bool { return len(r.Repositories) == 0 })
	return !o.cautious || open || o.hasRule(repo)
}

func inParallel[T any](items []T, do func(int, T)) {
	var group errgroup.Group
	group.SetLimit(resolveJobs)
	for i, item := range items {
		group.Go(func() error {
			do(i, item)
			return nil
		})
	}
	_ = group.Wait() // do returns no error.
}

// A name is a whole reference in an operator's image.
type name struct {
	ref payload.Ref
	// glued is set if other text may follow the tag, and hostless if only Docker Hub's answer makes it an image.
	glued, hostless bool
	uses            int
	origins         []payload.Origin
}

var versionNumber = regexp.MustCompile(`v?\d[\d.]*`)

// operands returns the names to confirm. In a cautious search, those that differ only in the numbers of their tags are
// together, as the versions of one operand.
func (o *operator) operands(occurrences []occurrence) [][]name {
	groups := map[string][]name{}
	for _, seen := range occurrences {
		n, ok := o.nameOf(seen)
		if !ok {
			continue
		}
		key := n.ref.String()
		if tags := n.tags(); o.cautious && n.ref.Tag != "" {
			key = n.ref.Repo.String() + ":" + versionNumber.ReplaceAllString(tags[len(tags)-1], "0")
		}
		if i := slices.IndexFunc(groups[key], func(other name) bool { return other.ref == n.ref }); i >= 0 {
			groups[key][i].origins = appendNew(groups[key][i].origins, math.MaxInt, seen.origin)
		} else {
			groups[key] = append(groups[key], n)
		}
	}
	return slices.Collect(maps.Values(groups))
}

// nameOf returns the name to confirm for an occurrence. It reports one on a host that must not be contacted.
func (o *operator) nameOf(seen occurrence) (name, bool) {
	n := name{ref: cmp.Or(seen.hostless, seen.exact), hostless: !seen.hostless.IsZero(), uses: seen.uses, origins: []payload.Origin{seen.origin}}
	if !o.cautious {
		return n, n.hostless
	}
	if c := seen.candidate; c.name != "" && !c.dynamicTag {
		if repos, _ := o.hosts.repositories(c.name); len(repos) > 0 {
			n.ref, n.glued = payload.Ref{Repo: repos[0], Tag: c.tag, Digest: c.digest}, !c.tagEnds && c.digest == ""
		}
	}
	if n.ref.IsZero() || !o.wants(n.ref.Repo) {
		return n, false
	}
	known := slices.Contains(o.hosts, n.ref.Repo.Host)
	if !known && !exampleHost.MatchString(n.ref.Repo.Host) {
		o.report(payload.Problem{
			Severity: payload.Warning, Code: CodeUnsettled, Image: n.ref.String(), Origins: n.origins,
			Message: "it looks like an image, but its host was not contacted, since it is not a well-known registry and the sources do not use it",
			Hint:    fmt.Sprintf("%s; --deep=%s contacts any host that the image names", addItHint, o.source.Repo),
		})
	}
	return n, known
}

var beforeCapital = regexp.MustCompile(`^.[^A-Z]*`)

// tags returns the places where the name's tag may end, longest first.
func (n name) tags() []string {
	if !n.glued {
		return []string{n.ref.Tag}
	}
	return slices.Compact([]string{n.ref.Tag, beforeCapital.FindString(n.ref.Tag), likelyTag(n.ref.Tag)})
}

// confirmOperand takes the versions that resources ask for or, failing that, the one that is likeliest to be the default.
func (o *operator) confirmOperand(ctx context.Context, versions []name) {
	slices.SortFunc(versions, func(a, b name) int { return cmp.Or(b.uses-a.uses, compareVersions(b.ref.String(), a.ref.String())) })
	asked := false
	for _, version := range o.versions() {
		matching := slices.DeleteFunc(slices.Clone(versions), func(n name) bool { return !isVersion(n.ref.Tag, version) })
		if img, err := o.first(ctx, options(matching...)); err == nil {
			o.take(img)
			asked = true
		}
	}
	if asked && !o.needsDefaults() {
		return
	}
	img, err := o.first(ctx, options(versions...))
	switch likeliest := versions[0]; {
	case err == nil && len(versions) > 1:
		o.report(img.Problem(payload.Warning, CodeUnsettled,
			fmt.Sprintf("the operator names %d versions of this image and no resource chooses one, so only this one is mirrored", len(versions)),
			"if the cluster pulls another, add it with --image"))
		fallthrough
	case err == nil:
		o.take(img)
	case !likeliest.hostless || !isAbsent(err):
		o.reportUnconfirmed(likeliest.ref.String(), likeliest.origins, "it looks like an image, but its registry does not confirm it: "+err.Error(), err)
	}
}

// options returns the images that names may stand for.
func options(names ...name) (images []payload.Image) {
	for _, n := range names {
		for _, tag := range n.tags() {
			n.ref.Tag = tag
			images = append(images, payload.Image{Source: n.ref, Origins: n.origins})
		}
	}
	return images
}

// versions returns the distinct versions of the operator's resources.
func (o *operator) versions() (all []string) {
	for _, r := range o.resources {
		all = append(all, r.Versions...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// first returns the first of options that its registry has, with its digest. It goes on only past those that are not
// found: any other answer would be the same for the rest.
func (o *operator) first(ctx context.Context, options []payload.Image) (payload.Image, error) {
	err := payload.ErrNotFound
	tried := map[payload.Ref]bool{}
	for _, img := range options {
		if _, invalid := payload.ParseRef(img.Source.String()); invalid != nil || tried[img.Source] || len(tried) == maxLookups {
			continue
		}
		tried[img.Source] = true
		desc, _, answer := o.reader.Manifest(ctx, img.Source)
		if err, img.Digest = answer, desc.Digest; !errors.Is(err, payload.ErrNotFound) {
			return img, err
		}
	}
	return payload.Image{}, err
}

// isAbsent reports whether a registry answered that it has no such image. Many deny what does not exist.
func isAbsent(err error) bool {
	return errors.Is(err, payload.ErrNotFound) || errors.Is(err, payload.ErrDenied)
}

// reportUnconfirmed warns of a name that is left out. Its code is [payload.CodeUnreachable] if the registry gave no answer.
func (o *operator) reportUnconfirmed(image string, origins []payload.Origin, message string, err error) {
	p := payload.Problem{Severity: payload.Warning, Code: CodeUnsettled, Image: image, Origins: origins, Message: message, Hint: addItHint}
	if !isAbsent(err) {
		p.Code = payload.CodeUnreachable
	}
	o.report(p)
}

func (o *operator) take(images ...payload.Image) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.images = append(o.images, images...)
}

func (o *operator) report(p payload.Problem) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.problems = append(o.problems, p)
}
