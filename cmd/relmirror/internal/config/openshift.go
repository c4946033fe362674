package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/relmirror/relmirror/mirror/release"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/openshift"
)

// OpenShift holds the settings that apply to every release payload.
type OpenShift struct {
	UpdateGraph       string   `json:"updateGraph"`
	ReleaseController string   `json:"releaseController"`
	SignatureStores   []string `json:"signatureStores"`
	ReleaseKeys       []Path   `json:"releaseKeys"`
	NoBootImages      bool     `json:"noBootImages"`
	// SetHasReleases is true if an ImageSetConfiguration names OpenShift releases, and SetHasKubeVirt if one has the key
	// kubeVirtContainer.
	SetHasReleases, SetHasKubeVirt bool `json:"-"`

	GraphData      PathOrRef   `json:"graphData"`
	GraphBaseImage payload.Ref `json:"graphBaseImage"`
	// GraphOrigin is the line of the file that asked for the graph image.
	GraphOrigin payload.Origin `json:"-"`
}

// noBootImages reports whether the KubeVirt boot disks are left out. oc-mirror takes them only on request, so its
// file in its layout does the same: an unchanged file then adds nothing to the mirror that oc-mirror filled.
func (o OpenShift) noBootImages(layout payload.Layout) bool {
	return o.NoBootImages || (layout == payload.LayoutOCMirror && o.SetHasReleases && !o.SetHasKubeVirt)
}

// A Release names one release payload, or selects some from a channel or a nightly stream.
type Release struct {
	Release payload.Ref `json:"release"`
	Nightly string      `json:"nightly"`

	Channel      string `json:"channel"`
	Architecture string `json:"architecture"`
	MinVersion   string `json:"minVersion"`
	MaxVersion   string `json:"maxVersion"`
	Full         bool   `json:"full"`
	ShortestPath bool   `json:"shortestPath"`

	// Graph is the channel's update service where the settings name none.
	Graph string `json:"-"`
	// Joins, if set, makes the entry stand for the update from the oldest release of these channels to the newest.
	Joins []Release `json:"-"`
	// Origin is the line of the file, or the flag, that named it.
	Origin payload.Origin
}

// Validate reports an entry that is not exactly one of the three kinds.
func (r Release) Validate() error {
	switch {
	case r.Channel != "" && r.Nightly == "" && r.Release.IsZero():
		return r.InChannel("").Validate()
	case r.Channel != "" || (r.Nightly == "") == r.Release.IsZero():
		return errors.New(`an OpenShift release needs exactly one of the keys "release", "channel" and "nightly"`)
	case r.InChannel("") != openshift.Channel{}:
		return errors.New("architecture, minVersion, maxVersion, full and shortestPath go with a channel only: add the key \"channel\", or remove them")
	case r.Nightly != "":
		return openshift.Nightly{Stream: r.Nightly}.Validate()
	case r.Release.Repo.Host == payload.DockerHub && strings.HasPrefix(r.Release.Repo.Path, "library/"):
		return errors.New("an OpenShift release is named by its image, as in quay.io/openshift-release-dev/ocp-release:4.20.2-x86_64, and not by a version or a channel alone")
	}
	return nil
}

// InChannel returns the entry's selection from an update graph.
func (r Release) InChannel(graph string) openshift.Channel {
	return openshift.Channel{
		Name: r.Channel, Architecture: r.Architecture, MinVersion: r.MinVersion, MaxVersion: r.MaxVersion,
		Full: r.Full, ShortestPath: r.ShortestPath, Graph: cmp.Or(graph, r.Graph),
	}
}

// A Catalog is a [release.Catalog] in the file, or in flags.
type Catalog release.Catalog

func (c *Catalog) rebase(dir string) {
	if c.Directory != "" {
		(*PathOrRef)(&c.Directory).rebase(dir)
	}
}

// CatalogDirectory returns the path in oci://DIR or oci:DIR, which name a catalog in an OCI layout.
func CatalogDirectory(name string) (dir string, ok bool) {
	rest, ok := strings.CutPrefix(name, "oci:")
	return strings.TrimPrefix(rest, "//"), ok
}

var (
	catalogName = regexp.MustCompile(`^([a-z]([a-z0-9-]{0,46}[a-z0-9])?)?$`)
	optionalTag = regexp.MustCompile(`^(\w[\w.-]{0,127})?$`)
)

// Validate reports a catalog that names nothing, or has a name that a cluster or a registry would refuse.
func (c Catalog) Validate() error {
	switch {
	case c.Catalog.IsZero() == (c.Directory == ""):
		return errors.New(`a catalog needs the key "catalog", or in its place "directory" for an OCI layout`)
	case !catalogName.MatchString(c.Name):
		return fmt.Errorf("the name %q must be at most 48 lower-case letters, digits and inner hyphens, a letter first", c.Name)
	case c.Repository != "" && !isRepositoryPath(c.Repository):
		return fmt.Errorf("%q is not a lower-case path below the mirror, such as team-a/index, with no tag", c.Repository)
	}
	return validateTag(c.Tag)
}

func isRepositoryPath(path string) bool {
	repo, err := payload.ParseRepo(payload.LocalHost + "/" + path)
	return err == nil && repo.Path == path
}

func validateTag(tag string) error {
	if !optionalTag.MatchString(tag) {
		return fmt.Errorf("%q is not a valid tag", tag)
	}
	return nil
}

// A Deep selects images to look into: those that match Pattern, or those that look like operators.
type Deep struct {
	Pattern   payload.Pattern
	Operators bool
}

// UnmarshalText reads true, false or a pattern.
func (d *Deep) UnmarshalText(text []byte) (err error) {
	if d.Operators, err = strconv.ParseBool(string(text)); err != nil {
		d.Pattern = payload.Pattern(text)
	}
	return nil
}
