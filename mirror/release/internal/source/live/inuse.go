package live

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/cluster"
	"github.com/relmirror/relmirror/payload/scan"
)

// InUse returns the images that the cluster may pull again: those that its objects name, those that its pods run, and
// the OpenShift releases that it is on. unread are the resources that it did not give.
func (c Cluster) InUse(ctx context.Context, opts scan.Options, waive []payload.WaiveRule) (images []payload.Ref, unread payload.Problems, _ error) {
	client, err := cluster.Connect(ctx, cluster.Options(c))
	if err != nil {
		return nil, nil, err
	}
	surveyor := cluster.NewSurveyor(opts)
	unread, err = client.Walk(ctx, func(o payload.Object) error {
		releases, err := releasesOf(o)
		if err != nil {
			return err
		}
		images = append(images, releases...)
		return surveyor.Add(ctx, o)
	})
	if err != nil {
		return nil, nil, err
	}
	// The survey's problems are about text that is no image, which no mirror holds.
	survey, _, err := surveyor.Finish(ctx)
	if err != nil {
		return nil, nil, err
	}
	for _, use := range survey.Uses {
		images = append(images, use.Image)
		// A tag may have moved since the pod started.
		if _, running, ok := strings.Cut(use.ImageID, "@"); ok {
			images = append(images, payload.Ref{Repo: use.Image.Repo, Digest: digest.Digest(running)})
		}
	}
	return images, Waivable(unread, waive), nil
}

// releasesOf returns the release images that a ClusterVersion is on. Until an update has completed, parts of the
// cluster run each release since the last one that did.
func releasesOf(o payload.Object) (images []payload.Ref, _ error) {
	if o.Kind != "ClusterVersion" || o.Group() != "config.openshift.io" {
		return nil, nil
	}
	type release struct{ Image, State string }
	var version struct {
		Spec   struct{ DesiredUpdate release }
		Status struct {
			Desired release
			History []release // newest first
		}
	}
	if err := json.Unmarshal(o.JSON, &version); err != nil {
		return nil, fmt.Errorf("%s: %w", o, err)
	}
	for _, r := range append([]release{version.Spec.DesiredUpdate, version.Status.Desired}, version.Status.History...) {
		if ref, err := payload.ParseRef(r.Image); err == nil {
			images = append(images, ref)
		}
		if r.State == "Completed" {
			break
		}
	}
	return images, nil
}
