// Official stands for an operator that runs Docker Official Images, and has other strings that look like them.
package main

import "os"

func main() {
	run("memcached:1.6.26-alpine", "acme/sidecar:v1.4", "busybox")
	run("postgres:" + os.Getenv("VERSION"))
	run("redis:6379", "monitoring/grafana:http", "node:"+os.Getenv("NODE"), "application/json")
}

//go:noinline
func run(args ...string) { os.Args = append(os.Args, args...) }
