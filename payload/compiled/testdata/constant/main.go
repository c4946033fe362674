// Constant stands for an operator that keeps each repository and its tag in separate constants.
package main

import (
	"fmt"
	"os"
)

const (
	agentRepository, agentTag = "quay.io/acme/agent", "v2.3.0"
	proxyTag                  = "distroless-v1.39.0"
)

var (
	exporterRepository = "ghcr.io/acme/exporter"
	exporterTag        = "unset" // by the linker's -X
	components         = []struct{ repository, tag string }{{"quay.io/acme/scanner", "1.1.0"}, {"quay.io/acme/webhook", "1.2.0"}}
)

func main() {
	for _, image := range []func() string{agent, proxy, exporter} {
		println(image())
	}
	for _, c := range components[len(os.Args)-1:] {
		println(c.repository, c.tag)
	}
}

func init() {
	if len(os.Args) > 1 {
		println("usage: constant [IMAGE], such as quay.io/acme/agent:v2.4.0")
	}
}

func agent() string    { return fmt.Sprintf("%s:%s", agentRepository, agentTag) }
func proxy() string    { return fmt.Sprintf("docker.io/acme/proxy:%s", proxyTag) }
func exporter() string { return exporterRepository + ":" + exporterTag }
