package emit

// An installFragment has one of the two lists: an installer refuses both together.
type installFragment struct {
	TrustBundle    string         `yaml:"additionalTrustBundle,omitempty"`
	DigestSources  []digestSource `yaml:"imageDigestSources,omitempty"`
	ContentSources []digestSource `yaml:"imageContentSources,omitempty"`
}

type digestSource struct {
	Source  string   `yaml:"source"`
	Mirrors []string `yaml:"mirrors"`
	// Policy must agree with the mirror sets that are applied later. The installer has its own name for the field.
	Policy string `yaml:"sourcePolicy,omitempty"`
}

// installConfig writes the part of the OpenShift installer's configuration that concerns the mirror.
func installConfig(p *plan, out *output) {
	if len(p.routes) == 0 || p.openShiftLimitation() != nil {
		return
	}
	var sources []digestSource
	policy := p.sourcePolicy()
	for _, r := range p.routes {
		sources = append(sources, digestSource{r.source.String(), []string{r.target.String()}, policy})
	}
	fragment := installFragment{TrustBundle: string(p.CA), DigestSources: sources}
	comment := "Add this to install-config.yaml, and the mirror's credentials to its pullSecret.\n"
	if p.oldestInstaller().before(sinceDigestSources) {
		fragment.DigestSources, fragment.ContentSources = nil, sources
		comment += "It redirects pulls by digest. Once the cluster is up, apply config/openshift-legacy/icsp.yaml,\n" +
			"and the files of config/openshift/ other than idms.yaml and itms.yaml."
	} else {
		comment += "It redirects pulls by digest; apply config/openshift/ once the cluster is up.\n" +
			"Installers before 4.14 call the list imageContentSources."
	}
	if policy != "" {
		comment += `
An installer before 4.21 drops sourcePolicy and allows fallback. One source cannot have two policies, so on
such a cluster apply configuration made with --allow-fallback.`
	}
	writeYAML(out, "config/install-config.yaml", comment, fragment)
	explainInstaller(p, out)
}
