package release

import (
	"cmp"
	"context"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/audit"
	"github.com/relmirror/relmirror/mirror/release/internal/inventory"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/mirror/release/internal/source/live"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/cluster"
	"github.com/relmirror/relmirror/rewrite"
)

// AuditOptions are the options of [Audit].
type AuditOptions struct {
	Env Env
	// Paths are manifests, or dumps from kubectl get. Cluster reads the one in [Env.Kubernetes].
	Paths   []string
	Cluster bool
	// Options and Helm are as in [Input].
	Options payload.Options
	Helm    HelmOptions
	// Target or Lock name the mirror that the images should come from. With neither, images are not audited.
	Target Target
	Lock   Lock
	// CheckMirror asks the mirror for each image that should come from it.
	CheckMirror bool
	// Against are the manifests to compare the live objects with, and Previous those of the release before.
	Against, Previous []string
}

// An AuditResult says what [Audit] found.
type AuditResult struct {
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

// Audit finds the images of manifests or of a cluster that still come from upstream, and how live objects have
// drifted from their manifests. It only reads the cluster, and not its Secrets.
func Audit(ctx context.Context, opts AuditOptions) (_ *AuditResult, err error) {
	s := begin(opts.Env, opts.Options)
	defer s.end(&err)
	if err := opts.validate(); err != nil {
		return nil, err
	}
	auditor, rules, err := opts.auditor(ctx, s)
	if err != nil {
		return nil, err
	}
	env := s.sourceEnv(Input{Options: rules, Helm: opts.Helm}, payload.Mirror{})
	env.Kinds, env.Namespace = renderingKinds, s.env.Kubernetes.Namespace
	var kube *cluster.Client
	if opts.Cluster {
		if kube, err = cluster.Connect(ctx, s.env.Kubernetes); err != nil {
			return nil, err
		}
		env.Namespace = cmp.Or(env.Namespace, kube.Namespace())
	}
	comparison := &audit.Comparison{Cluster: kube, Namespace: env.Namespace, Waive: rules.Waive, Report: s.report}
	surveyor := cluster.NewSurveyor(env.Scan())
	if err := opts.readFiles(ctx, env, comparison, surveyor, s.report); err != nil || s.report.Worst() == payload.BadInput {
		return nil, err
	}

	result := &AuditResult{Images: []rewrite.Verdict{}}
	if opts.namesMirror() {
		if kube != nil {
			result.Namespace = kube.Namespace()
			problems, err := live.Cluster(s.env.Kubernetes).Survey(ctx, kube, surveyor, rules.Waive)
			if s.report.Add(problems...); err != nil {
				return nil, err
			}
		}
		if err := opts.auditImages(ctx, auditor, surveyor, result); err != nil || s.report.Worst() == payload.BadInput {
			return nil, err
		}
	}
	drift, err := comparison.Drift(ctx)
	if err != nil {
		return nil, err
	}
	result.Compared, result.Drift, result.Waivers = drift.Compared, drift.Differences, s.report.Waivers()
	return result, nil
}

func (o AuditOptions) namesMirror() bool { return o.Target.To != "" || o.Lock != "" }

func (o AuditOptions) validate() error {
	switch {
	case len(o.Paths) == 0 && !o.Cluster:
		return report.Usagef("nothing to audit: give manifests or dumps as arguments, - for standard input, or --cluster")
	case len(o.Previous) > 0 && len(o.Against) == 0:
		return report.Usagef("--previous needs this release's manifests: add --against MANIFESTS")
	case !o.namesMirror() && (len(o.Against) == 0 || o.CheckMirror):
		return report.Usagef("no mirror was named: add --to HOST[/PATH] or --lock LOCK; to only compare the cluster with manifests, --against MANIFESTS is enough")
	case len(o.Against) > 0 && o.Cluster && len(o.Paths) > 0:
		return report.Usagef("--against compares with the cluster or with files, not both: to compare several paths with the cluster, put --against before each one")
	}
	return nil
}

// auditor returns the auditor for the named mirror, and the run's options with those of the lock.
func (o AuditOptions) auditor(ctx context.Context, s *session) (a audit.Auditor, rules payload.Options, err error) {
	if !o.namesMirror() {
		return a, o.Options, nil
	}
	lock := &payload.Lock{}
	if o.Lock != "" {
		stored, err := s.open(ctx, string(o.Lock))
		if err != nil {
			return a, rules, err
		}
		lock = stored.lock
	}
	placement, err := o.Target.placement(lock)
	if err != nil {
		return a, rules, err
	}
	rules = inventory.MergeOptions(lock.Content.Options, o.Options)
	s.report.UseRules(rules)
	a = audit.Auditor{Mirror: placement.Mirror, Locked: lock.Content, AllowedSources: rules.AllowedSources, Report: s.report}
	if o.CheckMirror {
		client, err := s.client()
		if err != nil {
			return a, rules, err
		}
		a.Check = func(ctx context.Context, ref payload.Ref) error {
			_, err := client.Head(ctx, ref)
			return err
		}
	}
	return a, rules, nil
}

// readFiles gives the comparison its manifests, and then the objects under Paths to it and to the surveyor.
func (o AuditOptions) readFiles(ctx context.Context, env source.Env, comparison *audit.Comparison, surveyor *cluster.Surveyor, rep *report.Report) error {
	charts := 0
	expected := func(flag string, paths []string) ([]payload.Object, error) {
		manifests, err := audit.ReadManifests(ctx, env, paths, rep)
		objects := manifests.Comparable(rep)
		if charts += manifests.Charts; err == nil && len(paths) > 0 && len(objects) == 0 && rep.Worst() < payload.BadInput {
			err = report.Usagef("%s %s holds no Kubernetes object that can be compared", flag, strings.Join(paths, ", "))
		}
		return objects, err
	}
	against, err := expected("--against", o.Against)
	if err != nil {
		return err
	}
	previous, err := expected("--previous", o.Previous)
	if err != nil {
		return err
	}
	comparison.Expect(against, previous)

	others, err := audit.ReadDumps(ctx, env, o.Paths, func(object payload.Object) error {
		if comparison.AddLive(object); !o.namesMirror() {
			return nil
		}
		return surveyor.Add(ctx, object)
	})
	if err != nil {
		return err
	}
	manifests, err := audit.ReadManifests(ctx, env, others, rep)
	if err != nil {
		return err
	}
	if charts+manifests.Charts == 0 && rep.Worst() < payload.Failure {
		warnOfUnusedHelm(env.Overrides, nil, rep)
	}
	if len(against) > 0 {
		for _, object := range manifests.Objects(rep) {
			comparison.AddLive(object)
		}
	}
	if !o.namesMirror() {
		return nil
	}
	return surveyor.AddFiles(ctx, manifests.Documents)
}

func (o AuditOptions) auditImages(ctx context.Context, auditor audit.Auditor, surveyor *cluster.Surveyor, result *AuditResult) error {
	survey, problems, err := surveyor.Finish(ctx)
	if err != nil {
		return err
	}
	rep, problems := auditor.Report, inventory.WithoutUntagged(problems, auditor.Serves)
	switch rep.Add(problems...); {
	case rep.Worst() == payload.BadInput:
		return nil
	case len(survey.Uses) > 0 || rep.Blocks():
	case survey.Objects == 0 && !o.Cluster && problems.Worst() < payload.Finding:
		// A command that failed earlier in a pipeline must not pass for a clean cluster.
		return report.At(strings.Join(o.Paths, ", "), payload.BadInput, payload.CodeUnreadable, "nothing to audit: there is no object and no image in it",
			"run kubectl get with -A -o yaml, and check that it succeeded: it also prints an empty list when access is denied")
	default:
		rep.Add(payload.Problem{Severity: payload.Warning, Code: report.CodeNoImage, Message: "the objects that were read name no image"})
	}
	result.Mirror, result.Objects, result.Pods = auditor.Mirror.String(), survey.Objects, survey.Pods
	result.Images, err = auditor.Verdicts(ctx, survey)
	return err
}
