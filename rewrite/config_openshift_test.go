package rewrite_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/rewrite"
)

func labels(owner string) string {
	return "labels: {app.kubernetes.io/managed-by: relmirror, app.kubernetes.io/instance: " + owner + "}"
}

func ruleSet(apiVersion, kind, field, owner, rules string) string {
	return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {name: relmirror-%s-0, %s}, spec: {%s: [%s]}}\n",
		apiVersion, kind, owner, labels(owner), field, rules)
}

func TestOpenShift(t *testing.T) {
	lock := placed(mirror("m.test:5000", payload.LayoutPath),
		image("quay.io/ocp/art@"+sum("a"), payload.RoleComponent), image("quay.io/ocp/art@"+sum("b"), payload.RoleComponent),
		image("quay.io/x/operand:1", payload.RoleCompiledIn))
	e := configure(t, rewrite.ConfigOptions{CA: []byte(testCA)}, lock)
	rule := func(path, rest string) string {
		return fmt.Sprintf(`{source: quay.io/%s, mirrors: ["m.test:5000/%s"], %s},`, path, path, rest)
	}
	const never, installNever = "mirrorSourcePolicy: NeverContactSource", "sourcePolicy: NeverContactSource"
	e.want("config/openshift/idms.yaml",
		ruleSet("config.openshift.io/v1", "ImageDigestMirrorSet", "imageDigestMirrors", "default", rule("ocp/art", never)+rule("x/operand", never)))
	e.want("config/openshift/itms.yaml",
		ruleSet("config.openshift.io/v1", "ImageTagMirrorSet", "imageTagMirrors", "default", rule("x/operand", never)))
	e.want("config/openshift-legacy/icsp.yaml",
		ruleSet("operator.openshift.io/v1alpha1", "ImageContentSourcePolicy", "repositoryDigestMirrors", "default", rule("ocp/art", "")+rule("x/operand", "")))
	e.want("config/install-config.yaml",
		"imageDigestSources: ["+rule("ocp/art", installNever)+rule("x/operand", installNever)+"]\nadditionalTrustBundle: "+quoted(testCA))
	e.want("config/openshift/ca.yaml", `{apiVersion: v1, kind: ConfigMap,
  metadata: {name: relmirror-default-ca, namespace: openshift-config, `+labels("default")+`}, data: {m.test..5000: `+quoted(testCA)+`}}`)
	e.told(payload.Note, rewrite.CodeFallback, "icsp.yaml")

	for file, text := range configure(t, rewrite.ConfigOptions{AllowFallback: true}, lock).files {
		if strings.Contains(text, "NeverContactSource") {
			t.Errorf("%s forbids fallback, which is allowed", file)
		}
	}
}

func TestOpenShiftConfigurationWorksOnTheOldestRelease(t *testing.T) {
	const digestSources, contentSources = "imageDigestSources", "imageContentSources"
	for name, tc := range map[string]struct {
		// versions holds the releases of each lock. The note must name decider.
		versions      [][]string
		decider, list string
		forbids       bool
	}{
		"4.20":                 {[][]string{{"4.20.9"}}, "4.20.9", digestSources, false},
		"4.21":                 {[][]string{{"4.21.0"}}, "4.21.0", digestSources, true},
		"a nightly of 4.21":    {[][]string{{"4.21.0-0.nightly-2026-01-02-030405"}}, "4.21.0-0.nightly", digestSources, true},
		"5.0":                  {[][]string{{"5.0.0", "4.22.1"}}, "4.22.1", digestSources, true},
		"an update":            {[][]string{{"4.21.0", "4.20.3", "4.22.0"}}, "4.20.3", digestSources, false},
		"a retained release":   {[][]string{{"4.21.0"}, {}, {"4.14.0"}}, "4.14.0", digestSources, false},
		"a build of one's own": {[][]string{{"4.21.0", "0.0.1-2026-01-02"}}, "0.0.1", digestSources, false},
		"4.9":                  {[][]string{{"mine", "4.9.59", "4.13.0"}}, "4.9.59", contentSources, false},
	} {
		t.Run(name, func(t *testing.T) {
			var locks []*payload.Lock
			for _, versions := range tc.versions {
				lock := placed(mirror("m.test", payload.LayoutPath), images("quay.io/ocp/release:4", "quay.io/x/operand:1")...)
				for _, version := range versions {
					lock.Content.Releases = append(lock.Content.Releases, payload.Release{Version: version})
				}
				locks = append(locks, lock)
			}
			e := configure(t, rewrite.ConfigOptions{}, locks...)
			policy, choice := "", "allow fallback"
			if tc.forbids {
				policy, choice = "sourcePolicy: NeverContactSource", "forbid fallback"
			}
			e.want("config/install-config.yaml", fmt.Sprintf(`%s: [{source: quay.io/ocp/release, mirrors: [m.test/ocp/release], %s},
  {source: quay.io/x/operand, mirrors: [m.test/x/operand], %[2]s}]`, tc.list, policy))
			for _, file := range []string{"config/openshift/idms.yaml", "config/openshift/itms.yaml"} {
				if strings.Contains(e.files[file], "NeverContactSource") != tc.forbids {
					t.Errorf("%s:\n%s", file, e.files[file])
				}
			}
			e.told(payload.Note, rewrite.CodeOpenShiftInstaller, choice, "OpenShift "+tc.decider)
			if tc.list == contentSources {
				e.told(payload.Note, rewrite.CodeOpenShiftInstaller, contentSources, "OpenShift "+tc.decider)
			}
			if !strings.Contains(e.files["config/containers/registries.conf"], "blocked = true") {
				t.Error("the release's version changed another runtime's configuration")
			}
		})
	}
}

func TestOperatorsAloneGetANoteOnOlderInstallers(t *testing.T) {
	lock := placed(mirror("m.test", payload.LayoutPath), images("quay.io/x/index:v4.20")...)
	lock.Content.Catalogs = []payload.Catalog{{Name: "x", Source: lock.Content.Images[0].Source}}
	configure(t, rewrite.ConfigOptions{}, lock).told(payload.Note, rewrite.CodeOpenShiftInstaller, "forbid fallback", "before 4.21")
}

func TestEveryRetainedReleaseStaysMapped(t *testing.T) {
	red, blue := mirror("m.test", payload.LayoutPath), mirror("m.test", payload.LayoutPath)
	red.Owner, blue.Owner = "red", "blue"
	e := configure(t, rewrite.ConfigOptions{AllowFallback: true},
		placed(red, images("quay.io/new/a:2")...), placed(red, images("gcr.io/old/a:1")...), placed(blue, images("quay.io/new/a:1")...))
	const older, newer = "{source: gcr.io/old/a, mirrors: [m.test/old/a]},", "{source: quay.io/new/a, mirrors: [m.test/new/a]},"
	e.want("config/openshift/itms.yaml",
		ruleSet("config.openshift.io/v1", "ImageTagMirrorSet", "imageTagMirrors", "blue", newer)+
			ruleSet("config.openshift.io/v1", "ImageTagMirrorSet", "imageTagMirrors", "red", older+newer))
	e.want("config/k3s/registries.yaml", `mirrors: {gcr.io: {endpoint: ["https://m.test"]}, quay.io: {endpoint: ["https://m.test"]}}`)
}

func TestMirrorSetsAreSplit(t *testing.T) {
	const count = 1200
	var names []string
	for i := range count {
		names = append(names, fmt.Sprintf("quay.io/%s/r%d:1", strings.Repeat("n", 150), i))
	}
	e := configure(t, rewrite.ConfigOptions{}, placed(mirror("m.test", payload.LayoutHost), images(names...)...))
	for _, file := range []string{"config/openshift/idms.yaml", "config/openshift/itms.yaml", "config/openshift-legacy/icsp.yaml"} {
		rules, texts := 0, strings.Split(e.files[file], "\n---\n")
		for i, object := range e.json(file) {
			rules += strings.Count(object, `"source"`)
			if size := max(len(object), len(texts[i])); size > 250_000 || !strings.Contains(object, fmt.Sprintf(`"relmirror-default-%d"`, i)) {
				t.Errorf("%s: object %d has %d bytes, or the wrong name", file, i, size)
			}
		}
		if rules != count || len(texts) < 2 {
			t.Errorf("%s has %d rules in %d objects", file, rules, len(texts))
		}
	}
}

func TestOpenShiftRefusesIPv6(t *testing.T) {
	e := configure(t, rewrite.ConfigOptions{CA: []byte(testCA)}, placed(mirror("[fd00::1]:5000", payload.LayoutPath), images("quay.io/a/b:1")...))
	e.absent("config/openshift", "config/install-config.yaml")
	e.told(payload.Note, rewrite.CodeFormatOmitted, "IPv6")
}

func TestSignatures(t *testing.T) {
	lock := placed(mirror("m.test", payload.LayoutPath), image("quay.io/ocp/release:4.20", payload.RoleRelease))
	lock.Content.Releases = []payload.Release{{Digest: digest.FromString("unsigned")}}
	configure(t, rewrite.ConfigOptions{}, lock).absent("config/openshift/signatures.yaml")

	d := digest.FromString("signed")
	lock.Content.Releases = append(lock.Content.Releases, payload.Release{Digest: d, Signatures: [][]byte{{0xff}, {0xfe}}})
	configure(t, rewrite.ConfigOptions{}, lock, lock).want("config/openshift/signatures.yaml", fmt.Sprintf(`
apiVersion: v1
kind: ConfigMap
metadata: {name: %[1]s, namespace: openshift-config-managed, labels: {release.openshift.io/verification-signatures: ""}}
binaryData: {%[1]s-1: /w==, %[1]s-2: /g==}`, "sha256-"+d.Encoded()))
}

func TestCatalogs(t *testing.T) {
	withCatalog := func(owner, content string) *payload.Lock {
		img := image("quay.io/olm/index:v4", payload.RoleCatalog)
		img.Kind, img.UpstreamDigest, img.Digest = payload.KindCatalog, img.Digest, digest.FromString(content)
		m := mirror("m.test", payload.LayoutPath)
		m.Owner = owner
		lock := placed(m, img)
		lock.Content.Catalogs = []payload.Catalog{{Source: img.Source, Name: "index"}}
		return lock
	}
	e := configure(t, rewrite.ConfigOptions{}, withCatalog("red", "tonight"), withCatalog("red", "last night"))
	pinned := `"m.test/olm/index@` + sum("tonight") + `"`
	e.want("config/openshift/catalogsources.yaml", `{apiVersion: operators.coreos.com/v1alpha1, kind: CatalogSource,
  metadata: {name: index, namespace: openshift-marketplace, `+labels("red")+`}, spec: {sourceType: grpc, image: `+pinned+`}}`)
	e.want("config/openshift-olmv1/clustercatalogs.yaml", `{apiVersion: olm.operatorframework.io/v1, kind: ClusterCatalog,
  metadata: {name: index, `+labels("red")+`}, spec: {source: {type: Image, image: {ref: `+pinned+`}}}}`)

	e = configure(t, rewrite.ConfigOptions{}, withCatalog("red", "some"), withCatalog("blue", "others"))
	e.told(payload.BadInput, payload.CodeCollision, `"red"`, `"blue"`, "index")
	e.absent("")
}

func TestOpenShiftsOwnCatalogs(t *testing.T) {
	for name, warning := range map[string]string{
		"redhat-operators": "marketplace operator owns", "openshift-certified-operators": "owns the ClusterCatalog", "cs-redhat-operators": "",
	} {
		lock := placed(mirror("m.test", payload.LayoutPath), images("quay.io/x/index:v4.20")...)
		lock.Content.Catalogs = []payload.Catalog{{Name: name, Source: lock.Content.Images[0].Source}}
		e := configure(t, rewrite.ConfigOptions{}, lock)
		if warning != "" {
			e.told(payload.Warning, "reserved-name", name, warning)
		} else if e.problems.Worst() > payload.Note {
			t.Errorf("%s: %v", name, e.problems)
		}
		const off = `openshift-redhat-operators --type merge -p '{"spec":{"availabilityMode":"Unavailable"}}'`
		if text := e.files["config/openshift-olmv1/clustercatalogs.yaml"]; !strings.Contains(text, off) {
			t.Errorf("it does not say how to turn the default catalogs off:\n%s", text)
		}
	}
}
