package emit

import (
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/payload"
)

type imageConfigSpec struct {
	MatchImages  []imagePrefix `yaml:"matchImages"`
	RewriteImage imagePrefix   `yaml:"rewriteImage"`
}

type imagePrefix struct {
	Prefix string `yaml:"prefix"`
}

// crossplane redirects the packages that others depend on. Crossplane fetches those itself, so no node configuration does.
func crossplane(p *plan, out *output) {
	const path = "config/crossplane/imageconfigs.yaml"
	dependencies := map[payload.Repo]bool{}
	for _, lock := range p.locks {
		for img := range pulled(lock) {
			if slices.ContainsFunc(img.Origins, func(o payload.Origin) bool { return o.Role == payload.RoleDependency }) {
				dependencies[img.Source.Repo] = true
			}
		}
	}
	var configs []object[imageConfigSpec]
	for _, r := range p.routes {
		if dependencies[r.source] {
			configs = append(configs, object[imageConfigSpec]{
				APIVersion: "pkg.crossplane.io/v1beta1", Kind: "ImageConfig",
				Metadata: metadata{Name: "relmirror-" + digest.FromString(r.source.String()).Encoded()[:12]},
				Spec:     imageConfigSpec{[]imagePrefix{{r.source.String()}}, imagePrefix{r.target.String()}},
			})
		}
	}
	if configs != nil {
		writeYAML(out, path, "Apply this before the packages. It needs Crossplane 1.20 or later.", configs...)
		out.note(CodeSetup, "Crossplane finds its packages' dependencies in the mirror only with "+path, "apply that file with kubectl before you install the packages")
	}
}
