// Version stands for an operator that takes its operand's tag from the resource, and has a default for it.
package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
)

var supported = []string{"7.0.1", "7.2.5", "7.4.0", "8.0.2"}

func main() {
	version := cmp.Or(os.Getenv("VERSION"), "7.4.0")
	if slices.Contains(supported, version) {
		println(store(version), backup())
	}
}

//go:noinline
func store(version string) string { return fmt.Sprintf("%s:v%s-ubi9", "quay.io/acme/store", version) }

//go:noinline
func backup() string { return fmt.Sprintf("%s:%s", "quay.io/acme/backup", "0.9.1") }
