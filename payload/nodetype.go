package payload

import (
	"fmt"
	"slices"
)

// A NodeType is a container runtime, or a distribution that configures the runtime in its own way.
type NodeType string

// The kinds of node that configuration can be written for.
const (
	NodesOpenShift  NodeType = "openshift"
	NodesContainerd NodeType = "containerd"
	NodesCRIO       NodeType = "crio" // and Podman
	NodesK3s        NodeType = "k3s"  // and RKE2
	NodesTalos      NodeType = "talos"
	NodesDocker     NodeType = "docker"
)

// Validate reports a name that is none of the constants.
func (n NodeType) Validate() error {
	if !slices.Contains([]NodeType{NodesOpenShift, NodesContainerd, NodesCRIO, NodesK3s, NodesTalos, NodesDocker}, n) {
		return fmt.Errorf("%q is not a kind of node: use openshift, containerd, crio (also for Podman), k3s (also for RKE2), talos or docker", string(n))
	}
	return nil
}
