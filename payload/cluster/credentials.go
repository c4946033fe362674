package cluster

import (
	"os"

	"k8s.io/client-go/tools/clientcmd"
)

// serviceAccountToken is what a pod with no kubeconfig logs in with.
const serviceAccountToken = "/var/run/secrets/kubernetes.io/serviceaccount/token"

// CredentialFiles returns the files that [Connect] may log in with, in any context: each kubeconfig, and the
// key and token files that they name. The files need not exist.
func (o Options) CredentialFiles() []string {
	kubeconfigs := clientcmd.NewDefaultClientConfigLoadingRules().GetLoadingPrecedence()
	if o.Kubeconfig != "" {
		kubeconfigs = append(kubeconfigs, o.Kubeconfig)
	}
	files := []string{serviceAccountToken}
	for _, name := range kubeconfigs {
		files = append(append(files, name), secretFilesOf(name)...)
	}
	return files
}

func secretFilesOf(kubeconfig string) (files []string) {
	// Reading a pipe would leave nothing for Connect, which also reports a file that does not load.
	if info, err := os.Stat(kubeconfig); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	config, err := clientcmd.LoadFromFile(kubeconfig)
	if err != nil || clientcmd.ResolveLocalPaths(config) != nil {
		return nil
	}
	for _, user := range config.AuthInfos {
		files = append(files, user.ClientKey, user.ClientCertificate, user.TokenFile)
	}
	return files
}
