// Command image packs a relmirror binary into a container image, with no container engine. It writes an
// archive, pushes to a registry, or both. Run it with `make image`.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

type options struct {
	binary, caBundle, tag, archive string
	push                           bool
}

func main() {
	var o options
	flag.StringVar(&o.binary, "binary", "", "the static Linux `file` to pack, which sets the image's architecture")
	flag.StringVar(&o.caBundle, "ca-bundle", "/etc/ssl/certs/ca-certificates.crt", "the PEM `file` with the authorities that the image trusts")
	flag.StringVar(&o.tag, "tag", "localhost/relmirror:latest", "the image's `name`")
	flag.StringVar(&o.archive, "archive", "", "write a `file` that docker load, podman load and ctr images import read")
	flag.BoolVar(&o.push, "push", false, "push to -tag, with Docker's or Podman's credentials")
	flag.Parse()
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(o options) error {
	if o.binary == "" || (o.archive == "" && !o.push) {
		return errors.New("give -binary, and -archive or -push")
	}
	tag, err := name.NewTag(o.tag, name.StrictValidation)
	if err != nil {
		return fmt.Errorf("-tag takes HOST/PATH:TAG: %w", err)
	}
	image, err := build(o.binary, o.caBundle)
	if err != nil {
		return err
	}
	if o.archive != "" {
		if err := tarball.WriteToFile(o.archive, tag, image); err != nil {
			return err
		}
		fmt.Println("wrote", tag, "to", o.archive)
	}
	if !o.push {
		return nil
	}
	if err := remote.Write(tag, image, remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return err
	}
	digest, err := image.Digest()
	if err != nil {
		return err
	}
	fmt.Printf("pushed %s@%s\n", tag, digest)
	return nil
}
