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
	for _, r := range p.openShiftRoutes() {
		sources = append(sources, digestSource{scopeName(r.source), []string{scopeName(r.target)}, policy})
	}
	head := installFragment{TrustBundle: string(p.CA), DigestSources: sources[:1]}
	comment := "Add this to install-config.yaml, and the mirror's credentials to its pullSecret.\n"
	if p.oldestInstaller().before(sinceDigestSources) {
		head.DigestSources, head.ContentSources = nil, sources[:1]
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
	body, err := encodeFragment(head, sources[1:])
	out.encoded("config/install-config.yaml", comment, body, err)
	explainInstaller(p, out)
}

// encodeFragment adds the further sources one at a time, because the encoder needs some kilobytes for each that it holds.
func encodeFragment(head installFragment, further []digestSource) ([]byte, error) {
	body, err := dumpYAML(head)
	for i := 0; i < len(further) && err == nil; i++ {
		// The list comes last and is not indented, so a list of one continues it.
		var item []byte
		item, err = dumpYAML(further[i : i+1])
		body = append(body, item...)
	}
	return body, err
}
