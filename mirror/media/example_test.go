package media_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/mirror/media"
)

// Media is a source like any other, so this copies a layout into volumes. A registry client takes the
// place of either side.
func Example() {
	ctx := context.Background()
	source, err := media.Open([]string{"testdata/v1/layout"}, media.OpenOptions{})
	if err != nil {
		log.Fatal(err)
	}
	defer source.Close()

	dir, err := os.MkdirTemp("", "media")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	w, err := media.Create(ctx, dir, media.WriteOptions{VolumeSize: 16_000})
	if err != nil {
		log.Fatal(err)
	}
	defer w.Close()

	content := source.Lock().Content
	copied, err := mirror.Copy(ctx, w, source, content.Images, nil, mirror.Options{})
	if err != nil {
		log.Fatal(err)
	}
	packed, err := w.Commit(ctx, content, source.Sources())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(copied.Stats.ImagesCopied, "images in", packed.Volumes, "volumes")
	// Output: 2 images in 2 volumes
}
