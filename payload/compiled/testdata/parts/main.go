// Parts stands for an operator that joins a registry, a path, a name and a version, and also manages another edition.
package main

import "os"

var components = []struct{ version, name, path string }{
	{"v3.23.1", "node", "enterprise/"}, {"v3.32.1", "node", "mesh/"}, {"v3.32.1", "cni", "mesh/"},
}

func main() {
	for _, c := range components[len(os.Args)-1:] {
		println(os.Getenv("REGISTRY") + c.path + c.name + ":" + c.version)
	}
	println("quay.io/mesh/optional:v1.0.0")
}
