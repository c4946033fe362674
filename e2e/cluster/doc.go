// Package cluster tests relmirror on a real kube-apiserver, kubelet and containerd. Each test has network,
// mount and PID namespaces of its own. They run under `make e2e`, on Linux as root.
package cluster
