// Owntag stands for an operator that runs its operand in the version of its own image.
package main

import "os"

func main() {
	println("quay.io/acme/daemon:" + os.Getenv("OWN_TAG"))
}
