package emit

type installFragment struct {
	Sources     []digestSource `yaml:"imageDigestSources"`
	TrustBundle string         `yaml:"additionalTrustBundle,omitempty"`
}

type digestSource struct {
	Source  string   `yaml:"source"`
	Mirrors []string `yaml:"mirrors"`
	// Policy must agree with the mirror sets that are applied later. The installer has its own name for the field.
	Policy string `yaml:"sourcePolicy,omitempty"`
}

// installConfig writes the part of the OpenShift installer's configuration that concerns the mirror.
func installConfig(p *plan, out *output) {
	if len(p.routes) == 0 || p.openShiftObstacle() != nil {
		return
	}
	fragment := installFragment{TrustBundle: string(p.CA)}
	for _, r := range p.routes {
		fragment.Sources = append(fragment.Sources, digestSource{r.source.String(), []string{r.target.String()}, p.sourcePolicy()})
	}
	comment := `Add this to install-config.yaml, and the mirror's credentials to its pullSecret.
It redirects pulls by digest; apply config/openshift/ once the cluster is up.
Older installers call the list imageContentSources.`
	if !p.AllowFallback {
		comment += `
An installer that does not know sourcePolicy allows fallback. One source cannot have two policies, so on
such a cluster apply configuration made with --allow-fallback.`
	}
	writeYAML(out, "config/install-config.yaml", comment, fragment)
}
