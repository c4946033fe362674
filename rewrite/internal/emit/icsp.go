package emit

// contentSourcePolicy writes the mirror sets' forerunner. It has a folder of its own, because a cluster must
// not get both: an ICSP always allows fallback, and a source with two policies breaks the nodes' configuration.
func contentSourcePolicy(p *plan, out *output) {
	if len(p.routes) == 0 || p.openShiftLimitation() != nil {
		return
	}
	const path = "config/openshift-legacy/icsp.yaml"
	policies := ruleSet{apiVersion: "operator.openshift.io/v1alpha1", kind: "ImageContentSourcePolicy", field: "repositoryDigestMirrors"}
	writeYAML(out, path, `For OpenShift before 4.13, in place of idms.yaml and itms.yaml; never apply both kinds.
The other files of config/openshift/ still apply. This redirects pulls by digest only, and nodes fall back to upstream.
`+openShiftCredentials, policies.objects(p.openShiftRoutes())...)
	if !p.AllowFallback {
		out.note(CodeFallback, path+", which is for OpenShift before 4.13, redirects only pulls by digest, and nodes still try the upstream registry when the mirror lacks an image", "")
	}
}
