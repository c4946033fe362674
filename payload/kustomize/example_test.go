package kustomize_test

import (
	"context"
	"fmt"
	"log"

	"github.com/relmirror/relmirror/payload/kustomize"
)

func ExampleBuild() {
	data, files, err := kustomize.Build(context.Background(), "testdata/prod")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("# from %d files\n%s", len(files), data)
	// Output:
	// # from 3 files
	// apiVersion: v1
	// kind: Pod
	// metadata:
	//   name: web
	// spec:
	//   containers:
	//   - image: quay.io/acme/web:2.1
	//     name: web
}
