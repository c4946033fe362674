package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/config"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/cluster"
	"github.com/relmirror/relmirror/payload/openshift"
	"github.com/relmirror/relmirror/rewrite"
)

const (
	codePullFails   payload.Code = "pull-fails"
	codeNoMirrorSet payload.Code = "no-mirror-set"
)

// AuditOptions choose what [Run.Audit] does.
type AuditOptions struct {
	// CheckMirror asks the mirror for each image that should come from it.
	CheckMirror bool
	// Against are the manifests to compare the live objects with, and Previous those of the release before.
	Against, Previous []config.Path
}

// Audited is the result of [Run.Audit].
type Audited struct {
	// Mirror is empty if images were not audited.
	Mirror string `json:"mirror,omitempty"`
	// Namespace is set if only one was read.
	Namespace string            `json:"namespace,omitempty"`
	Objects   int               `json:"objects"`
	Pods      int               `json:"pods"`
	Images    []rewrite.Verdict `json:"images"`
	// Compared counts the manifests' objects that were looked for.
	Compared int                  `json:"compared"`
	Drift    []rewrite.Difference `json:"drift"`
	Waivers  []payload.Waiver     `json:"waivers,omitempty"`
}

// An audit is the state of one. Its parts are nil where the user did not ask for them.
type audit struct {
	*Run
	result   Audited
	lock     payload.Inventory
	to       payload.Mirror
	kube     *cluster.Client
	surveyor *cluster.Surveyor
	drift    *comparison
	// home is the namespace of a manifest that names none, if the user or the context says.
	home     string
	sawChart bool
}

// Audit judges the images of the sources and the cluster if a mirror is named, and compares their objects
// with manifests if some are.
func (r *Run) Audit(ctx context.Context, opts AuditOptions) (*Audited, error) {
	a := &audit{Run: r, result: Audited{Images: []rewrite.Verdict{}, Drift: []rewrite.Difference{}}}
	if err := a.prepare(ctx, opts); err != nil {
		return nil, err
	}
	if err := a.readFiles(ctx); err != nil || r.has(payload.BadInput) {
		return nil, err
	}
	if !a.sawChart {
		a.configureAllCharts(&payload.Sources{})
	}
	if a.surveyor != nil {
		if err := a.judgeImages(ctx, opts); err != nil || r.has(payload.BadInput) {
			return nil, err
		}
	}
	if a.drift != nil {
		if err := a.findDrift(ctx); err != nil {
			return nil, err
		}
	}
	a.result.Waivers = r.sortedWaivers()
	return &a.result, nil
}

func (a *audit) prepare(ctx context.Context, opts AuditOptions) (err error) {
	named := a.To != "" || a.Lock != ""
	switch {
	case len(a.Sources) == 0 && !a.Cluster:
		return Usagef("nothing to audit: give manifests or dumps as arguments, - for standard input, or --cluster")
	case len(opts.Previous) > 0 && len(opts.Against) == 0:
		return Usagef("--previous needs this release's manifests: add --against MANIFESTS")
	case !named && (len(opts.Against) == 0 || opts.CheckMirror):
		return Usagef("no mirror was named: add --to HOST[/PATH] or --lock LOCK; for drift alone, --against MANIFESTS is enough")
	case len(opts.Against) > 0 && a.Cluster && len(a.Sources) > 0:
		return Usagef("--against compares with the cluster or with files, not both: each further path needs an --against of its own")
	}
	if named {
		if err := a.findMirror(ctx); err != nil {
			return err
		}
		a.result.Mirror, a.surveyor = a.to.String(), cluster.NewSurveyor(a.scanOptions())
	}
	a.home = a.Kubernetes.Namespace
	if a.Cluster {
		if a.kube, err = a.connectCluster(ctx); err != nil {
			return err
		}
		a.home = cmp.Or(a.home, a.kube.Namespace())
	}
	if len(opts.Against) > 0 {
		a.drift, err = a.newComparison(ctx, opts)
	}
	return err
}

func (a *audit) findMirror(ctx context.Context) (err error) {
	if a.Lock == "" {
		a.to, err = a.mirror()
		return err
	}
	stored, err := a.open(ctx, a.Lock)
	if err != nil {
		return err
	}
	placement, err := a.placementOf(stored)
	if err != nil {
		return err
	}
	a.to, a.lock = placement.Mirror, stored.lock.Content
	a.Options = mergeOptions(a.lock.Options, a.Options)
	return nil
}

func (a *audit) readFiles(ctx context.Context) error {
	others, err := a.readDumps(ctx, func(o payload.Object) error {
		if a.drift != nil {
			a.drift.offer(o)
		}
		if a.surveyor != nil {
			return a.surveyor.Add(ctx, o)
		}
		return nil
	})
	if err != nil {
		return err
	}
	docs, err := a.readManifests(ctx, others)
	if err != nil {
		return err
	}
	if a.drift != nil {
		for _, o := range a.objectsOf(docs) {
			a.drift.offer(o)
		}
	}
	if a.surveyor == nil {
		return nil
	}
	return a.surveyor.AddFiles(ctx, docs)
}

func (a *audit) judgeImages(ctx context.Context, opts AuditOptions) error {
	if a.kube != nil {
		a.result.Namespace = a.kube.Namespace()
		if err := a.surveyCluster(ctx, a.kube, a.surveyor); err != nil {
			return err
		}
	}
	survey, problems, err := a.surveyor.Finish(ctx)
	if err != nil {
		return err
	}
	problems = withoutSettledBases(problems, a.serves)
	a.report(problems...)
	a.surveyor, a.result.Objects, a.result.Pods = nil, survey.Objects, survey.Pods
	switch {
	case a.has(payload.BadInput):
		return nil
	case len(survey.Uses) > 0 || a.has(payload.Finding):
	case survey.Objects == 0 && a.kube == nil && problems.Worst() < payload.Finding:
		return nothingRead(a.Sources)
	default:
		a.report(payload.Problem{Severity: payload.Warning, Code: codeNoImage, Message: "what was read names no image"})
	}
	a.leaveOut(survey)
	judging := rewrite.AuditOptions{Mirror: a.to, Locked: a.lock.Images}
	if len(a.AllowedSources) > 0 || len(a.lock.Releases) > 0 {
		judging.Foreign = a.foreign
	}
	if opts.CheckMirror {
		client, err := a.connect()
		if err != nil {
			return err
		}
		judging.Check = func(ctx context.Context, ref payload.Ref) error {
			_, err := client.Head(ctx, ref)
			return err
		}
	}
	verdicts, problems, err := rewrite.Audit(ctx, survey, judging)
	a.report(problems...)
	if len(survey.Redirects) > 0 {
		a.warnOfUnappliedLock(verdicts)
	}
	for _, v := range verdicts {
		if a.reportVerdict(v) {
			a.result.Images = append(a.result.Images, v)
		}
	}
	return err
}

// serves reports whether repo is in the mirror, or the lock has images of it.
func (a *audit) serves(repo payload.Repo) bool {
	return a.to.Holds(repo) || slices.ContainsFunc(a.lock.Images, func(img payload.Image) bool { return img.Source.Repo == repo })
}

// warnOfUnappliedLock is for a cluster that has mirror sets, where they are how pulls are redirected.
func (a *audit) warnOfUnappliedLock(verdicts []rewrite.Verdict) {
	for _, v := range verdicts {
		if v.State == rewrite.StateRedirected && v.Via == rewrite.ViaLock {
			a.report(payload.Problem{
				Severity: payload.Warning, Code: codeNoMirrorSet, Image: v.Image.String(), Message: "the lock covers it, and none of the mirror sets does",
				Hint: "apply config/openshift from the output of the sync that wrote the lock",
			})
		}
	}
}

// nothingRead keeps a command that failed earlier in a pipeline from passing for a clean cluster.
func nothingRead(sources []config.Path) error {
	return payload.Problem{
		Severity: payload.BadInput, Code: payload.CodeUnreadable, Origins: []payload.Origin{{File: strings.Join(config.Strings(sources), ", ")}},
		Message: "nothing to audit: there is no object and no image in it",
		Hint:    "give kubectl -o yaml and -A, and check that it succeeded: it also prints an empty list when it is denied",
	}
}

// leaveOut removes excluded images, as waivers, and the guesses that the lock knows to be no images.
func (a *audit) leaveOut(survey *payload.Survey) {
	dropped, excluded := bySource(a.lock.Dropped), map[payload.Ref]bool{}
	survey.Uses = slices.DeleteFunc(survey.Uses, func(use payload.Use) bool {
		if _, seen := excluded[use.Image]; !seen {
			var pattern payload.Pattern
			if pattern, excluded[use.Image] = payload.MatchAny(a.Exclude, use.Image); excluded[use.Image] {
				a.waive(payload.CodeExcluded, use.Image.String(), []payload.Origin{use.Origin}, excludedBy(pattern))
			}
		}
		_, isDropped := dropped[use.Image]
		return excluded[use.Image] || (isDropped && use.Guess)
	})
}

// foreign judges an image as a sync does. The mirror itself is always an allowed source.
func (a *audit) foreign(img payload.Image) (payload.Problem, bool) {
	allowed := a.AllowedSources
	if a.to.Holds(img.Source.Repo) {
		allowed = nil
	}
	for _, p := range openshift.CheckForeign([]payload.Image{img}, a.lock.Releases, allowed) {
		reason, waived := a.waiverFor(p)
		// The lock's waivers name places in the release's files, which a cluster does not have.
		if i := slices.IndexFunc(a.lock.Waivers, func(w payload.Waiver) bool { return w.Code == p.Code && sameImage(w.Image, img.Source) }); i >= 0 {
			reason, waived = a.lock.Waivers[i].Reason, true
		}
		if !waived {
			return p, true
		}
		a.waive(p.Code, p.Image, p.Origins, reason)
	}
	return payload.Problem{}, false
}

// sameImage reports whether ref is the named image, as it was or pinned since.
func sameImage(name string, ref payload.Ref) bool {
	return name == ref.String() || name == (payload.Ref{Repo: ref.Repo, Tag: ref.Tag}).String()
}

// reportVerdict records what there is to say about v. It reports false if v is a finding that is waived.
func (a *audit) reportVerdict(v rewrite.Verdict) bool {
	p := payload.Problem{Severity: payload.Finding, Code: payload.Code(v.State), Image: v.Image.String(), Message: v.Reason, Hint: v.Hint}
	if !v.State.IsFinding() {
		if !v.PullFails() {
			return true
		}
		p.Severity, p.Code, p.Message = payload.Warning, codePullFails, "it is "+string(v.State)+", and a node cannot pull it"
		p.Hint = "--check-mirror tells whether the mirror has it; if so, check the node's mirror configuration, CA and credentials"
	}
	for _, use := range v.Uses {
		p.Origins = append(p.Origins, use.Origin)
	}
	if first := v.Uses[0]; first.Object != "" {
		p.Message += fmt.Sprintf(" (%s)", strings.Join(append([]string{first.Object}, first.Owners...), " < "))
	}
	_, waived := a.waiverFor(p)
	a.report(p)
	return !waived
}
