package mirror_test

import (
	"context"
	"fmt"
	"log"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/payload"
)

func ExampleCopy() {
	// These stores are in memory. A client from the registry package is both a source and a destination.
	src, dst := newStore(), newStore()
	src.seed("quay.io/shop/web:1.9", image("base", "web"))
	src.seed("quay.io/shop/db:4", image("base", "db"))

	ctx := context.Background()
	to, err := payload.ParseMirror("mirror.test/k8s")
	if err != nil {
		log.Fatal(err)
	}
	result, err := mirror.Copy(ctx, dst, src, images("quay.io/shop/web:1.9", "quay.io/shop/db:4"), &to, mirror.Options{})
	if err != nil {
		log.Fatal(err)
	}
	if result.Problems.Worst() >= payload.Finding {
		log.Fatal(result.Problems)
	}
	if err := result.Commit(ctx); err != nil {
		log.Fatal(err)
	}
	for _, target := range result.Placement.Targets {
		fmt.Println(target.Source, "is in", target.Repo)
	}
	fmt.Println(result.Stats.BlobsFetched, "blobs fetched,", result.Stats.BlobsMounted, "mounted")
	// Output:
	// quay.io/shop/web:1.9 is in mirror.test/k8s/shop/web
	// quay.io/shop/db:4 is in mirror.test/k8s/shop/db
	// 5 blobs fetched, 1 mounted
}
