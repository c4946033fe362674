package payload

import (
	"encoding/json"
	"io/fs"

	"github.com/opencontainers/go-digest"
)

// Sources is everything that was read for a release. Finding and rewriting work from it alone, with no
// network, which is how media and release records give the same output as a direct run.
type Sources struct {
	// Documents are the user's files.
	Documents []Document `json:"documents,omitempty"`
	// Builds are the output of Kustomize trees.
	Builds []Document `json:"builds,omitempty"`
	Charts []Chart    `json:"charts,omitempty"`
	// Images were named directly, or by a release, a catalog or a cluster. They have no text to rewrite.
	Images []Image `json:"images,omitempty"`
	// Releases and Catalogs describe the images of those kinds among Images.
	Releases []Release `json:"releases,omitempty"`
	Catalogs []Catalog `json:"catalogs,omitempty"`
	// Followed is what else it takes to follow a Kustomize tree or a GitOps repository again: the rest of its
	// files, and what was downloaded for it. Package release reads and writes these.
	Followed []Document `json:"followed,omitempty"`
}

// A Document is one file.
type Document struct {
	// Path is relative, slash-separated and valid for [fs.ValidPath].
	Path string `json:"path"`
	// Mode holds permission bits. Zero means 0644.
	Mode fs.FileMode `json:"mode,omitempty"`
	Data []byte      `json:"-"`
}

// A Chart is a Helm chart with what is needed to render it.
type Chart struct {
	// Name is unique among a release's charts, and names the chart's folders in the output.
	Name string `json:"name"`
	// Source names the chart as an artifact: its oci:// name, or one under [LocalHost].
	Source Ref `json:"source"`
	// Archive is the packaged chart, unmodified.
	Archive []byte `json:"-"`
	// Values and Set are applied in order, as by helm's --values and --set.
	Values      []Document `json:"values,omitempty"`
	Set         []string   `json:"set,omitempty"`
	KubeVersion string     `json:"kubeVersion,omitempty"`
	APIVersions []string   `json:"apiVersions,omitempty"`
	ReleaseName string     `json:"releaseName,omitempty"`
	Namespace   string     `json:"namespace,omitempty"`
}

// A Release is an OpenShift release payload.
type Release struct {
	// Source is the release image's [Image.Source].
	Source     Ref           `json:"source"`
	Digest     digest.Digest `json:"digest"`
	Version    string        `json:"version"`
	Components []Component   `json:"components"`
	// Signatures are the verified OpenPGP signatures of Digest.
	Signatures [][]byte `json:"signatures,omitempty"`
	// SigningKeys are the fingerprints of the OpenPGP keys that made them.
	SigningKeys []string `json:"signingKeys,omitempty"`
	// Vendor is set for a release whose content the user cannot change. Its Foreign images are taken only on request.
	Vendor bool `json:"vendor,omitempty"`
	// Foreign are the images that the payload's manifests name and the payload does not hold.
	Foreign []Image `json:"foreign,omitempty"`
	// Unapplied would be Foreign, but only objects that no cluster applies name them. They are taken only on request.
	Unapplied []Image `json:"unapplied,omitempty"`
	// ImagePolicies are the ClusterImagePolicies that the release installs.
	ImagePolicies []ImagePolicy `json:"imagePolicies,omitempty"`
}

// An ImagePolicy makes nodes refuse an image that has no cosign signature.
type ImagePolicy struct {
	Origin Origin `json:"origin"`
	// Scopes are the hosts, namespaces, repositories and images that it applies to.
	Scopes []string `json:"scopes"`
	// Optional is set if it is installed only where a feature set or a feature gate turns it on.
	Optional bool `json:"optional,omitempty"`
}

// A Component is one image of a release payload.
type Component struct {
	Name       string `json:"name"`
	Image      Ref    `json:"image"`
	Repository string `json:"repository,omitempty"` // of its source code
	Commit     string `json:"commit,omitempty"`
}

// A Catalog is an operator catalog.
type Catalog struct {
	// Source is the catalog image's [Image.Source].
	Source Ref `json:"source"`
	// Name is for the CatalogSource and the ClusterCatalog.
	Name string `json:"name"`
	// Named is set if the user chose Name. Otherwise [LayoutOCMirror] replaces it by oc-mirror's.
	Named bool `json:"named,omitempty"`
	// Template is a CatalogSource whose labels, annotations and spec the written one takes.
	Template json.RawMessage `json:"template,omitempty"`
	// Packages are what a filtered catalog offers, by name. It is empty for one that is taken whole.
	Packages map[string]CatalogPackage `json:"packages,omitempty"`
}

// A CatalogPackage is one operator of a filtered catalog.
type CatalogPackage struct {
	DefaultChannel string `json:"defaultChannel"`
	// Channels holds the names of each channel's bundles.
	Channels map[string][]string `json:"channels"`
	// UpdatesFrom holds, for a channel, the heads of earlier runs for whose updates it has further bundles.
	UpdatesFrom map[string][]string `json:"updatesFrom,omitempty"`
}
