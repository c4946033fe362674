// Table stands for an operator with a whole image name for each version that it supports, and with names on other hosts.
package main

import "os"

var images = map[string]string{
	"15": "ghcr.io/acme/db:15.9", "16": "ghcr.io/acme/db:16.4", "17": "ghcr.io/acme/db:17.10", "old 17": "ghcr.io/acme/db:17.2",
}

func main() {
	println(images[os.Getenv("VERSION")], "--tools=ghcr.io/acme/db:tools-2")
	os.Args = append(os.Args, "registry.vendor.test/acme/agent:v1", "quay.io:8443/acme/agent:v1", "own.test/acme/helper:v1", "quay.io/acme/retired:v1")
}
