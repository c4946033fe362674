package pipeline

import (
	"context"
	"slices"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/cluster"
)

const codeScope payload.Code = "scope"

func (r *Run) clusterOptions() cluster.Options {
	k := r.Kubernetes
	return cluster.Options{
		Kubeconfig: string(k.Kubeconfig), Context: k.Context, Namespace: k.Namespace, AllNamespaces: k.AllNamespaces, UserAgent: r.UserAgent,
	}
}

func (r *Run) connectCluster(ctx context.Context) (*cluster.Client, error) {
	return cluster.Connect(ctx, r.clusterOptions())
}

// surveyCluster gives the cluster's objects to s.
func (r *Run) surveyCluster(ctx context.Context, client *cluster.Client, s *cluster.Surveyor) error {
	if client.Namespace() != "" && r.Kubernetes.Namespace == "" {
		r.reportAt(cluster.Place, payload.Warning, codeScope, "only the context's namespace is read: "+client.Namespace(),
			"add --all-namespaces for the whole cluster, or name the namespace with --namespace")
	}
	unread, err := client.Walk(ctx, func(o payload.Object) error { return s.Add(ctx, o) })
	r.reportUnread(unread...)
	return err
}

// reportUnread records what a cluster did not give. It fails the run, unless a waiver names its code.
func (r *Run) reportUnread(problems ...payload.Problem) {
	for _, p := range problems {
		asFinding := p
		asFinding.Severity = payload.Finding
		if slices.ContainsFunc(r.Waive, func(w payload.WaiveRule) bool { return w.Code == p.Code && w.Covers(asFinding) }) {
			p = asFinding
		}
		r.report(p)
	}
}

// gatherCluster adds the images that the cluster's objects name.
func (r *Run) gatherCluster(ctx context.Context, rel *release) error {
	if !r.Cluster {
		return nil
	}
	client, err := r.connectCluster(ctx)
	if err != nil {
		return err
	}
	surveyor := cluster.NewSurveyor(r.scanOptions())
	if err := r.surveyCluster(ctx, client, surveyor); err != nil {
		return err
	}
	survey, problems, err := surveyor.Finish(ctx)
	if err != nil {
		return err
	}
	r.report(problems...)
	origins := map[payload.Ref][]payload.Origin{}
	for _, use := range survey.Uses {
		origins[use.Image] = append(origins[use.Image], use.Origin)
	}
	for ref, places := range origins {
		rel.sources.Images = append(rel.sources.Images, payload.Image{Source: ref, Origins: places})
	}
	return nil
}
