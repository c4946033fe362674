package release

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/relmirror/relmirror/mirror/release/internal/prune"
	"github.com/relmirror/relmirror/mirror/release/internal/record"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/source/live"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan"
)

const (
	codeDeletionOff payload.Code = "deletion-off"
	codeTakenOver   payload.Code = "taken-over"
	codeUnprotected payload.Code = "no-protected-cluster"
	codeRetained    payload.Code = "retained"
)

// PruneOptions are the options of [Prune]. A release goes only if every one of them allows it.
type PruneOptions struct {
	Env Env
	// Target is the mirror, with the Name whose releases are pruned.
	Target Target
	// Keep retains that many of the newest releases, and OlderThan those that are younger. One of them or
	// Version must be set.
	Keep      int
	OlderThan time.Duration
	// Version retains every release but the one with that version, which may be the newest.
	Version string
	// Protect retains what these releases name.
	Protect []Lock
	// ProtectClusters retains the releases that these clusters need. Each is a context of the kubeconfig in
	// [Env.Kubernetes]. Nothing is deleted unless all of each cluster was read, or Waive accepts what was not.
	ProtectClusters []string
	Waive           []payload.WaiveRule
	// Delete carries the plan out. Without it nothing is written.
	Delete bool
}

// A PruneResult is the plan of a [Prune].
type PruneResult struct {
	// Deleted is set once the plan has been carried out.
	Deleted bool `json:"deleted"`
	// Dropped and Retained are the listed releases of the name, oldest first.
	Dropped  []Record `json:"dropped"`
	Retained []Record `json:"retained"`
	// InUse are the releases that stay only because a protected cluster needs them.
	InUse []UsedRelease `json:"inUse,omitempty"`
	// OpenShift are the OpenShift versions that go, and Catalogs the operator catalogs.
	OpenShift []string      `json:"openshift,omitempty"`
	Catalogs  []payload.Ref `json:"catalogs,omitempty"`
	// Deletions are manifests, which go with their tags, and tags of manifests that stay.
	Deletions []Deletion `json:"deletions"`
	// Bytes is the most that garbage collection can then free: images of no record may share layers too.
	Bytes int64 `json:"bytes"`
	// Unrecorded counts the name's keep tags, in the repositories concerned, that no record explains.
	Unrecorded int `json:"unrecorded"`
}

// A UsedRelease is a version of the name, with the contexts of the clusters that need it.
type UsedRelease struct {
	Version  string   `json:"version"`
	Clusters []string `json:"clusters"`
}

// A Deletion is a manifest by digest, or a tag.
type Deletion struct {
	Ref payload.Ref `json:"ref"`
	// Tags are the readable tags that go with a manifest.
	Tags []string `json:"tags,omitempty"`
}

// Prune finds what only the old releases of one name hold, and deletes it if told to. A release that a floating
// tag names stays, and so does the newest unless it is the Version.
func Prune(ctx context.Context, opts PruneOptions) (_ *PruneResult, err error) {
	s := begin(opts.Env, payload.Options{Waive: opts.Waive})
	defer s.end(&err)
	policy, err := opts.policy(ctx, s)
	if err != nil {
		return nil, err
	}
	to, client, err := s.connectTo(opts.Target)
	if err != nil {
		return nil, err
	}
	if policy.Clusters, err = opts.readClusters(ctx, s); err != nil || s.report.Blocks() {
		return nil, err
	}
	pruner := prune.New(client, to, policy, func() {
		s.env.Logger.Info(fmt.Sprintf("waiting for %s to refresh its cached tag lists, which can take two minutes", to.Host))
	})
	plan, err := pruner.Plan(ctx)
	if err != nil {
		return nil, err
	}
	s.report.Add(plan.Warnings...)
	if err := checkVersionGoes(opts.Version, to, plan); err != nil {
		return nil, err
	}
	if len(plan.Dropped)+len(plan.Retained) == 0 {
		s.report.Add(payload.Problem{Severity: payload.Warning, Code: payload.CodeNotFound,
			Message: fmt.Sprintf("%s has no release record with the name %q", to, policy.Name), Hint: listHint(to)})
	}
	if len(plan.OpenShift)+len(plan.Catalogs) > 0 && len(opts.ProtectClusters) == 0 {
		s.report.Add(payload.Problem{Severity: payload.Warning, Code: codeUnprotected,
			Message: "this prune deletes OpenShift versions or operator catalogs, and no cluster was asked whether it still uses them",
			Hint:    "add --protect-cluster CONTEXT for each cluster that pulls from the mirror"})
	}
	inUse := usedReleases(plan) // The plan that Apply makes looks only at what this one drops.
	if opts.Delete {
		plan, err = pruner.Apply(ctx, plan)
	}
	switch {
	case errors.Is(err, prune.ErrDeletionOff):
		return nil, payload.Problem{Severity: payload.Failure, Code: codeDeletionOff, Err: err, Message: to.Host + ": " + err.Error(),
			Hint: "enable deletion in the registry (for distribution, set storage.delete.enabled), then run the command again"}
	case errors.Is(err, prune.ErrTakenOver):
		return nil, payload.Problem{Severity: payload.Failure, Code: codeTakenOver, Err: err, Message: err.Error(),
			Hint: "the other prune finishes what this one began; if it fails too, run either command again"}
	case err != nil:
		return nil, err
	}
	return &PruneResult{
		Deleted: opts.Delete, Dropped: convert(plan.Dropped, recordOf), Retained: convert(plan.Retained, recordOf),
		Deletions: convert(plan.Deletions, func(d prune.Deletion) Deletion { return Deletion(d) }), Bytes: plan.Bytes, Unrecorded: plan.Unrecorded,
		InUse: inUse, OpenShift: plan.OpenShift, Catalogs: plan.Catalogs,
	}, nil
}

// checkVersionGoes refuses a plan that lacks the one version which was to be dropped, and says why it does.
func checkVersionGoes(version string, to payload.Mirror, plan *prune.Plan) error {
	if version == "" || plan.Deletes(version) {
		return nil
	}
	i := slices.IndexFunc(plan.Retained, func(r *record.Record) bool { return r.Version == version })
	if i < 0 {
		p := noSuchVersion(to, version)
		if slices.ContainsFunc(plan.Retained, func(r *record.Record) bool { return slices.Contains(r.OpenShift(), version) }) {
			p.Hint = "that is an OpenShift version, and --release takes the version of a release record, as it was given to sync --publish; " + p.Hint
		}
		return p
	}
	r := plan.Retained[i]
	p := payload.Problem{Severity: payload.BadInput, Code: codeRetained, Message: r.String() + " is not deleted, because "}
	switch {
	case len(r.Floats) > 0:
		p.Message += "the floating tag " + r.Floats[0] + " points to it"
		p.Hint = fmt.Sprintf("first move the tag to another version: relmirror releases --to %s --name %s --float %s=VERSION", to, r.Name, r.Floats[0])
	case len(plan.UsedBy[r]) > 0:
		p.Message += "it is the only record that keeps some images that are in use in " + strings.Join(plan.UsedBy[r], ", ")
		p.Hint = "update those clusters to a newer version first"
	default:
		p.Message += "--keep, --older-than or --protect retains it"
	}
	return p
}

func usedReleases(plan *prune.Plan) (used []UsedRelease) {
	for _, r := range slices.SortedFunc(maps.Keys(plan.UsedBy), func(a, b *record.Record) int { return a.Created.Compare(b.Created) }) {
		used = append(used, UsedRelease{Version: r.Version, Clusters: plan.UsedBy[r]})
	}
	return used
}

// readClusters returns what the protected clusters use. What could not be read of them is in the report.
func (o PruneOptions) readClusters(ctx context.Context, s *session) (clusters []prune.Cluster, _ error) {
	for _, name := range o.ProtectClusters {
		whole := live.Cluster{Kubeconfig: s.env.Kubernetes.Kubeconfig, UserAgent: s.env.Kubernetes.UserAgent, Context: name, AllNamespaces: true}
		images, unread, err := whole.InUse(ctx, scan.Options{Limits: s.env.Limits}, o.Waive)
		for _, p := range slices.Concat(unread, report.Unreadable(err)) {
			p.Message = fmt.Sprintf("nothing is deleted without knowing what the cluster %s uses: %s", name, p.Message)
			s.report.Add(p)
		}
		clusters = append(clusters, prune.Cluster{Name: name, Images: images})
	}
	return clusters, ctx.Err()
}

func (o PruneOptions) policy(ctx context.Context, s *session) (policy prune.Policy, err error) {
	if o.Target.Name == "" {
		return policy, report.Usagef("say which release records to prune with --name (%q for those published without one)", payload.DefaultOwner)
	}
	if o.Keep <= 0 && o.OlderThan <= 0 && o.Version == "" {
		return policy, report.Usagef("say what to retain with --keep N, --older-than AGE, or both; or name one record to delete with --release VERSION")
	}
	policy = prune.Policy{Name: o.Target.Name, Version: o.Version, Keep: o.Keep, OlderThan: o.OlderThan, Now: time.Now()}
	for _, name := range o.Protect {
		if ref, err := payload.ParseRef(string(name)); err == nil {
			policy.ProtectRecords = append(policy.ProtectRecords, ref)
		}
	}
	policy.Protect, err = s.openLocks(ctx, o.Protect...)
	return policy, err
}
