package emit

import "strings"

const k3sCAPath = "/etc/rancher/relmirror-ca.crt"

type k3sFile struct {
	Mirrors map[string]k3sMirror `yaml:"mirrors"`
	Configs map[string]k3sConfig `yaml:"configs,omitempty"`
}

type k3sMirror struct {
	Endpoint []string          `yaml:"endpoint"`
	Rewrite  map[string]string `yaml:"rewrite,omitempty"`
}

type k3sConfig struct {
	TLS struct {
		CAFile string `yaml:"ca_file"`
	} `yaml:"tls"`
}

// k3s writes the registries file of k3s and RKE2.
func k3s(p *plan, out *output) {
	const path = "config/k3s/registries.yaml"
	file := k3sFile{Mirrors: map[string]k3sMirror{}, Configs: map[string]k3sConfig{}}
	for _, h := range p.hosts() {
		mirror, why := h.mirror(p)
		if why != nil {
			out.omit(path, why)
			return
		}
		file.Mirrors[h.host] = k3sMirror{Endpoint: []string{p.url(mirror)}, Rewrite: h.rewrites()}
	}
	comment := `Install as /etc/rancher/k3s/registries.yaml (RKE2: /etc/rancher/rke2/) on every node, and restart it.
Credentials for the mirror go in this file on the node, under configs."MIRROR".auth.
` + kubeletCredentialWins
	for _, host := range p.mirrors {
		if p.PlainHTTP {
			file.Mirrors[host] = k3sMirror{Endpoint: []string{p.url(host)}}
		}
		if p.CA != nil {
			var config k3sConfig
			config.TLS.CAFile = k3sCAPath
			file.Configs[host] = config
		}
	}
	if p.CA != nil {
		comment += "\nInstall " + caFile + " as " + k3sCAPath + "."
	}
	if !p.AllowFallback {
		comment += "\nTo forbid fallback to upstream, set disable-default-registry-endpoint: true in the node's config.yaml."
		out.note(CodeFallback, "with "+path+", a node still tries the upstream registry when the mirror lacks an image",
			"to forbid that, set disable-default-registry-endpoint: true in the config.yaml of k3s or RKE2 on every node")
	}
	writeYAML(out, path, comment, file)
}

// rewrites returns patterns for the host's repositories. k3s tries them in no order, so none overlap.
func (h hostRoute) rewrites() map[string]string {
	if prefix, why := h.prefix(); why == nil {
		if prefix == "" {
			return nil
		}
		return map[string]string{"^(.*)$": prefix + "/${1}"}
	}
	rewrites := map[string]string{}
	for _, r := range h.routes {
		// k3s puts a pattern between TOML's quotes unescaped, where `\.` would void the host's file.
		// The dot is the only character of a repository's name that a pattern must quote.
		rewrites["^"+strings.ReplaceAll(r.source.Path, ".", "[.]")+"$"] = r.target.Path
	}
	return rewrites
}
