// Relmirror finds every container image that a Kubernetes or OpenShift release needs, copies them by
// digest to a private registry or to air-gap media, and rewrites the release to use them.
package main

import (
	"context"
	"io"
	"log"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
)

// version is set by the release build.
var version string

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal stops the work cleanly. A second one ends the process at once.
	context.AfterFunc(ctx, stop)
	// Helm and Kustomize log through the standard logger; what matters of it comes back as problems.
	log.SetOutput(io.Discard)
	// Go lets garbage grow to the size of what is in use. Near the 2 GB that one file may take, it is collected sooner.
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(1600 << 20)
	}
	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	os.Exit(a.main(ctx, os.Args[1:]))
}

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
