package cluster_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/cluster"
	"github.com/relmirror/relmirror/payload/scan"
)

func ExampleSurveyor() {
	const dump = `apiVersion: v1
items:
- apiVersion: v1
  kind: Pod
  metadata:
    name: web-x2k7p
    namespace: shop
    ownerReferences: [{kind: DaemonSet, name: web}]
  spec:
    containers: [{name: web, image: "nginx:1.27"}]
kind: List
`
	ctx := context.Background()
	surveyor := cluster.NewSurveyor(scan.Options{})
	// A Client's Walk takes the same function.
	visit := func(o payload.Object) error { return surveyor.Add(ctx, o) }
	if err := cluster.ReadDump(ctx, "pods.yaml", strings.NewReader(dump), payload.Limits{}, visit); err != nil {
		log.Fatal(err)
	}
	survey, _, err := surveyor.Finish(ctx)
	if err != nil {
		log.Fatal(err)
	}
	for _, use := range survey.Uses {
		fmt.Println(use.Image, use.Object, use.Owners)
	}
	// Output: docker.io/library/nginx:1.27 Pod shop/web-x2k7p [DaemonSet shop/web]
}
