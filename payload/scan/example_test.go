package scan_test

import (
	"context"
	"fmt"
	"log"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan"
)

func Example() {
	ctx := context.Background()
	docs := []payload.Document{{Path: "values.yaml", Data: []byte("image: {repository: nginx, tag: '1.27'} # the proxy\n")}}
	result, err := scan.Scan(ctx, docs, scan.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for _, img := range result.Images() {
		fmt.Println(img.Source, img.Origins[0])
	}

	mirror, err := payload.ParseMirror("mirror.test/k8s")
	if err != nil {
		log.Fatal(err)
	}
	inventory := &payload.Inventory{Images: result.Images()}
	rewritten, problems := result.Rewrite(ctx, payload.NewRenamer(inventory, mirror, payload.PinBoth))
	fmt.Printf("%s%d problems\n", rewritten[0].Data, len(problems))
	// Output:
	// docker.io/library/nginx:1.27 values.yaml:1
	// image: {repository: mirror.test/k8s/library/nginx, tag: '1.27'} # the proxy
	// 0 problems
}
