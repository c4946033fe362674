package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/olm"
	"github.com/relmirror/relmirror/payload/openshift"
)

// OpenShift holds the settings that apply to every release payload.
type OpenShift struct {
	UpdateGraph       string   `json:"updateGraph"`
	ReleaseController string   `json:"releaseController"`
	SignatureStores   []string `json:"signatureStores"`
	ReleaseKeys       []Path   `json:"releaseKeys"`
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
	// Where is the line of the file, or the flag, that named it.
	Where payload.Origin `json:"-"`
}

// UnmarshalText reads the short form, which is the release image alone.
func (r *Release) UnmarshalText(text []byte) error { return r.Release.UnmarshalText(text) }

func (r *Release) setOrigin(where payload.Origin) { r.Where = where }

// Validate reports an entry that is not exactly one of the three kinds.
func (r Release) Validate() error {
	switch {
	case r.Channel != "" && r.Nightly == "" && r.Release.IsZero():
		return r.InChannel("").Validate()
	case r.Channel != "" || (r.Nightly == "") == r.Release.IsZero():
		return errors.New(`a release needs exactly one of the keys "release", "channel" and "nightly"`)
	case r.InChannel("") != openshift.Channel{}:
		return errors.New("architecture, minVersion, maxVersion, full and shortestPath go with a channel only")
	case r.Nightly != "":
		return openshift.Nightly{Stream: r.Nightly}.Validate()
	case r.Release.Repo.Host == payload.DockerHub && strings.HasPrefix(r.Release.Repo.Path, "library/"):
		return errors.New("a release is named by its image, as in quay.io/openshift-release-dev/ocp-release:4.20.2-x86_64, and not by a version or a channel alone")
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

// A Catalog is an operator catalog and what to take from it.
type Catalog struct {
	Catalog payload.Ref `json:"catalog"`
	// Name names the CatalogSource and the ClusterCatalog.
	Name string `json:"name"`
	// Tag is a further tag for the catalog in the mirror.
	Tag              string    `json:"tag"`
	Full             bool      `json:"full"`
	SkipDependencies bool      `json:"skipDependencies"`
	Packages         []Package `json:"packages"`

	// Where is the line of the file, or the flag, that named it.
	Where payload.Origin `json:"-"`
}

// UnmarshalText reads the short form, which is the catalog image alone.
func (c *Catalog) UnmarshalText(text []byte) error { return c.Catalog.UnmarshalText(text) }

func (c *Catalog) setOrigin(where payload.Origin) { c.Where = where }

var (
	catalogName = regexp.MustCompile(`^([a-z]([a-z0-9-]{0,46}[a-z0-9])?)?$`)
	optionalTag = regexp.MustCompile(`^(\w[\w.-]{0,127})?$`)
)

// Validate reports a catalog that names nothing, or has a name that a cluster or a registry would refuse.
func (c Catalog) Validate() error {
	switch {
	case c.Catalog.IsZero():
		return errors.New(`a catalog needs the key "catalog"`)
	case !catalogName.MatchString(c.Name):
		return fmt.Errorf("the name %q must be at most 48 lower-case letters, digits and inner hyphens, a letter first", c.Name)
	}
	return validateTag(c.Tag)
}

func validateTag(tag string) error {
	if !optionalTag.MatchString(tag) {
		return fmt.Errorf("%q is not a valid tag", tag)
	}
	return nil
}

// Selection returns what the entry takes from its catalog.
func (c Catalog) Selection() olm.Selection {
	sel := olm.Selection{Catalog: c.Catalog, Full: c.Full, SkipDependencies: c.SkipDependencies}
	for _, p := range c.Packages {
		sel.Packages = append(sel.Packages, p.selection())
	}
	return sel
}

// A Package is one operator of a catalog. oc-mirror has the same keys.
type Package struct {
	Name           string           `json:"name"`
	DefaultChannel string           `json:"defaultChannel"`
	Channels       []PackageChannel `json:"channels"`
	VersionRange
}

// A PackageChannel is one channel of a package.
type PackageChannel struct {
	Name string `json:"name"`
	VersionRange
}

// A VersionRange is inclusive.
type VersionRange struct {
	MinVersion string `json:"minVersion"`
	MaxVersion string `json:"maxVersion"`
}

// UnmarshalText reads the short form, which is the name alone.
func (p *Package) UnmarshalText(text []byte) error {
	p.Name = string(text)
	return nil
}

// UnmarshalText reads the short form, which is the name alone.
func (c *PackageChannel) UnmarshalText(text []byte) error {
	c.Name = string(text)
	return nil
}

// Validate reports a missing name or a bad range.
func (p Package) Validate() error { return p.selection().Validate() }

func (p Package) selection() olm.Package {
	sel := olm.Package{Name: p.Name, DefaultChannel: p.DefaultChannel, MinVersion: p.MinVersion, MaxVersion: p.MaxVersion}
	for _, c := range p.Channels {
		sel.Channels = append(sel.Channels, olm.Channel{Name: c.Name, MinVersion: c.MinVersion, MaxVersion: c.MaxVersion})
	}
	return sel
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
