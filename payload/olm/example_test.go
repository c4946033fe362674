package olm_test

import (
	"context"
	"fmt"

	"github.com/relmirror/relmirror/payload/internal/imagetest"
	"github.com/relmirror/relmirror/payload/olm"
)

func ExampleRead() {
	reader := imagetest.New() // Any payload.Reader, such as a registry client.
	selection := olm.Selection{
		Catalog:  sampleCatalog(reader),
		Packages: []olm.Package{{Name: "db", Channels: []olm.Channel{{Name: "stable"}}}},
	}
	result, err := olm.Read(context.Background(), reader, selection, olm.Options{})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer result.Close()
	for _, img := range result.Images {
		fmt.Println(img.Source, img.Origins[0].Role)
	}
	// Output:
	// reg.test/db-bundle:1.2.0 bundle
	// reg.test/db:1.2.0 relatedImage
	// reg.test/index:v4.20 catalog
}
