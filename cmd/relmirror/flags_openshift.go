package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/spf13/pflag"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/config"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/olm"
)

func (a *app) releaseFlags(f *pflag.FlagSet) {
	defer section(f, "OpenShift releases")()
	s := &a.settings
	a.setting(f, "release", "include the OpenShift release image `REF` and all its components (repeatable)", func(value string) error {
		ref, err := payload.ParseRef(value)
		if err != nil {
			return err
		}
		release := config.Release{Release: ref, Origin: payload.Origin{File: "--release"}}
		s.Releases = append(s.Releases, release)
		return release.Validate()
	})
	a.setting(f, "release-key", "require OpenShift releases to be signed by the OpenPGP public key in `FILE` (repeatable: a signature by any one of the keys is enough)", replaceList(&s.ReleaseKeys))
	a.setting(f, "signature-store", "download OpenShift release signatures from `URL` instead of the addresses in the release image (repeatable)", replaceList(&s.SignatureStores))
	a.setting(f, "update-graph", "look up the versions of OpenShift channels in the update service at `URL`", setTo(&s.UpdateGraph))
	a.boolSetting(f, "no-boot-images", "do not copy an OpenShift release's KubeVirt boot disk images", &s.NoBootImages)
	a.boolSetting(f, "graph", "also build the graph image that the OpenShift Update Service needs, and write an UpdateService object for it", &s.Graph)
	a.setting(f, "graph-data", "build the graph image from the archive at this `URL` or path, not from Red Hat's", setTo(&s.GraphData))
	a.setting(f, "graph-base-image", "build the graph image on the image `REF`, not on ubi9/ubi", setTo(&s.GraphBaseImage))
}

// catalogFlags are read in order: each narrows the catalog, package or channel before it.
func (a *app) catalogFlags(f *pflag.FlagSet) {
	defer section(f, "Operator catalogs")()
	c := &catalogBuilder{catalogs: &a.settings.Catalogs}
	a.setting(f, "catalog", "include operators from the catalog image `REF`, or from the OCI layout oci://DIR (repeatable)", c.addCatalog)
	a.setting(f, "package", "include only the operator `NAME` from the preceding --catalog (repeatable)", commaSeparated(c.addPackage))
	a.setting(f, "channel", "include only the channel `NAME` of the preceding --package (repeatable)", commaSeparated(c.addChannel))
	a.setting(f, "min-version", "include every bundle from `VERSION` up, for the preceding --package or --channel",
		c.setVersion(func(lowest, _ *string) *string { return lowest }))
	a.setting(f, "max-version", "include every bundle up to `VERSION`, for the preceding --package or --channel",
		c.setVersion(func(_, highest *string) *string { return highest }))
	a.setting(f, "bundles", "`WHICH` bundles of the preceding --catalog to include when no version is given: heads (the newest of each channel; default) or all", c.setBundles)
	completeWith(f, "bundles", "heads", "all")
	f.VarPF(&setting{app: a, name: "skip-samples", kind: "bool", apply: c.setSkipSamples}, "skip-samples", "",
		"in every catalog, leave out the images that only an operator's samples (alm-examples) and description name").NoOptDefVal = "true"
}

type catalogBuilder struct {
	catalogs *[]config.Catalog
	// catalog and pkg are the last ones named. A catalog of the configuration file counts if it is the only one.
	catalog     *config.Catalog
	pkg         *olm.Package
	skipSamples bool
}

func (c *catalogBuilder) addCatalog(value string) (err error) {
	catalog := config.Catalog{Selection: olm.Selection{SkipSamples: c.skipSamples}, Origin: payload.Origin{File: "--catalog"}}
	if dir, ok := config.CatalogDirectory(value); ok {
		catalog.Directory = dir
		err = catalog.Validate()
	} else {
		catalog.Catalog, err = payload.ParseRef(value)
	}
	*c.catalogs = append(*c.catalogs, catalog)
	c.catalog, c.pkg = &(*c.catalogs)[len(*c.catalogs)-1], nil
	return err
}

func (c *catalogBuilder) needCatalog() error {
	if c.catalog == nil && len(*c.catalogs) == 1 {
		c.catalog = &(*c.catalogs)[0]
	}
	if c.catalog == nil {
		return errors.New("put it after the --catalog that it applies to")
	}
	return nil
}

func (c *catalogBuilder) setBundles(value string) error {
	if err := errors.Join(c.needCatalog(), oneOf(new(string), "heads", "all")(value)); err != nil {
		return err
	}
	c.catalog.Full = value == "all"
	return nil
}

// setSkipSamples applies to the catalogs before the flag, and to those after it.
func (c *catalogBuilder) setSkipSamples(value string) (err error) {
	if c.skipSamples, err = strconv.ParseBool(value); err != nil {
		return errors.New("use true or false")
	}
	for i := range *c.catalogs {
		(*c.catalogs)[i].SkipSamples = c.skipSamples
	}
	return nil
}

func (c *catalogBuilder) addPackage(name string) error {
	if err := c.needCatalog(); err != nil {
		return err
	}
	c.catalog.Packages = append(c.catalog.Packages, olm.Package{Name: name})
	c.pkg = &c.catalog.Packages[len(c.catalog.Packages)-1]
	return c.pkg.Validate()
}

var errNoPackage = errors.New("put it after the --package that it applies to")

func (c *catalogBuilder) addChannel(name string) error {
	if c.pkg == nil {
		return fmt.Errorf("%w; to mirror a channel of OpenShift itself, write releases: [{channel: %s}] in relmirror.yaml", errNoPackage, name)
	}
	c.pkg.Channels = append(c.pkg.Channels, olm.Channel{Name: name})
	return c.pkg.Validate()
}

func (c *catalogBuilder) setVersion(end func(lowest, highest *string) *string) func(string) error {
	return func(version string) error {
		if c.pkg == nil {
			return errNoPackage
		}
		target := end(&c.pkg.MinVersion, &c.pkg.MaxVersion)
		if n := len(c.pkg.Channels); n > 0 {
			target = end(&c.pkg.Channels[n-1].MinVersion, &c.pkg.Channels[n-1].MaxVersion)
		}
		*target = version
		return c.pkg.Validate()
	}
}

// deepFlag takes its optional pattern after "=", or from the next argument if no file has that name.
func (a *app) deepFlag(f *pflag.FlagSet) {
	bare := strconv.FormatBool(true)
	flag := &setting{app: a, name: "deep", kind: "string"}
	var next []int
	flag.apply = func(value string) error {
		at := next[0]
		next = next[1:]
		if arg := f.Arg(at); value == bare && arg != "" && arg != "-" && !a.patternArgs[at] {
			if _, err := os.Lstat(arg); err != nil {
				a.patternArgs[at], value = true, arg
			}
		}
		return appendTo(&a.settings.Deep)(value)
	}
	a.patternArgs = map[int]bool{}
	f.Func("deep", "also search operators' binaries for the images that they start; with a `PATTERN`, search the images that match it (repeatable)", func(value string) error {
		next = append(next, f.NArg())
		return flag.Set(value)
	})
	f.Lookup("deep").NoOptDefVal = bare
	a.boolSetting(f, "no-deep", "never search an operator's binary, even if the images that it starts are unknown", &a.settings.NoDeep)
}
