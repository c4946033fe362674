package config

// Kubernetes chooses the cluster that --cluster reads, as kubectl's flags of the same names do.
type Kubernetes struct {
	Kubeconfig    Path   `json:"kubeconfig"`
	Context       string `json:"context"`
	Namespace     string `json:"namespace"`
	AllNamespaces bool   `json:"allNamespaces"`
	// ProtectClusters are the contexts of the clusters whose images a prune spares.
	ProtectClusters []string `json:"protectClusters"`
}
