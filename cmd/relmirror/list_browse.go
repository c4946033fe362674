package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/config"
	"github.com/relmirror/relmirror/cmd/relmirror/internal/ui"
	"github.com/relmirror/relmirror/mirror/release"
)

// browseFlags make list show what upstream offers, in place of the images of a release.
type browseFlags struct {
	packages     bool
	channels     []string
	architecture string
}

// namesReleaseChannel reports whether --channel is an OpenShift channel, since no package is there for it to narrow.
func namesReleaseChannel(f *pflag.FlagSet) bool {
	given := func(name string) bool { return f.Changed(name) || os.Getenv(envName(name)) != "" }
	return f.Changed("channel") && !given("package") && !given("catalog")
}

func (b *browseFlags) asked(f *pflag.FlagSet) bool { return b.packages || namesReleaseChannel(f) }

func (a *app) addBrowseFlags(f *pflag.FlagSet, b *browseFlags) {
	f.BoolVar(&b.packages, "packages", false, "instead of images, list each catalog's packages, their channels and the newest bundle of each")
	f.StringVar(&b.architecture, "architecture", "", "list a channel's OpenShift versions for `ARCH`, such as arm64 or multi (default amd64)")
	withoutVariable(f, "packages")
	channel := f.Lookup("channel")
	channel.Usage += "; with no --catalog, list the OpenShift versions in that channel"
	flag := channel.Value.(*setting)
	narrowPackage := flag.apply
	flag.apply = func(value string) error {
		if namesReleaseChannel(f) {
			return commaSeparated(appendTo(&b.channels))(value)
		}
		return narrowPackage(value)
	}
}

func (a *app) browseTask(b *browseFlags, args []string) task[release.BrowseResult] {
	return task[release.BrowseResult]{
		do: func(ctx context.Context, env release.Env) (*release.BrowseResult, error) {
			switch {
			case len(args) > 0:
				return nil, config.Usagef("--packages and --channel list what upstream offers, and read no source: leave %s out", args[0])
			case b.packages && len(a.settings.Catalogs) == 0:
				return nil, config.Usagef("--packages lists the operators of a catalog: name one with --catalog REF")
			}
			opts := release.BrowseOptions{Env: env}
			for _, c := range a.settings.Catalogs {
				if b.packages {
					opts.Catalogs = append(opts.Catalogs, release.Catalog(c))
				}
			}
			for _, name := range b.channels {
				opts.Channels = append(opts.Channels, config.Release{Channel: name, Architecture: b.architecture}.InChannel(a.settings.UpdateGraph))
			}
			return release.Browse(ctx, opts)
		},
		print: func(w io.Writer, offered *release.BrowseResult) {
			if a.output == formatName {
				printOfferedNames(w, offered)
				return
			}
			a.printPackages(w, offered)
			var rows [][]string
			for _, r := range offered.Releases {
				rows = append(rows, []string{r.Channel, r.Version, r.Image.String()})
			}
			ui.Table(w, []string{"CHANNEL", "VERSION", "IMAGE"}, rows)
		},
	}
}

func printOfferedNames(w io.Writer, offered *release.BrowseResult) {
	for _, listing := range offered.Catalogs {
		for _, pkg := range listing.Packages {
			fmt.Fprintln(w, ui.Printable(pkg.Name))
		}
	}
	for _, r := range offered.Releases {
		fmt.Fprintln(w, r.Image)
	}
}

// printPackages prints a table for each catalog. It shows every version of the packages that were asked for by name.
func (a *app) printPackages(w io.Writer, offered *release.BrowseResult) {
	for i, listing := range offered.Catalogs {
		var rows [][]string
		for _, pkg := range listing.Packages {
			for _, c := range pkg.Channels {
				isDefault, versions := "", c.Versions
				if c.Name == pkg.DefaultChannel {
					isDefault = "default"
				}
				if n := len(versions); n > 2 && len(a.settings.Catalogs[i].Packages) == 0 {
					versions = []string{versions[0] + ".." + versions[n-1]}
				}
				rows = append(rows, []string{pkg.Name, c.Name, isDefault, c.Head, strings.Join(versions, ",")})
			}
		}
		if i > 0 {
			fmt.Fprintln(w)
		}
		if len(offered.Catalogs) > 1 {
			fmt.Fprintf(w, "%s:\n", listing.Catalog)
		}
		ui.Table(w, []string{"PACKAGE", "CHANNEL", "DEFAULT", "HEAD", "VERSIONS"}, rows)
	}
}
