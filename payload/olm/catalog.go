package olm

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
)

const (
	schemaPackage      = "olm.package"
	schemaChannel      = "olm.channel"
	schemaBundle       = "olm.bundle"
	schemaDeprecations = "olm.deprecations"

	propertyManifest = "olm.bundle.object"
)

// A header identifies an object of a catalog, whatever its schema.
type header struct {
	Schema  string `json:"schema"`
	Package string `json:"package"`
	Name    string `json:"name"`
}

// packageName returns the package that the object belongs to, or "".
func (h header) packageName() string {
	if h.Schema == schemaPackage {
		return h.Name
	}
	return h.Package
}

// An object has the fields of the package, channel and bundle schemas that selecting bundles needs.
type object struct {
	header
	DefaultChannel string  `json:"defaultChannel"`
	Entries        []entry `json:"entries"`
	Image          string  `json:"image"`
	RelatedImages  []struct {
		Name  string `json:"name"`
		Image string `json:"image"`
	} `json:"relatedImages"`
	Properties []struct {
		Type  string          `json:"type"`
		Value json.RawMessage `json:"value"`
	} `json:"properties"`
}

// parseObject reads an object. Of one whose schema is not ours, only the header has a known shape.
func parseObject(raw []byte) (object, error) {
	var o object
	err := json.Unmarshal(raw, &o)
	if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); mistyped && o.Schema != "" {
		if !slices.Contains([]string{schemaPackage, schemaChannel, schemaBundle}, o.Schema) {
			err = nil
		}
	}
	if err == nil && o.Schema == "" {
		err = errors.New("an object has no schema; list other files in .indexignore")
	}
	return o, err
}

// A catalog indexes the packages, channels and bundles. It leaves out the bundles' manifests, which are most of the size.
type catalog struct {
	packages map[string]*operatorPackage
	// packagesByFile holds, for each file, the packages that it has objects of; "" for objects of none.
	packagesByFile map[string]nameSet
	// ranked is set by [catalog.candidates].
	ranked []candidate
}

type operatorPackage struct {
	name, defaultChannel string
	declared             bool
	channels             map[string]*channel
	bundles              map[string]*bundle
	// firstError is the first thing found wrong. It matters only if the package is chosen.
	firstError error
}

type bundle struct {
	pkg      *operatorPackage
	name     string
	version  semver.Version
	provides []api
	requires []requirement
}

func compareBundles(a, b *bundle) int {
	return cmp.Or(a.version.Compare(b.version), cmp.Compare(a.name, b.name))
}

func newCatalog() *catalog {
	return &catalog{packages: map[string]*operatorPackage{}, packagesByFile: map[string]nameSet{}}
}

func (c *catalog) add(file string, raw []byte) error {
	o, err := parseObject(raw)
	if err != nil {
		return err
	}
	if c.packagesByFile[file] == nil {
		c.packagesByFile[file] = nameSet{}
	}
	c.packagesByFile[file][o.packageName()] = true
	if o.Schema != schemaPackage && o.Schema != schemaChannel && o.Schema != schemaBundle {
		return nil
	}
	if o.Name == "" || o.packageName() == "" {
		return fmt.Errorf("an %s has no name or no package", o.Schema)
	}
	pkg := c.packages[o.packageName()]
	if pkg == nil {
		pkg = &operatorPackage{name: o.packageName(), channels: map[string]*channel{}, bundles: map[string]*bundle{}}
		c.packages[pkg.name] = pkg
	}
	if err := pkg.add(o); err != nil && pkg.firstError == nil {
		pkg.firstError = fmt.Errorf("%s: %s %s: %w", file, o.Schema, o.Name, err)
	}
	return nil
}

func (pkg *operatorPackage) add(o object) (err error) {
	var repeated bool
	switch o.Schema {
	case schemaPackage:
		repeated, pkg.declared, pkg.defaultChannel = pkg.declared, true, o.DefaultChannel
	case schemaChannel:
		repeated = pkg.channels[o.Name] != nil
		pkg.channels[o.Name] = &channel{pkg: pkg, name: o.Name, entries: o.Entries}
	default:
		repeated = pkg.bundles[o.Name] != nil
		b := &bundle{pkg: pkg, name: o.Name}
		pkg.bundles[o.Name], err = b, b.readProperties(o)
	}
	if repeated {
		return errors.New("it is in the catalog twice")
	}
	return err
}

func (b *bundle) readProperties(o object) error {
	versioned := false
	for _, property := range o.Properties {
		var err error
		switch property.Type {
		case "olm.package":
			var value struct{ Version string }
			if err = json.Unmarshal(property.Value, &value); err == nil {
				b.version, err = semver.Parse(value.Version)
			}
			versioned = true
		case "olm.gvk":
			var provided api
			err = json.Unmarshal(property.Value, &provided)
			b.provides = append(b.provides, provided)
		case "olm.package.required", "olm.gvk.required", "olm.constraint":
			var r requirement
			r, err = parseRequirement(property.Type, property.Value)
			b.requires = append(b.requires, r)
		}
		if err != nil {
			return fmt.Errorf("property %s: %w", property.Type, err)
		}
	}
	if !versioned {
		return errors.New("it has no olm.package property")
	}
	return nil
}

// validate checks the package as opm does, and finds the head of each channel.
func (pkg *operatorPackage) validate() error {
	switch {
	case pkg.firstError != nil:
		return pkg.firstError
	case !pkg.declared:
		return errors.New("it has no olm.package object")
	case pkg.channels[pkg.defaultChannel] == nil:
		return fmt.Errorf("its default channel %q does not exist", pkg.defaultChannel)
	}
	for _, c := range pkg.sortedChannels() {
		if err := c.validate(); err != nil {
			return fmt.Errorf("channel %s: %w", c.name, err)
		}
	}
	return nil
}

// versionOf returns a bundle's version. Of one that the catalog does not have, it reads the name, which by convention
// is PACKAGE.vVERSION; failing that, the version is zero.
func (pkg *operatorPackage) versionOf(name string) semver.Version {
	if b := pkg.bundles[name]; b != nil {
		return b.version
	}
	_, text, _ := strings.Cut(name, ".")
	version, _ := semver.ParseTolerant(text)
	return version
}

func (pkg *operatorPackage) sortedChannels() []*channel {
	return slices.SortedFunc(maps.Values(pkg.channels), compareChannels)
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
