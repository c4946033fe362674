package emit

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// signatures writes the ConfigMaps in which the cluster version operator looks for a release's signatures
// before an update. It finds them by namespace, label and key, and reads only binaryData.
func signatures(p *plan, out *output) {
	byName := map[string]configMap{}
	for _, lock := range p.locks {
		for _, release := range lock.Content.Releases {
			name := strings.Replace(release.Digest.String(), ":", "-", 1)
			if len(release.Signatures) <= len(byName[name].BinaryData) {
				continue
			}
			data := map[string]string{}
			for i, signature := range release.Signatures {
				data[fmt.Sprintf("%s-%d", name, i+1)] = base64.StdEncoding.EncodeToString(signature)
			}
			byName[name] = configMap{APIVersion: "v1", Kind: "ConfigMap", BinaryData: data, Metadata: metadata{
				Name: name, Namespace: "openshift-config-managed",
				Labels: map[string]string{"release.openshift.io/verification-signatures": ""},
			}}
		}
	}
	if len(byName) == 0 {
		return
	}
	objects := slices.SortedFunc(maps.Values(byName), func(a, b configMap) int { return strings.Compare(a.Metadata.Name, b.Metadata.Name) })
	writeYAML(out, "config/openshift/signatures.yaml", "Lets the cluster verify these OpenShift releases offline before it updates to one.", objects...)
}
