package config

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload/olm"
)

// A setOperator is one catalog of an [imageSet].
type setOperator struct {
	Catalog          setSource    `json:"catalog"`
	TargetCatalog    string       `json:"targetCatalog"`
	TargetName       string       `json:"targetName"`
	TargetTag        string       `json:"targetTag"`
	Full             bool         `json:"full"`
	SkipDependencies bool         `json:"skipDependencies"`
	Packages         []setPackage `json:"packages"`
	Template         Path         `json:"targetCatalogSourceTemplate"`
	OriginalRef      struct{}     `json:"originalRef" ignored:"oc-mirror has deprecated it"`
	setPlatforms
}

func (o setOperator) Validate() error { return o.catalog().Validate() }

func (o setOperator) catalog() Catalog {
	selection := olm.Selection{Catalog: o.Catalog.Ref, Full: o.Full, SkipDependencies: o.SkipDependencies}
	for _, p := range o.Packages {
		selection.Packages = append(selection.Packages, p.selection())
	}
	return Catalog{
		Selection: selection, Tag: o.TargetTag, Repository: o.target(), Directory: string(o.Catalog.directory),
		Template: string(o.Template), Origin: o.Catalog.Origin,
	}
}

// target returns the catalog's path in the mirror, if the file gives one. targetName replaces only its last part.
func (o setOperator) target() string {
	if o.TargetCatalog == "" && o.TargetName != "" {
		return path.Join(path.Dir(o.Catalog.Ref.Repo.Path), o.TargetName)
	}
	return o.TargetCatalog
}

// addCatalogs adds operators to s. Those of a v1alpha2 file get the CatalogSource names that oc-mirror v1 gave them.
func (d *decoder) addCatalogs(s *Settings, operators []setOperator, v1 bool) {
	named := map[string]int{}
	for _, o := range operators {
		catalog := o.catalog()
		// A map rule moves a whole repository, and so serves only if all its catalogs have the same target.
		elsewhere := func(other setOperator) bool {
			return other.Catalog.Ref.Repo == o.Catalog.Ref.Repo && other.target() != o.target()
		}
		if catalog.Directory == "" && !slices.ContainsFunc(operators, elsewhere) {
			catalog.Repository = ""
			d.retarget(s, o.Catalog.Image, o.target())
		}
		if v1 {
			name := o.v1Name()
			if catalog.Name = name; named[name] > 0 {
				catalog.Name = fmt.Sprintf("%s-%d", name, named[name])
			}
			named[name]++
		}
		s.Catalogs = append(s.Catalogs, catalog)
	}
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// v1Name is "cs-" and the catalog's path in the mirror, without its first part.
func (o setOperator) v1Name() string {
	first, rest, _ := strings.Cut(cmp.Or(o.target(), o.Catalog.Ref.Repo.Path, filepath.Base(string(o.Catalog.directory))), "/")
	name := "cs-" + notInName.ReplaceAllString(strings.ToLower(cmp.Or(rest, first)), "-")
	return strings.TrimRight(name[:min(len(name), 63)], "-")
}

// A setPackage is an [olm.Package] whose ranges may also begin at a bundle's name.
type setPackage struct {
	olm.Package
	MinBundle bundleVersion       `json:"minBundle"`
	Channels  []setPackageChannel `json:"channels"`
}

type setPackageChannel struct {
	olm.Channel
	MinBundle bundleVersion `json:"minBundle"`
}

func (p setPackage) Validate() error { return p.selection().Validate() }

func (p setPackage) selection() olm.Package {
	selection := p.Package
	selection.MinVersion = cmp.Or(p.MinVersion, string(p.MinBundle))
	for _, c := range p.Channels {
		c.MinVersion = cmp.Or(c.MinVersion, string(c.MinBundle))
		selection.Channels = append(selection.Channels, c.Channel)
	}
	return selection
}

// A bundleVersion is the version at the end of a bundle's name, as in etcdoperator.v0.9.4.
type bundleVersion string

var versionInName = regexp.MustCompile(`[.-]v?(\d+\.\d+\.\d+.*)$`)

func (v *bundleVersion) UnmarshalText(name []byte) error {
	found := versionInName.FindSubmatch(name)
	if found == nil {
		return fmt.Errorf("the bundle name %q does not end in a version: give its version as minVersion instead", name)
	}
	*v = bundleVersion(found[1])
	return nil
}
