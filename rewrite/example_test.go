package rewrite_test

import (
	"context"
	"fmt"
	"log"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/rewrite"
)

func exampleRelease() (*payload.Inventory, payload.Mirror) {
	source, err := payload.ParseRef("quay.io/calico/cni:v3.6.1")
	if err != nil {
		log.Fatal(err)
	}
	to, err := payload.ParseMirror("mirror.test/k8s")
	if err != nil {
		log.Fatal(err)
	}
	return &payload.Inventory{Images: []payload.Image{{Source: source}}}, to
}

func ExampleProve() {
	inv, to := exampleRelease()
	docs := []payload.Document{{Path: "install.sh", Data: []byte("# Was quay.io/calico/cni:v3.6.0.\nfetch quay.io/calico/cni:v3.6.1\n")}}
	for _, p := range rewrite.Prove(context.Background(), docs, inv, to, payload.Limits{}) {
		fmt.Printf("%s: %v\n", p.Severity, p)
	}
	// Output:
	// note: install.sh:1: quay.io/calico/cni:v3.6.0: left as it is: it is in a comment
	// finding: install.sh:2: quay.io/calico/cni:v3.6.1: still points upstream after rewriting
}

func ExampleConfig() {
	inv, to := exampleRelease()
	placement, problems := payload.Place(inv.Images, to)
	docs, more := rewrite.Config([]*payload.Lock{{Content: *inv, Placement: placement}}, rewrite.ConfigOptions{})
	if problems = append(problems, more...); problems.Worst() > payload.Warning {
		log.Fatal(problems)
	}
	for _, doc := range docs {
		if doc.Path == "mapping.txt" {
			fmt.Printf("%s", doc.Data)
		}
	}
	// Output:
	// quay.io/calico/cni:v3.6.1=mirror.test/k8s/calico/cni:v3.6.1
}
