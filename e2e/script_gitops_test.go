package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/rogpeppe/go-internal/testscript"
	"sigs.k8s.io/yaml"

	"github.com/relmirror/relmirror/e2e/internal/lab"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/helm"
)

func init() {
	scriptCommands["publish"] = scriptPublish
	scriptCommands["installs"] = scriptInstalls
}

// A website serves files and chart repositories on any hosts of a lab.
type website struct {
	lab     *lab.Lab
	servers map[string]*lab.Server
	// files are by "host/path". charts has each repository's entries, by the name of its index.
	files  sync.Map
	charts map[string]map[string][]map[string]any
}

func newWebsite(l *lab.Lab) *website {
	return &website{lab: l, servers: map[string]*lab.Server{}, charts: map[string]map[string][]map[string]any{}}
}

func (w *website) ServeHTTP(reply http.ResponseWriter, r *http.Request) {
	if data, found := w.files.Load(r.Host + r.URL.Path); found {
		_, _ = reply.Write(data.([]byte))
	} else {
		http.NotFound(reply, r)
	}
}

func (w *website) putFile(address string, data []byte) error {
	parsed, err := url.Parse(address)
	if err != nil {
		return err
	}
	w.files.Store(parsed.Host+parsed.Path, data)
	if w.servers[parsed.Host] == nil {
		w.servers[parsed.Host], err = w.lab.Serve(parsed.Host, w)
	}
	return err
}

// putChart adds the chart in dir to a repository, whose address starts with https:// or oci://.
func (w *website) putChart(dir, repository string) error {
	chart, err := helm.Load(context.Background(), dir, payload.Limits{})
	if err != nil {
		return err
	}
	if registry, isOCI := strings.CutPrefix(repository, "oci://"); isOCI {
		config := lab.NewBlob("application/vnd.cncf.helm.config.v1+json", fmt.Appendf(nil, `{"apiVersion":"v2","name":%q,"version":%q}`, chart.Name, chart.Source.Tag))
		layer := lab.NewBlob("application/vnd.cncf.helm.chart.content.v1.tar+gzip", chart.Archive)
		const mediaType = "application/vnd.oci.image.manifest.v1+json"
		manifest, err := yaml.Marshal(map[string]any{"schemaVersion": 2, "mediaType": mediaType, "config": config.Descriptor, "layers": []any{layer.Descriptor}})
		if err == nil {
			manifest, err = yaml.YAMLToJSON(manifest)
		}
		w.lab.Upstream.Put(registry+"/"+chart.Name+":"+chart.Source.Tag, lab.RawManifest(mediaType, manifest, config, layer))
		return err
	}
	file := chart.Name + "-" + chart.Source.Tag + ".tgz"
	if w.charts[repository] == nil {
		w.charts[repository] = map[string][]map[string]any{}
	}
	entries := w.charts[repository]
	entries[chart.Name] = append(entries[chart.Name], map[string]any{"apiVersion": "v2", "name": chart.Name, "version": chart.Source.Tag, "urls": []string{file}})
	index, err := yaml.Marshal(map[string]any{"apiVersion": "v1", "entries": entries})
	if err == nil {
		err = w.putFile(repository+"/index.yaml", index)
	}
	if err != nil {
		return err
	}
	return w.putFile(repository+"/"+file, chart.Archive)
}

// putFolder pushes the files in dir as "flux push artifact" does.
func (w *website) putFolder(dir, ref string) error {
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipped)
	for _, step := range []func() error{func() error { return archive.AddFS(os.DirFS(dir)) }, archive.Close, zipped.Close} {
		if err := step(); err != nil {
			return err
		}
	}
	w.lab.Upstream.Put(ref, lab.NewArtifact("application/vnd.cncf.flux.config.v1+json", nil, lab.NewBlob("application/vnd.cncf.flux.content.v1.tar+gzip", packed.Bytes())))
	return nil
}

// websites has one for each script's world.
var websites sync.Map

func scriptPublish(ts *testscript.TestScript, neg bool, args []string) {
	const usage = "publish chart DIR REPOSITORY | publish file FILE URL | publish folder DIR REF | publish stop"
	wantUsage(ts, !neg && (len(args) == 3 || slices.Equal(args, []string{"stop"})), usage)
	stored, _ := websites.LoadOrStore(worldOf(ts), newWebsite(worldOf(ts).Lab))
	switch site := stored.(*website); args[0] {
	case "chart":
		ts.Check(site.putChart(ts.MkAbs(args[1]), args[2]))
	case "file":
		ts.Check(site.putFile(args[2], []byte(ts.ReadFile(args[1]))))
	case "folder":
		ts.Check(site.putFolder(ts.MkAbs(args[1]), args[2]))
	case "stop":
		for _, server := range site.servers {
			server.Stop()
		}
	default:
		wantUsage(ts, false, usage)
	}
}

// A helmInstall is a chart that a controller would install.
type helmInstall struct {
	// chart starts with oci://.
	name, chart, version string
	// values are the content of its values files, in order.
	values []string
}

// installReaders read what a controller would install from its objects, which are YAML documents. They share no code
// with relmirror. A test file adds one from an init function.
var installReaders = map[string]func(ts *testscript.TestScript, objects []string) []helmInstall{"flux": fluxInstalls}

var renderedImage = regexp.MustCompile(`(?m)\bimage: *["']?([^\s"',}]+)`)

func scriptInstalls(ts *testscript.TestScript, neg bool, args []string) {
	wantUsage(ts, !neg && len(args) >= 2 && installReaders[args[0]] != nil, "installs CONTROLLER FILE...")
	var objects, lines []string
	for _, file := range args[1:] {
		objects = append(objects, strings.Split(ts.ReadFile(file), "\n---\n")...)
	}
	mirror := worldOf(ts).mirror
	for _, install := range installReaders[args[0]](ts, objects) {
		if !strings.HasPrefix(install.chart, "oci://"+ts.Getenv("MIRROR")+"/") {
			ts.Fatalf("%s comes from %s", install.name, install.chart)
		}
		command := []string{"template", install.name, install.chart, "--version", install.version}
		for i, values := range install.values {
			file := ts.MkAbs(fmt.Sprintf("installs-values-%d.yaml", i))
			ts.Check(os.WriteFile(file, []byte(values), 0o644))
			command = append(command, "--values", file)
		}
		ts.Check(ts.Exec("helm", command...))
		for _, found := range renderedImage.FindAllStringSubmatch(ts.ReadFile("stdout"), -1) {
			if _, err := mirror.Whole(found[1]); err != nil || !strings.HasPrefix(found[1], ts.Getenv("MIRROR")+"/") {
				ts.Fatalf("%s needs %s, which the mirror does not serve: %v", install.name, found[1], err)
			}
			name, _, _ := strings.Cut(found[1], "@")
			lines = append(lines, install.name+" "+name+"\n")
		}
	}
	slices.Sort(lines)
	fmt.Fprint(ts.Stdout(), strings.Join(slices.Compact(lines), ""))
}

type fluxObject struct {
	Kind     string
	Metadata struct{ Name string }
	Data     map[string]string
	Spec     struct {
		URL, Type string
		Ref       struct{ Tag, Semver string }
		Chart     struct {
			Spec struct {
				Chart, Version string
				SourceRef      struct{ Kind, Name string }
			}
		}
		ChartRef   struct{ Kind, Name string }
		Values     map[string]any
		ValuesFrom []struct{ Kind, Name string }
	}
}

func fluxInstalls(ts *testscript.TestScript, objects []string) (installs []helmInstall) {
	named := map[string]fluxObject{}
	for _, text := range objects {
		var o fluxObject
		ts.Check(yaml.Unmarshal([]byte(text), &o))
		named[path.Join(o.Kind, o.Metadata.Name)] = o
	}
	for _, o := range named {
		if o.Kind != "HelmRelease" {
			continue
		}
		chart := o.Spec.Chart.Spec
		from := named[path.Join(chart.SourceRef.Kind, chart.SourceRef.Name)].Spec
		install := helmInstall{name: o.Metadata.Name, chart: from.URL + "/" + chart.Chart, version: chart.Version}
		if ref := o.Spec.ChartRef; ref.Name != "" {
			from = named[path.Join(ref.Kind, ref.Name)].Spec
			install.chart, install.version = from.URL, from.Ref.Tag+from.Ref.Semver
		} else if from.Type != "oci" {
			ts.Fatalf("the HelmRepository of %s is not of the type oci", install.name)
		}
		for _, ref := range o.Spec.ValuesFrom {
			install.values = append(install.values, named[path.Join(ref.Kind, ref.Name)].Data["values.yaml"])
		}
		values, err := yaml.Marshal(o.Spec.Values)
		ts.Check(err)
		install.values = append(install.values, string(values))
		installs = append(installs, install)
	}
	return installs
}
