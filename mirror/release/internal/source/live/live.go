// Package live reads the images that the objects of a running cluster name.
package live

import (
	"context"
	"fmt"
	"slices"

	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/cluster"
)

const codeScope payload.Code = "scope"

// A Cluster is the one that these options choose.
type Cluster cluster.Options

// Key implements [source.Source].
func (c Cluster) Key() string { return fmt.Sprint(cluster.Options(c)) }

// Read implements [source.Source].
func (c Cluster) Read(ctx context.Context, env source.Env) (y source.Yield, _ error) {
	client, err := cluster.Connect(ctx, cluster.Options(c))
	if err != nil {
		return y, err
	}
	surveyor := cluster.NewSurveyor(env.Scan())
	if y.Problems, err = c.Survey(ctx, client, surveyor, env.Options.Waive); err != nil {
		return y, err
	}
	survey, problems, err := surveyor.Finish(ctx)
	if err != nil {
		return y, err
	}
	y.Report(problems...)
	for _, use := range survey.Uses {
		y.Images = append(y.Images, payload.Image{Source: use.Image, Origins: []payload.Origin{use.Origin}})
	}
	return y, nil
}

// Survey gives the objects of the cluster, which client is connected to, to surveyor.
func (c Cluster) Survey(ctx context.Context, client *cluster.Client, surveyor *cluster.Surveyor, waive []payload.WaiveRule) (payload.Problems, error) {
	unread, err := client.Walk(ctx, func(o payload.Object) error { return surveyor.Add(ctx, o) })
	problems := Waivable(unread, waive)
	if client.Namespace() != "" && c.Namespace == "" {
		problems = append(problems, report.At(cluster.Place, payload.Warning, codeScope, "only the context's namespace is read: "+client.Namespace(),
			"add --all-namespaces for the whole cluster, or name the namespace with --namespace"))
	}
	return problems, err
}

// Waivable lets a waiver accept what a cluster did not give, which otherwise fails the run. Only findings can
// be waived, so a problem whose code a rule names becomes one.
func Waivable(unread payload.Problems, waive []payload.WaiveRule) (problems payload.Problems) {
	for _, p := range unread {
		finding := p
		finding.Severity = payload.Finding
		if slices.ContainsFunc(waive, func(w payload.WaiveRule) bool { return w.Code == p.Code && w.Covers(finding) }) {
			p = finding
		}
		problems = append(problems, p)
	}
	return problems
}
