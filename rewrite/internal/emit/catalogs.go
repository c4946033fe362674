package emit

import (
	"fmt"
	"maps"
	"slices"

	"github.com/relmirror/relmirror/payload"
)

type catalogSourceSpec struct {
	SourceType string `yaml:"sourceType"`
	Image      string `yaml:"image"`
}

type clusterCatalogSpec struct {
	Source struct {
		Type  string `yaml:"type"`
		Image struct {
			Ref string `yaml:"ref"`
		} `yaml:"image"`
	} `yaml:"source"`
}

type placedCatalog struct{ owner, image string }

// catalogs writes each operator catalog for both generations of OLM. ClusterCatalog has a folder of its own,
// so that applying config/openshift/ succeeds on a cluster without that API.
func catalogs(p *plan, out *output) {
	placed, problems := placeCatalogs(p.locks)
	out.problems = append(out.problems, problems...)
	if len(placed) == 0 {
		return
	}
	var sources []object[catalogSourceSpec]
	var clusterCatalogs []object[clusterCatalogSpec]
	for _, name := range slices.Sorted(maps.Keys(placed)) {
		c := placed[name]
		sources = append(sources, object[catalogSourceSpec]{
			APIVersion: "operators.coreos.com/v1alpha1", Kind: "CatalogSource",
			Metadata: metadata{Name: name, Namespace: "openshift-marketplace", Labels: ownedBy(c.owner)},
			Spec:     catalogSourceSpec{SourceType: "grpc", Image: c.image},
		})
		var spec clusterCatalogSpec
		spec.Source.Type, spec.Source.Image.Ref = "Image", c.image
		clusterCatalogs = append(clusterCatalogs, object[clusterCatalogSpec]{
			APIVersion: "olm.operatorframework.io/v1", Kind: "ClusterCatalog",
			Metadata: metadata{Name: name, Labels: ownedBy(c.owner)}, Spec: spec,
		})
	}
	writeYAML(out, "config/openshift/catalogsources.yaml", `The mirrored operator catalogs. Turn the upstream ones off:
  oc patch operatorhub/cluster --type merge -p '{"spec":{"disableAllDefaultSources":true}}'`, sources...)
	writeYAML(out, "config/openshift-olmv1/clustercatalogs.yaml", "The mirrored operator catalogs, for clusters that have OLM v1.", clusterCatalogs...)
}

// placeCatalogs returns the image of each catalog name, from its owner's newest release.
func placeCatalogs(locks []*payload.Lock) (map[string]placedCatalog, payload.Problems) {
	var problems payload.Problems
	placed := map[string]placedCatalog{}
	seen := map[[2]string]bool{}
	for _, lock := range locks {
		for _, c := range lock.Content.Catalogs {
			key := [2]string{owner(lock), c.Name}
			if seen[key] {
				continue
			}
			seen[key] = true
			// An object for an excluded catalog would send the cluster upstream.
			if !slices.ContainsFunc(lock.Content.Images, func(img payload.Image) bool { return img.Source == c.Source }) {
				continue
			}
			image, _ := payload.NewRenamer(&lock.Content, lock.Placement.Mirror, payload.PinDigest).Rename(c.Source)
			if first, taken := placed[c.Name]; !taken {
				placed[c.Name] = placedCatalog{owner(lock), image.String()}
			} else if first.image != image.String() {
				problems = append(problems, payload.Problem{
					Severity: payload.BadInput, Code: payload.CodeCollision, Image: c.Source.String(),
					Message: fmt.Sprintf("%q and %q have different catalogs named %s", first.owner, owner(lock), c.Name),
					Hint:    "give one of the catalogs another name in relmirror.yaml",
				})
			}
		}
	}
	return placed, problems
}
