package payload_test

import (
	"fmt"
	"log"

	"github.com/relmirror/relmirror/payload"
)

func Example() {
	source, err := payload.ParseRef("nfvpe/multus:v3.2")
	if err != nil {
		log.Fatal(err)
	}
	mirror, err := payload.ParseMirror("mirror.example/k8s")
	if err != nil {
		log.Fatal(err)
	}
	inventory := &payload.Inventory{Images: []payload.Image{{Source: source}}}
	target, _ := payload.NewRenamer(inventory, mirror, payload.PinTag).Rename(source)
	fmt.Println(source, "->", target)
	// Output: docker.io/nfvpe/multus:v3.2 -> mirror.example/k8s/nfvpe/multus:v3.2
}
