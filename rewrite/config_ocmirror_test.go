package rewrite_test

import (
	"testing"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/rewrite"
)

func TestMirrorSetsBesideOCMirrors(t *testing.T) {
	m := mirror("m.test/ocp", payload.LayoutOCMirror)
	m.Map = []payload.MapRule{{Source: "quay.io/ocp/v4-art", Target: "openshift/release"}, {Source: "quay.io/ocp/v5-art", Target: "openshift/release"}}
	e := configure(t, rewrite.ConfigOptions{}, placed(m,
		image("quay.io/ocp/v5-art@"+sum("a"), payload.RoleComponent), image("reg.test/ubi9/ubi:9", payload.RoleListed),
		image("reg.test/ubi9/minimal@"+sum("b"), payload.RoleListed), image("top.test/tool@"+sum("c"), payload.RoleListed)))
	const ubi = "{source: reg.test/ubi9, mirrors: [m.test/ocp/ubi9]},"
	e.want("config/openshift/idms.yaml", ruleSet("config.openshift.io/v1", "ImageDigestMirrorSet", "imageDigestMirrors", "default",
		"{source: quay.io/ocp/v4-art, mirrors: [m.test/ocp/openshift/release]}, {source: quay.io/ocp/v5-art, mirrors: [m.test/ocp/openshift/release]},"+
			ubi+"{source: top.test, mirrors: [m.test/ocp]}"))
	e.want("config/openshift/itms.yaml", ruleSet("config.openshift.io/v1", "ImageTagMirrorSet", "imageTagMirrors", "default", ubi))
}

func TestNoNamespaceRuleCoversTheMirrorItself(t *testing.T) {
	e := configure(t, rewrite.ConfigOptions{}, placed(mirror("quay.io/us/mirror", payload.LayoutOCMirror), image("quay.io/us/app@"+sum("a"), payload.RoleListed)))
	e.want("config/openshift/idms.yaml", ruleSet("config.openshift.io/v1", "ImageDigestMirrorSet", "imageDigestMirrors", "default",
		"{source: quay.io/us/app, mirrors: [quay.io/us/mirror/us/app]}"))
}
