// Operator stands for a program with image defaults compiled in.
package main

import (
	"cmp"
	"os"
)

const (
	defaultOperand = "quay.io/openshift/origin-descheduler:latest"
	defaultProxy   = "registry.corp.example:5000/tools/proxy:v1.2.3"
)

func main() {
	// These are as long as the defaults, so the linker puts them side by side.
	println("a message that is about as long as the firs", "zero copies of the operand are running there")
	println("an earlier message that ends in a lower word.", "some later message that begins with a letter.")
	println(cmp.Or(os.Getenv("OPERAND"), defaultOperand), cmp.Or(os.Getenv("PROXY"), defaultProxy))
}
