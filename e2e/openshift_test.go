package e2e

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

const (
	ocpRelease    = "quay.io/ocp/release"
	ocpComponents = "quay.io/ocp/art"
)

// An ocpLab is a lab with a mirror and a user, for tests of releases and catalogs.
type ocpLab struct {
	*lab.Lab
	*cli.User
	t      *testing.T
	mirror *lab.Mirror
}

func newOCPLab(t *testing.T) *ocpLab {
	t.Parallel()
	l := lab.New(t)
	return &ocpLab{Lab: l, User: cli.New(t, l), t: t, mirror: l.Mirror(t, lab.MirrorOptions{})}
}

func (o *ocpLab) check(err error) {
	o.t.Helper()
	if err != nil {
		o.t.Fatal(err)
	}
}

// contains wants each of parts in text, and none of those that begin with "!".
func (o *ocpLab) contains(text string, parts ...string) {
	o.t.Helper()
	for _, part := range parts {
		if part, absent := strings.CutPrefix(part, "!"); strings.Contains(text, part) == absent {
			o.t.Errorf("want %q to be there: %t\n%s", part, !absent, text)
		}
	}
}

func (o *ocpLab) holds(ref string, want lab.Manifest) {
	o.t.Helper()
	if got, err := o.mirror.Whole(ref); err != nil || got != want.Digest {
		o.t.Errorf("%s is %s, want %s: %v", ref, got, want.Digest, err)
	}
}

func ocpComponent(name string) lab.Manifest { return lab.Sample(name, "linux/amd64", "linux/arm64") }

// putRelease publishes a two-platform release with the components cli and etcd.
func (o *ocpLab) putRelease(version string, manifests map[string]string) lab.Manifest {
	var tags []string
	for _, name := range []string{"cli", "etcd"} {
		tags = append(tags, fmt.Sprintf(`{"name": %q, "from": {"kind": "DockerImage", "name": %q}, "annotations": {
			"io.openshift.build.source-location": "https://git.test/%[1]s", "io.openshift.build.commit.id": "c0ffee"}}`,
			name, o.Upstream.PutUntagged(ocpComponents, ocpComponent(version+name))))
	}
	files := map[string]string{"release-manifests/image-references": fmt.Sprintf(
		`{"kind": "ImageStream", "metadata": {"name": %q}, "spec": {"tags": [%s]}}`, version, strings.Join(tags, ","))}
	for name, content := range manifests {
		files["release-manifests/"+name] = content
	}
	return o.Upstream.Put(ocpRelease+":"+version+"-multi", lab.NewIndex(
		lab.NewImage(lab.Image{Files: files}), lab.NewImage(lab.Image{Files: files, Platform: "linux/arm64"})))
}

// serveSignature signs a release with a new key, which it writes to key.gpg.
func (o *ocpLab) serveSignature(host string, release lab.Manifest) []byte {
	// A date in the past keeps a stored signature valid on a machine whose clock is behind this one's.
	config := &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA, Time: func() time.Time { return time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC) }}
	signer, err := openpgp.NewEntity("vendor", "", "", config)
	o.check(err)
	var key, signature bytes.Buffer
	o.check(signer.Serialize(&key))
	o.Write("key.gpg", key.String())
	message, err := openpgp.Sign(&signature, signer, nil, config)
	o.check(err)
	_, err = fmt.Fprintf(message, `{"critical": {"type": "atomic container signature", "image": {"docker-manifest-digest": %q},
		"identity": {"docker-reference": %q}}}`, release.Digest, ocpRelease)
	o.check(err)
	o.check(message.Close())
	mux := http.NewServeMux()
	mux.HandleFunc("/sha256="+release.Digest.Encoded()+"/signature-1", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(signature.Bytes()) })
	_, err = o.Serve(host, mux)
	o.check(err)
	return signature.Bytes()
}

func TestReleaseIsMirroredWholeWithItsSignatures(t *testing.T) {
	o := newOCPLab(t)
	release, etcd := o.putRelease("4.20.0", nil), ocpComponent("4.20.0etcd")
	sigTag := ":sha256-" + etcd.Digest.Encoded() + ".sig"
	sigstore := o.Upstream.Put(ocpComponents+sigTag, lab.Sample("signature"))
	signature := o.serveSignature("store.test", release)
	source := []string{"--release", ocpRelease + ":4.20.0-multi", "--signature-store", "https://store.test", "--release-key", "key.gpg"}

	listed := strings.Join(strings.Fields(o.Want(0, append([]string{"list"}, source...)...).Stdout), " ")
	o.contains(listed, "4.20.0 etcd https://git.test/etcd c0ffee "+ocpComponents+"@"+etcd.Digest.String(), ":4.20.0-multi release")

	o.Want(0, append([]string{"sync", "--to", "mirror.test", "--platform", "linux/amd64", "--ca-file", o.CAFile}, source...)...)
	o.holds("mirror.test/ocp/release:4.20.0-multi", release)
	o.holds("mirror.test/ocp/art:4.20.0-multi-etcd", etcd)
	o.holds("mirror.test/ocp/art"+sigTag, sigstore)
	o.contains(o.Read("relmirror-out/config/openshift/signatures.yaml"), base64.StdEncoding.EncodeToString(signature))
	o.contains(o.Read("relmirror-out/config/install-config.yaml"), "source: "+ocpRelease, "source: "+ocpComponents, "BEGIN CERTIFICATE")
	for _, img := range reportOf(t, o.User, "relmirror-out").Images {
		if len(img.SignedReleases) != 1 || len(img.SignedReleases[0].Keys) != 1 {
			t.Errorf("%s is covered by the signatures of %v", img.Source, img.SignedReleases)
		}
	}

	o.putRelease("4.20.1", nil)
	source[1] = ocpRelease + ":4.20.1-multi"
	o.contains(o.Want(3, append([]string{"sync", "--to", "mirror.test"}, source...)...).Stderr, "the OpenShift release is not verified")
	if o.mirror.Digest("mirror.test/ocp/release:4.20.1-multi") != "" {
		t.Error("a release that lacks the required signature got its tag")
	}
}

func TestForeignImageInAPayload(t *testing.T) {
	o := newOCPLab(t)
	const foreign = "ci.test/tools/debug:v1"
	upstream := o.Upstream.Seed(foreign)
	o.putRelease("4.20.0", map[string]string{"0000_50_debug.yaml": podOf(appliedMetadata, foreign)})
	sync := []string{"sync", "--release", ocpRelease + ":4.20.0-multi", "--to", "mirror.test"}
	stderr := o.Want(3, sync...).Stderr
	o.contains(stderr, "0000_50_debug.yaml:6: "+foreign+": foreign image")

	o.Write("relmirror.yaml", o.suggestion(stderr))
	o.contains(o.Want(0, append(sync, "-c", "relmirror.yaml")...).Stderr, "waived: ", "the OpenShift release is not verified")
	o.holds("mirror.test/tools/debug:v1", upstream)
	o.contains(o.Read("relmirror-out/config/openshift/itms.yaml"), "source: ci.test/tools/debug")
}

// suggestion returns the first setting that a hint says to add.
func (o *ocpLab) suggestion(stderr string) string {
	o.t.Helper()
	_, rest, found := strings.Cut(stderr, "to relmirror.yaml: ")
	if !found {
		o.t.Fatalf("no hint in:\n%s", stderr)
	}
	line, _, _ := strings.Cut(rest, "\n")
	return line + "\n"
}

func TestPlaceholdersAndAllowedSources(t *testing.T) {
	o := newOCPLab(t)
	o.putRelease("4.20.0", nil)
	o.Upstream.Seed("docker.io/library/busybox:1")
	o.Write("operator/image-references", "kind: ImageStream\napiVersion: image.openshift.io/v1\nspec:\n  tags:\n"+
		"  - name: etcd\n    from: {kind: DockerImage, name: 'placeholder.test/openshift:store'}\n")
	o.Write("operator/pod.yaml", "apiVersion: v1\nkind: Pod\nspec:\n  containers:\n  - image: placeholder.test/openshift:store\n"+
		"    args: [--helper-image=placeholder.test/openshift:store]\n  - image: busybox:1\n")
	o.Write("relmirror.yaml", "sources: operator\nreleases: "+ocpRelease+":4.20.0-multi\nallowedSources: quay.io/ocp\nto: mirror.test\n")
	o.contains(o.Want(3, "sync", "-c", "relmirror.yaml").Stderr, "pod.yaml:7: docker.io/library/busybox:1: foreign image: allowedSources", "!store: foreign")

	o.Write("relmirror.yaml", o.Read("relmirror.yaml")+"substitute: [{image: busybox, component: cli}, {image: bussybox, component: cli}]\n")
	o.contains(o.Want(0, "sync", "-c", "relmirror.yaml").Stderr, "rule for bussybox matches no image", "!rule for busybox")
	o.contains(o.Read("relmirror-out/manifests/operator/pod.yaml"), "!placeholder", "!busybox",
		"--helper-image=mirror.test/ocp/art@"+ocpComponent("4.20.0etcd").Digest.String(), ocpComponent("4.20.0cli").Digest.String())
	o.contains(o.Read("relmirror-out/lock.json"), `"image": "placeholder.test/openshift:store"`, `"component": "etcd"`, `"component": "cli"`)
	if asked := o.Upstream.Log().Host("placeholder.test"); len(asked) > 0 {
		t.Errorf("a placeholder was looked up:\n%s", asked)
	}
}

func TestReleasesFromAChannelAndAStream(t *testing.T) {
	o := newOCPLab(t)
	releases := map[string]lab.Manifest{}
	var nodes []string
	for _, version := range []string{"4.20.0", "4.20.1", "4.20.2"} {
		releases[version] = o.putRelease(version, nil)
		nodes = append(nodes, fmt.Sprintf(`{"version": %q, "payload": "%s@%s"}`, version, ocpRelease, releases[version].Digest))
	}
	nightly := o.putRelease("4.21.0-0.nightly-1", nil)
	var requests atomic.Int32
	_, err := o.Serve("updates.test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := `{"edges": [[0, 1], [1, 2], [0, 2]], "nodes": [` + strings.Join(nodes, ",") + "]}"
		if requests.Add(1); r.URL.Path != "/graph" {
			answer = `{"phase": "Accepted", "pullSpec": "` + ocpRelease + `:4.21.0-0.nightly-1-multi"}`
		}
		_, _ = io.WriteString(w, answer)
	}))
	o.check(err)
	o.Write("relmirror.yaml", `to: mirror.test
updateGraph: https://updates.test/graph
releaseController: https://updates.test
releases:
- {channel: stable-4.20, architecture: multi, minVersion: 4.20.0, shortestPath: true}
- nightly: 4.21.0-0.nightly-multi
`)
	o.Want(0, "sync", "-c", "relmirror.yaml")
	o.holds("mirror.test/ocp/release:4.20.0-multi", releases["4.20.0"])
	o.holds("mirror.test/ocp/art:4.20.2-multi-cli", ocpComponent("4.20.2cli"))
	o.holds("mirror.test/ocp/release:4.21.0-0.nightly-1-multi", nightly)
	o.contains(o.Read("relmirror-out/mapping.txt"), "!4.20.1")

	o.Want(0, "sync", "-c", "relmirror.yaml", "--lock", "relmirror-out/lock.json", "--out", "again")
	o.check(cli.CompareTrees(o.Path("relmirror-out"), o.Path("again")))
	if requests.Load() != 2 {
		t.Errorf("%d requests for releases; a run from a lock should make none", requests.Load())
	}
}

func TestImageSetChannelsAreJoined(t *testing.T) {
	o := newOCPLab(t)
	node := func(version string) string {
		return fmt.Sprintf(`{"version": %q, "payload": "%s@%s"}`, version, ocpRelease, o.putRelease(version, nil).Digest)
	}
	graphs := map[string]string{
		"stable-4.18": `{"nodes": [` + node("4.18.0") + `]}`,
		"stable-4.19": `{"nodes": [` + node("4.18.0") + "," + node("4.19.0") + `], "edges": [[0, 1]]}`,
		"stable-4.20": `{"nodes": [` + node("4.19.0") + "," + node("4.20.0") + `], "edges": [[0, 1]]}`,
		"stable-5.1":  `{"nodes": [` + node("5.1.0") + `]}`,
	}
	_, err := o.Serve("updates.test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, cmp.Or(graphs[r.URL.Query().Get("channel")], `{"nodes": []}`))
	}))
	o.check(err)
	const set = "kind: ImageSetConfiguration\napiVersion: mirror.openshift.io/v2alpha1\nmirror:\n  platform:\n    channels:\n    - name: stable-4.18\n    - name: "
	source := []string{"-c", "set.yaml", "--update-graph", "https://updates.test"}
	o.Write("set.yaml", set+"stable-4.20\n")
	o.Want(0, append([]string{"pack", "--media", "disk"}, source...)...)
	o.contains(o.Want(0, append([]string{"list", "--lock", "disk"}, source...)...).Stdout, "4.18.0", "4.19.0", "4.20.0")

	o.Write("set.yaml", set+"stable-5.1\n")
	o.contains(o.Want(0, append([]string{"list"}, source...)...).Stderr, "set.yaml:7: no OpenShift versions are added between the channels")

	o.Upstream.Stop()
	o.Want(0, "sync", "--media", "disk", "--to", "mirror.test")
	o.holds("mirror.test/ocp/art:4.19.0-multi-cli", ocpComponent("4.19.0cli"))
}

func TestAGuessThatIsNoImageIsNotForeign(t *testing.T) {
	o := newOCPLab(t)
	o.putRelease("4.20.0", map[string]string{"0000_50_notes.yaml": "apiVersion: v1\nkind: ConfigMap\n" + appliedMetadata + "data:\n  example: quay.io/you/yours:v1\n"})
	o.contains(o.Want(0, "sync", "--release", ocpRelease+":4.20.0-multi", "--to", "mirror.test").Stderr, "quay.io/you/yours:v1")
	o.Want(0, "sync", "--release", ocpRelease+":4.20.0-multi", "--to", "mirror.test", "--lock", "relmirror-out/lock.json")
}

func TestAWaivedSignatureStaysWaivedThroughMedia(t *testing.T) {
	o := newOCPLab(t)
	o.putRelease("4.20.0", nil)
	o.serveSignature("store.test", lab.Sample("another release"))
	o.Write("relmirror.yaml", "releases: "+ocpRelease+":4.20.0-multi\nreleaseKeys: key.gpg\nsignatureStores: https://store.test\nwaive: {code: unsigned-release}\n")
	o.Want(0, "pack", "-c", "relmirror.yaml", "--media", "disk")
	o.Upstream.Stop()
	o.contains(o.Want(0, "sync", "--media", "disk", "--to", "mirror.test").Stderr, "waived: ", "unsigned-release")
	o.contains(o.Read("relmirror-out/lock.json"), "unsigned-release")
}
