package emit

import (
	"fmt"
	"strings"

	"github.com/relmirror/relmirror/payload"
)

const caFile = "config/ca.crt"

// keepCertificates reduces the CA to its certificates, since a PEM file often holds a private key too.
func (p *plan) keepCertificates() payload.Problems {
	given := payload.Text(p.CA)
	p.CA = nil
	if len(given) == 0 || p.PlainHTTP {
		return nil
	}
	if p.CA = payload.Certificates(given); p.CA != nil {
		return nil
	}
	return payload.Problems{{
		Severity: payload.BadInput, Code: payload.CodeUnreadable,
		Message: "the mirror's CA holds no PEM certificate", Hint: "give a file that has a -----BEGIN CERTIFICATE----- block",
	}}
}

// certificate writes the CA once for the formats that name a file on the node.
func certificate(p *plan, out *output) {
	if p.CA != nil {
		out.file(caFile, p.CA)
	}
}

// trustedCA writes the ConfigMap from which OpenShift trusts a registry. The cluster has one such setting,
// which may be in use, so pointing it here is left to the administrator.
func trustedCA(p *plan, out *output) {
	if p.CA == nil || p.openShiftLimitation() != nil {
		return
	}
	name := "relmirror-" + owner(p.locks[0]) + "-ca"
	data := map[string]string{}
	for _, host := range p.mirrors {
		data[strings.ReplaceAll(host, ":", "..")] = string(p.CA)
	}
	if lock, _ := p.newest(payload.KindUpdateGraph); lock != nil {
		data[updateServiceCAKey] = string(p.CA)
	}
	comment := fmt.Sprintf(`The mirror's CA. Unless the installer was given it, make the cluster use it:
  oc patch image.config.openshift.io/cluster --type merge -p '{"spec":{"additionalTrustedCA":{"name":%q}}}'
If additionalTrustedCA names a ConfigMap already, add this one's data to that one instead.`, name)
	writeYAML(out, "config/openshift/ca.yaml", comment, configMap{
		APIVersion: "v1", Kind: "ConfigMap", Data: data,
		Metadata: metadata{Name: name, Namespace: "openshift-config", Labels: ownedBy(owner(p.locks[0]))},
	})
}
