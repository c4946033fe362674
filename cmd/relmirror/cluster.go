package main

import "github.com/spf13/pflag"

// clusterChoices are the flags that say which cluster --cluster reads, and how much of it.
var clusterChoices = []string{"kubeconfig", "context", "namespace", "all-namespaces"}

func (a *app) clusterFlags(f *pflag.FlagSet) {
	defer section(f, "Live cluster")()
	k := &a.settings.Kubernetes
	a.boolSetting(f, "cluster", "read the pods, workloads and custom resources of the live cluster", &a.settings.Cluster)
	a.setting(f, "kubeconfig", "reach the cluster through this `FILE` (default $KUBECONFIG, then ~/.kube/config)", setTo(&k.Kubeconfig))
	a.setting(f, "context", "`NAME` of the kubeconfig's context (default the current one)", setTo(&k.Context))
	namespace := orderedFlags()
	a.setting(namespace, "namespace", "read only this `NAMESPACE` of the cluster (default the context's, else all)", setTo(&k.Namespace))
	a.boolSetting(namespace, "all-namespaces", "read all namespaces, even if the kubeconfig's context names one", &k.AllNamespaces)
	namespace.Lookup("namespace").Shorthand, namespace.Lookup("all-namespaces").Shorthand = "n", "A"
	f.AddFlagSet(namespace)
}
