// Package cluster reads Kubernetes objects, from a live cluster or from files, and says which images they use.
//
// Start with [Connect] and [Client.Walk], or with [ReadDump], and give each object to a [Surveyor].
// The package only ever reads from a cluster, and never asks for a Secret.
package cluster
