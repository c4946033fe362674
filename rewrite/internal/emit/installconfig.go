package emit

type installFragment struct {
	TrustBundle string         `yaml:"additionalTrustBundle,omitempty"`
	Sources     []digestSource `yaml:"imageDigestSources"`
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
	body, err := fragment.encode()
	out.encoded("config/install-config.yaml", comment, body, err)
}

// encode takes the sources one at a time, because the encoder needs some kilobytes for each that it holds.
func (f installFragment) encode() ([]byte, error) {
	body, err := dumpYAML(installFragment{TrustBundle: f.TrustBundle, Sources: f.Sources[:1]})
	for i := 1; i < len(f.Sources) && err == nil; i++ {
		// The list comes last and is not indented, so a list of one continues it.
		var item []byte
		item, err = dumpYAML(f.Sources[i : i+1])
		body = append(body, item...)
	}
	return body, err
}
