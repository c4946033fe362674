package emit

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/relmirror/relmirror/payload"
)

type clusterCatalogSpec struct {
	Source struct {
		Type  string `yaml:"type"`
		Image struct {
			Ref string `yaml:"ref"`
		} `yaml:"image"`
	} `yaml:"source"`
}

// codeReservedName marks a catalog that has the name of one of OpenShift's own.
const codeReservedName payload.Code = "reserved-name"

// defaultCatalogs are the CatalogSources that the marketplace operator owns. OLM v1 has a ClusterCatalog for each,
// whose name begins with [defaultClusterCatalogPrefix].
var defaultCatalogs = []string{"certified-operators", "community-operators", "redhat-marketplace", "redhat-operators"}

const (
	defaultClusterCatalogPrefix = "openshift-"
	disableDefaultSources       = `oc patch operatorhub/cluster --type merge -p '{"spec":{"disableAllDefaultSources":true}}'`
)

// disableDefaultClusterCatalogs returns the command that does for OLM v1 what [disableDefaultSources] does for OLM.
func disableDefaultClusterCatalogs() string {
	names := defaultClusterCatalogPrefix + strings.Join(defaultCatalogs, " "+defaultClusterCatalogPrefix)
	return "oc patch clustercatalog " + names + ` --type merge -p '{"spec":{"availabilityMode":"Unavailable"}}'`
}

// warnOfReservedName warns if an operator of the cluster would undo the objects for a catalog of that name.
func warnOfReservedName(name string, out *output) {
	const rename = "give the catalog another name in relmirror.yaml"
	p := payload.Problem{Severity: payload.Warning, Code: codeReservedName}
	switch short, isV1 := strings.CutPrefix(name, defaultClusterCatalogPrefix); {
	case !slices.Contains(defaultCatalogs, short):
		return
	case isV1:
		p.Message, p.Hint = "OpenShift owns the ClusterCatalog "+name+", and sets its image back to upstream's", rename
	default:
		p.Message = "OpenShift's marketplace operator owns the CatalogSource " + name + ", and restores or deletes it unless the default catalogs are off"
		p.Hint = rename + "; if Subscriptions need this one, run this before you apply it: " + disableDefaultSources
	}
	out.problems = append(out.problems, p)
}

type placedCatalog struct {
	owner, image string
	// clusterCatalog names the ClusterCatalog.
	clusterCatalog string
	template       json.RawMessage
}

// catalogSource returns the CatalogSource for c: its template, if it has one, with what must be so on top.
func (c placedCatalog) catalogSource(name string) (object[map[string]any], error) {
	var template object[map[string]any]
	// JSON is YAML, and this decoder keeps whole numbers whole.
	err := yaml.Unmarshal(c.template, &template)
	spec, labels := map[string]any{}, map[string]string{}
	maps.Copy(spec, template.Spec)
	spec["sourceType"], spec["image"] = "grpc", c.image
	maps.Copy(labels, template.Metadata.Labels)
	maps.Copy(labels, ownedBy(c.owner))
	return object[map[string]any]{
		APIVersion: "operators.coreos.com/v1alpha1", Kind: "CatalogSource", Spec: spec,
		Metadata: metadata{Name: name, Namespace: "openshift-marketplace", Labels: labels, Annotations: template.Metadata.Annotations},
	}, err
}

// catalogs writes each operator catalog for both generations of OLM. ClusterCatalog has a folder of its own,
// so that applying config/openshift/ succeeds on a cluster without that API.
func catalogs(p *plan, out *output) {
	placed := placeCatalogs(p.locks, out)
	if len(placed) == 0 {
		return
	}
	var sources []object[map[string]any]
	var clusterCatalogs []object[clusterCatalogSpec]
	for _, name := range slices.Sorted(maps.Keys(placed)) {
		c := placed[name]
		warnOfReservedName(name, out)
		source, err := c.catalogSource(name)
		if err != nil {
			out.encoded("the CatalogSource "+name, "", nil, err)
		}
		sources = append(sources, source)
		var spec clusterCatalogSpec
		spec.Source.Type, spec.Source.Image.Ref = "Image", c.image
		clusterCatalogs = append(clusterCatalogs, object[clusterCatalogSpec]{
			APIVersion: "olm.operatorframework.io/v1", Kind: "ClusterCatalog",
			Metadata: metadata{Name: c.clusterCatalog, Labels: ownedBy(c.owner)}, Spec: spec,
		})
	}
	writeYAML(out, "config/openshift/catalogsources.yaml", "The mirrored operator catalogs. Turn the upstream ones off:\n  "+disableDefaultSources, sources...)
	writeYAML(out, "config/openshift-olmv1/clustercatalogs.yaml", `The mirrored operator catalogs, for clusters that have OLM v1. Turn the upstream ones off, since one that
cannot be reached stops every installation that selects no catalog:
  `+disableDefaultClusterCatalogs(), clusterCatalogs...)
}

// placeCatalogs returns the image of each catalog name, from its owner's newest release.
func placeCatalogs(locks []*payload.Lock, out *output) map[string]placedCatalog {
	placed := map[string]placedCatalog{}
	seen := map[[2]string]*payload.Lock{}
	for _, lock := range locks {
		for _, c := range lock.Content.Catalogs {
			name, clusterCatalog := catalogNames(lock, c, out)
			key := [2]string{owner(lock), name}
			if seen[key] != nil && seen[key] != lock {
				continue
			}
			seen[key] = lock
			// An object for an excluded catalog would send the cluster upstream.
			if !slices.ContainsFunc(lock.Content.Images, func(img payload.Image) bool { return img.Source == c.Source }) {
				continue
			}
			image, _ := payload.NewRenamer(&lock.Content, lock.Placement.Mirror, payload.PinDigest).Rename(c.Source)
			if first, taken := placed[name]; !taken {
				placed[name] = placedCatalog{owner(lock), image.String(), clusterCatalog, c.Template}
			} else if first.image != image.String() {
				out.problems = append(out.problems, payload.Problem{
					Severity: payload.BadInput, Code: payload.CodeCollision, Image: c.Source.String(),
					Message: fmt.Sprintf("the releases %q and %q have different catalogs that are both named %s", first.owner, owner(lock), name),
					Hint:    "give one of the catalogs another name in relmirror.yaml",
				})
			}
		}
	}
	return placed
}
