package helm_test

import (
	"context"
	"fmt"
	"log"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/helm"
	"github.com/relmirror/relmirror/payload/scan"
)

func Example() {
	ctx := context.Background()
	chart, err := helm.Load(ctx, "testdata/web", payload.Limits{})
	if err != nil {
		log.Fatal(err)
	}
	chart.Set = []string{"replicas=3"}
	rendering, err := helm.Render(ctx, chart)
	if err != nil {
		log.Fatal(err)
	}
	found, err := scan.Scan(ctx, rendering.Documents, scan.Options{})
	if err != nil {
		log.Fatal(err)
	}

	mirror := payload.Mirror{Host: "mirror.test", Path: "k8s", Layout: payload.LayoutPath}
	renamer := payload.NewRenamer(&payload.Inventory{Images: found.Images()}, mirror, payload.PinTag)
	values, problems, err := helm.Values(ctx, chart, renamer, scan.Options{})
	if err != nil || len(problems) > 0 {
		log.Fatal(err, problems)
	}
	fmt.Print(string(values))
	// Output:
	// # Written by relmirror. Install with this file alone: it includes the values that relmirror was given.
	// image:
	//   repository: mirror.test/k8s/acme/web
	// replicas: 3
}
