package main

import (
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/config"
	"github.com/relmirror/relmirror/payload"
)

// The groups in this file give a flag one name and one meaning in every command that has it.

func (a *app) displayFlags(f *pflag.FlagSet) {
	f.StringArrayVarP(&a.configFiles, "config", "c", nil, "read settings from this `FILE`: a relmirror.yaml, or oc-mirror's ImageSetConfiguration (repeatable: the files merge)")
	f.BoolVarP(&a.display.Verbose, "verbose", "v", false, "show each request and every note")
	f.BoolVarP(&a.display.Quiet, "quiet", "q", false, "show only warnings and errors")
	f.Func("log-format", "`FORMAT` of the messages on standard error: text (default) or json", func(value string) error {
		a.display.JSON = value == "json"
		return oneOf(new(string), "text", "json")(value)
	})
	completeWith(f, "log-format", "text", "json")
}

// outputFlag offers table, json and any further formats.
func (a *app) outputFlag(f *pflag.FlagSet, more ...outputFormat) {
	usage := "`FORMAT` of the result: table (default), json"
	for _, format := range more {
		usage += ", " + string(format)
	}
	formats := append([]outputFormat{formatTable, formatJSON}, more...)
	f.FuncP("output", "o", usage, oneOf(&a.output, formats...))
	completeWith(f, "output", formats...)
}

// copyOutputFlag is outputFlag for the commands that copy, which print their table only if -o asks for it.
func (a *app) copyOutputFlag(f *pflag.FlagSet) {
	a.outputFlag(f)
	f.Lookup("output").Usage = "print each image's outcome in this `FORMAT`: table (as --dry-run does) or json"
}

// addSources takes a command's arguments as sources.
func (a *app) addSources(args []string) {
	a.pending = append(a.pending, func() error {
		for i, arg := range args {
			if !a.patternArgs[i] {
				a.settings.Sources = append(a.settings.Sources, config.Path(arg))
			}
		}
		return nil
	})
}

func (a *app) sourceFlags(f *pflag.FlagSet) {
	a.namedSourceFlags(f)
	a.scanFlags(f)
	a.helmFlags(f)
	a.valuesForFlag(f)
	a.releaseFlags(f)
	a.catalogFlags(f)
	a.clusterFlags(f)
	a.accessFlags(f)
}

func (a *app) namedSourceFlags(f *pflag.FlagSet) {
	defer section(f, "Sources")()
	s := &a.settings
	a.setting(f, "image", "include the image `REF` (repeatable)", commaSeparated(func(value string) error {
		ref, err := payload.ParseRef(value)
		if err == nil {
			s.Images = append(s.Images, config.Image{Ref: ref, Origin: payload.Origin{File: "--image"}})
		}
		return err
	}))
	a.setting(f, "chart", "include this Helm `CHART`: oci://HOST/PATH[:VERSION], https://REPO/NAME[:VERSION] or a path (repeatable)", appendTo(&s.Charts))
	a.setting(f, "from", "use the release in this `LOCK` file or release record, and read its images from the mirror that it was copied to", setTo(&s.From))
	a.setting(f, "lock", "use the digests in this `LOCK` file or release record instead of looking tags up again", setTo(&s.Lock))
	a.setting(f, "repo", "read a git repository that the sources refer to from a local checkout: `URL=DIR` (repeatable)", appendTo(&s.Repos))
	a.boolSetting(f, "offline", "do not download the charts, artifacts and URLs that the sources refer to", &s.Offline)
	a.deepFlag(f)
	a.setting(f, "source-mirror", "pull an upstream registry's images through a `CACHE`: UPSTREAM=HOST[/PATH] (repeatable)", appendTo(&s.SourceMirrors))
}

func (a *app) helmFlags(f *pflag.FlagSet) {
	defer section(f, "Helm charts")()
	h := &a.settings.Helm
	a.setting(f, "values", "render charts with this values `FILE` (repeatable)", appendTo(&h.Values))
	a.setting(f, "set", "render charts with `KEY=VALUE`, as helm does (repeatable)", appendTo(&h.Set))
	a.setting(f, "kube-version", "render charts for this Kubernetes `VERSION`", setTo(&h.KubeVersion))
	a.setting(f, "api-versions", "render charts as if the cluster had this `API` (repeatable)", commaSeparated(appendTo(&h.APIVersions)))
	a.setting(f, "max-render-time", "time limit for rendering one chart (`DURATION`, default 60s)", setTo(&a.settings.Limits.RenderTime))
	a.setting(f, "max-render-memory", "memory limit for rendering one chart (`SIZE`, default 1GiB)", setTo(&a.settings.Limits.RenderMemory))
}

func (a *app) valuesForFlag(f *pflag.FlagSet) {
	defer section(f, "Helm charts")()
	a.setting(f, "values-for", "render one chart or Helm release with a values file: `NAME=FILE` (repeatable)", a.settings.AddValuesFor)
}

func (a *app) scanFlags(f *pflag.FlagSet) {
	defer section(f, "Finding images")()
	s := &a.settings
	a.setting(f, "var", "give a value to a placeholder in image references, such as ${TAG}: `NAME=VALUE` (repeatable)", func(pair string) error {
		name, value, ok := strings.Cut(pair, "=")
		if !ok || name == "" {
			return fmt.Errorf("%q is not NAME=VALUE", pair)
		}
		if s.Vars == nil {
			s.Vars = map[string]string{}
		}
		s.Vars[name] = value
		return nil
	})
	a.setting(f, "exclude", "leave out the images that match `PATTERN`: a name, a prefix, or one with * (repeatable)", commaSeparated(appendTo(&s.Exclude)))
	a.boolSetting(f, "allow-unresolved", "continue even if an image reference has a placeholder with no value; that image is not mirrored", &s.AllowUnresolved)
	a.setting(f, "max-file-size", "size limit for one source file (`SIZE`, default 256MiB)", setTo(&s.Limits.FileSize))
	a.setting(f, "max-depth", "limit on how deeply documents are nested in strings, such as YAML in a ConfigMap (`N`, default 16)", setTo(&s.Limits.Depth))
	a.setting(f, "max-decoded-size", "size limit for one base64 or gzip value after decoding (`SIZE`, default 256MiB)", setTo(&s.Limits.DecodedSize))
	a.setting(f, "max-parse-memory", "memory limit for parsing one file (`SIZE`, default 1GiB)", setTo(&s.Limits.ParseMemory))
}

func (a *app) accessFlags(f *pflag.FlagSet) {
	defer section(f, "Registries")()
	s := &a.settings
	a.setting(f, "authfile", "look for registry credentials in this `FILE` first: a Docker config.json, a Podman auth.json or a pull secret (repeatable)", replaceList(&s.AuthFiles))
	a.setting(f, "ca-file", "also trust the certificates in this PEM `FILE` (repeatable)", appendTo(&s.CAFiles))
	a.setting(f, "cert-dir", "read CAs and client certificates from `DIR`/HOST/ (repeatable)", appendTo(&s.CertDirs))
	a.setting(f, "plain-http", "reach `HOST` without TLS (repeatable; loopback needs no flag)", commaSeparated(appendTo(&s.PlainHTTP)))
	a.setting(f, "wait", "wait this long for a registry that goes away during the run or keeps answering 429 Too Many Requests (`DURATION`, default 10m)", func(value string) error {
		s.Wait = new(config.Duration)
		return setTo(s.Wait)(value)
	})
	a.setting(f, "max-manifest-size", "size limit for one image manifest (`SIZE`, default 16MiB)", setTo(&s.Limits.ManifestSize))
}

func (a *app) toFlag(f *pflag.FlagSet) {
	a.setting(f, "to", "the mirror, as `HOST[/PATH]`", setTo(&a.settings.To))
}

func (a *app) nameFlag(f *pflag.FlagSet) {
	a.setting(f, "name", "`NAME` that tells this release from others in the mirror; it is used in release records, generated cluster objects and the keep tags that protect images from garbage collection (default \"default\")", setTo(&a.settings.Name))
}

func (a *app) layoutFlag(f *pflag.FlagSet) {
	a.setting(f, "layout", "`LAYOUT` of repository names in the mirror: path (default), host, flat or oc-mirror", setTo(&a.settings.Layout))
	completeWith(f, "layout", payload.LayoutPath, payload.LayoutHost, payload.LayoutFlat, payload.LayoutOCMirror)
}

// emitFlags shape the manifests and configuration that a command writes.
func (a *app) emitFlags(f *pflag.FlagSet) {
	s := &a.settings
	a.layoutFlag(f)
	a.nameFlag(f)
	a.setting(f, "pin", "how to write image references in the output (`MODE`): both (name:tag@digest, default), digest or tag", setTo(&s.Pin))
	completeWith(f, "pin", payload.PinBoth, payload.PinDigest, payload.PinTag)
	a.nodeFlags(f)
}

// nodeFlags shape the node configuration.
func (a *app) nodeFlags(f *pflag.FlagSet) {
	a.setting(f, "nodes", "write configuration, and print its notes, only for nodes of this `KIND`: openshift, containerd, crio, k3s, talos or docker (repeatable)",
		commaSeparated(replaceList(&a.settings.Nodes)))
	completeWith(f, "nodes", payload.NodesOpenShift, payload.NodesContainerd, payload.NodesCRIO, payload.NodesK3s, payload.NodesTalos, payload.NodesDocker)
	a.boolSetting(f, "allow-fallback", "let nodes try upstream when the mirror lacks an image", &a.settings.AllowFallback)
}

// resolveFlags decide what belongs to each image.
func (a *app) resolveFlags(f *pflag.FlagSet) {
	s := &a.settings
	a.setting(f, "platform", "copy only this `PLATFORM`, such as linux/amd64; images named by digest keep all platforms (repeatable)", commaSeparated(replaceList(&s.Platforms)))
	a.boolSetting(f, "no-attachments", "do not copy signatures, attestations and SBOMs", &s.NoAttachments)
	a.signatureFlags(f)
}

func (a *app) transferFlags(f *pflag.FlagSet) {
	s := &a.settings
	a.setting(f, "jobs", "run at most `N` transfers at once", setTo(&s.Jobs))
	a.setting(f, "limit-rate", "transfer at most `SIZE` per second, such as 10MB", setTo(&s.LimitRate))
}
