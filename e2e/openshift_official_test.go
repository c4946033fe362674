//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

const (
	officialComponents = "quay.io/openshift-release-dev/ocp-v4.0-art-dev"
	officialRelease    = officialRepository + ":4.20.0-x86_64"
)

// componentVersions are the labels from which oc fills in the versions that the manifests ask for.
var componentVersions = map[string]string{"hyperkube": "kubernetes=1.33.5", "rhel-coreos": "machine-os=9.6.0"}

// readOperator returns the files of an operator's image, and the components that its manifests name.
func (o *ocpLab) readOperator(dir string) (files map[string]string, components []string) {
	entries, err := os.ReadDir(dir)
	o.check(err)
	files = map[string]string{"manifests/": ""}
	for _, entry := range entries {
		files["manifests/"+entry.Name()] = o.Read(filepath.Join(dir, entry.Name()))
	}
	var references struct {
		Spec struct{ Tags []struct{ Name string } }
	}
	o.check(yaml.Unmarshal([]byte(files["manifests/image-references"]), &references))
	for _, tag := range references.Spec.Tags {
		components = append(components, tag.Name)
	}
	return files, components
}

// buildOfficialRelease has oc make a payload of the operators in dir, which has a folder of manifests for each.
func (o *ocpLab) buildOfficialRelease(dir string) {
	entries, err := os.ReadDir(dir)
	o.check(err)
	images := map[string]lab.Image{"cluster-version-operator": {}}
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		files, components := o.readOperator(filepath.Join(dir, entry.Name()))
		images[entry.Name()] = lab.Image{Files: files, Labels: map[string]string{"io.openshift.release.operator": "true"}}
		for _, name := range components {
			if _, isOperator := images[name]; !isOperator {
				images[name] = lab.Image{}
			}
		}
	}
	args := []string{"adm", "release", "new", "--name", "4.20.0", "--to-image", officialRelease}
	for name, image := range images {
		image.Docker, image.Layers = true, []lab.Blob{lab.FileLayer(map[string]string{"name": name})}
		if versions := componentVersions[name]; versions != "" {
			image.Labels = map[string]string{"io.openshift.build.versions": versions}
		}
		args = append(args, name+"="+o.Upstream.PutUntagged(officialComponents, lab.NewImage(image)))
	}
	o.Program("oc", args...)
}

// TestAnOfficialPayloadMirrors needs PAYLOAD, a directory with a folder of manifests for each of Red Hat's operators.
func TestAnOfficialPayloadMirrors(t *testing.T) {
	dir := os.Getenv("PAYLOAD")
	if dir == "" {
		t.Skip("PAYLOAD is not set")
	}
	o := newOCPLab(t)
	o.buildOfficialRelease(dir)
	release := officialRepository + "@" + o.Upstream.Digest(officialRelease).String()
	o.Program("oc", "adm", "release", "extract", "--from", release, "--to", "upstream")
	run := func(args ...string) {
		stderr := o.Want(0, args...).Stderr
		t.Logf("%s:\n%s", args, stderr)
		if n := strings.Count(stderr, "relmirror: warning: "); n > 3 {
			t.Errorf("%d warnings", n)
		}
	}
	readBack := func(out string) {
		idms := "--idms-file=" + out + "/config/openshift/idms.yaml"
		o.contains(o.Read(out+"/config/openshift/idms.yaml"), "!NeverContactSource")
		o.Program("oc", "adm", "release", "extract", idms, "--from", release, "--to", out+"-extracted")
		o.check(cli.CompareTrees(o.Path("upstream"), o.Path(out+"-extracted")))
		components := 0
		for word := range strings.FieldsSeq(o.Program("oc", "adm", "release", "info", idms, "--pullspecs", release).Stdout) {
			if strings.HasPrefix(word, officialComponents+"@") {
				components++
				o.check(o.mirror.AllWhole(strings.Replace(word, "quay.io", "mirror.test", 1)))
			}
		}
		if components == 0 {
			t.Error("oc lists no component")
		}
	}

	run("sync", "--release", officialRelease, "--to", "mirror.test", "--out", "direct")
	run("pack", "--release", officialRelease, "--media", "disk")
	o.Upstream.Stop()
	if o.StartProgram("oc", "adm", "release", "info", release).Wait().Code == 0 {
		t.Fatal("oc read the release without our mirror set")
	}
	readBack("direct")

	o.mirror = o.Mirror(t, lab.MirrorOptions{})
	run("sync", "--media", "disk", "--to", "mirror.test", "--out", "carried")
	readBack("carried")
	o.check(cli.CompareTrees(o.Path("direct"), o.Path("carried")))
}
