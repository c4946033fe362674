package e2e

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

// The stored OpenShift sample is one release in three forms, below openshift/ in a release's folder: media/,
// record/ with the manifest and layers of its release record, and out/, the output folder of its sync.
const (
	sampleRecord = "mirror.test/relmirror-releases:ocp_1"
	// sampleSources name the release, the catalog and the manifests that putOpenShiftSample provides.
	sampleSources = "deploy -c relmirror.yaml --release " + ocpRelease + ":4.20.0-multi --signature-store https://store.test " +
		"--release-key key.gpg --catalog " + operatorIndex + " --package db"
)

// putOpenShiftSample publishes a signed release and a catalog, and writes manifests that use a component.
func (o *ocpLab) putOpenShiftSample() {
	o.serveSignature("store.test", o.putRelease("4.20.0", nil))
	o.Upstream.Put(ocpComponents+":sha256-"+ocpComponent("4.20.0etcd").Digest.Encoded()+".sig", lab.Sample("signature"))
	o.putCatalog()
	o.Write("deploy/pod.yaml", "apiVersion: v1\nkind: Pod\nmetadata: {name: backup}\nspec:\n  containers:\n"+
		"  - {name: etcd, image: 'quay.io/up/etcd:v3'}\n  - {name: debug, image: 'quay.io/up/debug:v1'}\n")
	o.Write("relmirror.yaml", "substitute: {image: quay.io/up/etcd, component: etcd}\nexclude: quay.io/up/debug\n")
}

// storeOpenShiftSample writes the sample to dir.
func (o *ocpLab) storeOpenShiftSample(dir string) {
	o.putOpenShiftSample()
	o.do(0, "pack %s --name ocp --media sample/media", sampleSources)
	o.do(0, "sync %s --name ocp --to mirror.test --publish 1 --out sample/out", sampleSources)
	record, err := o.mirror.Manifest(sampleRecord)
	o.check(err)
	o.Write("sample/record/manifest.json", string(record.Body))
	type layer struct {
		Digest      string
		Annotations map[string]string
	}
	for _, layer := range parseJSON[struct{ Layers []layer }](o.t, string(record.Body)).Layers {
		content, err := o.mirror.Blob("mirror.test/relmirror-releases@" + layer.Digest)
		o.check(err)
		o.Write("sample/record/"+layer.Annotations["org.opencontainers.image.title"], string(content))
	}
	o.check(os.CopyFS(dir, os.DirFS(o.Path("sample"))))
}

func TestReleasedOpenShiftSampleOpensWhole(t *testing.T) {
	if dir := folderToStore(); dir != "" {
		newOCPLab(t).storeOpenShiftSample(dir + "/openshift")
	} else {
		t.Parallel()
	}
	eachRelease(t, func(t *testing.T, dir string) {
		for name, test := range map[string]func(storedSample){
			"media": storedSample.testMedia, "record": storedSample.testRecord, "lock": storedSample.testLock, "output": storedSample.testOutput,
		} {
			t.Run(name, func(t *testing.T) {
				s := storedSample{newOCPLab(t), "released/" + filepath.Base(dir) + "/openshift/record"}
				s.check(os.CopyFS(s.Path("stored"), os.DirFS(dir+"/openshift")))
				s.Upstream.Stop()
				test(s)
				if n := s.Upstream.Connections(); n > 0 {
					t.Errorf("%d connections to upstream", n)
				}
			})
		}
	})
}

// A storedSample is a lab with no upstream, whose user has a copy of the sample in stored/.
type storedSample struct {
	*ocpLab
	// record is the folder of the record's files, relative to testdata.
	record string
}

// A sampleLock is what the tests read of a lock.
type sampleLock struct {
	Content struct {
		Images   []struct{ Source string }
		Releases []struct{ Signatures [][]byte }
	}
	Placement struct {
		Targets []struct {
			Repository, Digest, KeepTag string
			Tags                        []struct{ Name string }
		}
	}
}

func (s storedSample) lock() sampleLock {
	return parseJSON[sampleLock](s.t, s.Read("stored/out/lock.json"))
}

// importMedia fills mirror.test with the sample's images.
func (s storedSample) importMedia(out string) {
	s.do(0, "sync --media stored/media --name ocp --to mirror.test --out %s", out)
}

func (s storedSample) testMedia() {
	s.do(0, "verify --media stored/media")
	s.importMedia("out")
	s.wantWhole(s.mirror, "out")
}

func (s storedSample) testRecord() {
	s.importMedia("imported")
	putSample(s.t, s.mirror, sampleRecord, s.Read("stored/record/manifest.json"), s.record+"/lock.json", s.record+"/sources.tar")
	if listed := s.do(0, "releases --to mirror.test -o name").Stdout; listed != sampleRecord+"\n" {
		s.t.Errorf("listed %q", listed)
	}
	s.do(0, "verify --lock %s --rehash", sampleRecord)
	s.wantUnchanged(sampleRecord, "imported/lock.json")

	second := s.Mirror(s.t, lab.MirrorOptions{Host: "second.test"})
	s.do(0, "sync --from %s --name ocp --to second.test --out out", sampleRecord)
	s.wantWhole(second, "out")
}

func (s storedSample) testLock() {
	s.importMedia("imported")
	s.do(0, "verify --lock stored/out/lock.json --rehash")
	s.wantUnchanged("stored/out/lock.json", "imported/lock.json")

	second := s.Mirror(s.t, lab.MirrorOptions{Host: "second.test"})
	s.do(0, "sync --from stored/out/lock.json --name ocp --to second.test --out out")
	s.wantImages(second)
	s.wantOpenShiftConfig(second, "out")
}

// testOutput shows that the stored list of files is heeded: what it names is replaced or removed, and nothing else.
func (s storedSample) testOutput() {
	s.check(os.CopyFS(s.Path("out"), os.DirFS(s.Path("stored/out"))))
	s.Write("out/config/notes.txt", "mine")
	s.importMedia("out")
	s.wantWhole(s.mirror, "out")

	s.check(os.CopyFS(s.Path("other"), os.DirFS(s.Path("stored/out"))))
	s.check(s.mirror.Put("mirror.test/own/app:1", lab.Sample("another release")))
	for _, out := range []string{"other", "fresh"} {
		s.Write(out+"/config/notes.txt", "mine")
		s.do(0, "sync --image mirror.test/own/app:1 --to mirror.test/next --out %s", out)
	}
	s.check(cli.CompareTrees(s.Path("other"), s.Path("fresh")))
	s.contains(s.Read("out/config/notes.txt"), "mine")
}

// wantUnchanged wants diff to pair every image of the sample.
func (s storedSample) wantUnchanged(stored, today string) {
	report := s.do(0, "diff %s %s -o json", stored, today).Stdout
	got := parseJSON[struct{ Result struct{ Unchanged int } }](s.t, report).Result.Unchanged
	if want := len(s.lock().Content.Images); got != want {
		s.t.Errorf("want %d unchanged images:\n%s", want, report)
	}
}

// wantWhole wants a mirror and an output folder to hold all that the stored sync gave, but for the mirror's name.
func (s storedSample) wantWhole(mirror *lab.Mirror, out string) {
	s.wantImages(mirror)
	s.wantOpenShiftConfig(mirror, out)
	rename := strings.NewReplacer("mirror.test", mirror.Host).Replace
	wantJSONKept(s.t, "lock", rename(s.Read("stored/out/lock.json")), s.Read(out+"/lock.json"), scalarText)
	for _, name := range parseJSON[struct{ Files []string }](s.t, s.Read("stored/out/.relmirror/files.json")).Files {
		stored, today := rename(s.Read("stored/out/"+name)), s.Read(filepath.Join(out, rename(name)))
		// The text of the configuration may be corrected from one release to the next.
		if !strings.HasPrefix(name, "config/") && name != "lock.json" && today != stored {
			s.t.Errorf("%s was:\n%s\nand is:\n%s", name, stored, today)
		}
	}
}

func (s storedSample) wantImages(mirror *lab.Mirror) {
	var refs []string
	for _, target := range s.lock().Placement.Targets {
		refs = append(refs, target.Repository+":"+target.KeepTag+"@"+target.Digest)
		for _, tag := range target.Tags {
			refs = append(refs, target.Repository+":"+tag.Name+"@"+target.Digest)
		}
	}
	s.check(mirror.AllWhole(refs...))
	tags, err := mirror.Tags(mirror.Host + "/ocp/art")
	s.check(err)
	s.contains(strings.Join(tags, " "), "4.20.0-multi-etcd", ".sig")
}

// wantOpenShiftConfig wants the release's signature and the filtered catalog in the configuration.
func (s storedSample) wantOpenShiftConfig(mirror *lab.Mirror, out string) {
	signature := s.lock().Content.Releases[0].Signatures[0]
	s.contains(s.Read(out+"/config/openshift/signatures.yaml"), base64.StdEncoding.EncodeToString(signature))
	catalog := mirror.Host + "/ops/index"
	s.contains(s.Read(out+"/config/openshift/catalogsources.yaml"), catalog+"@"+mirror.Digest(catalog+":v4.20").String())
}

// scalarText gives a string, a number or a boolean as text, and "" for an object or a list.
func scalarText(value any) string {
	switch value.(type) {
	case map[string]any, []any:
		return ""
	}
	return fmt.Sprint(value)
}
