package rewrite_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v4"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/rewrite"
)

const testCA = "-----BEGIN CERTIFICATE-----\nY2VydGlmaWNhdGU=\n-----END CERTIFICATE-----\n"

// emitted is the result of Config, read back through parsers.
type emitted struct {
	t        *testing.T
	files    map[string]string
	problems payload.Problems
}

func configure(t *testing.T, opts rewrite.ConfigOptions, locks ...*payload.Lock) emitted {
	t.Helper()
	docs, problems := rewrite.Config(locks, opts)
	if again, _ := rewrite.Config(locks, opts); !reflect.DeepEqual(docs, again) {
		t.Error("two runs differ")
	}
	e := emitted{t, map[string]string{}, problems}
	for _, doc := range docs {
		if _, twice := e.files[doc.Path]; twice || (strings.Contains(doc.Path, ":") && !strings.Contains(doc.Path, "[")) {
			t.Errorf("%s is emitted twice, or has a port after a colon, which Windows cannot store", doc.Path)
		}
		e.files[doc.Path] = string(doc.Data)
	}
	return e
}

// json returns each document of a file as compact JSON with sorted keys.
func (e emitted) json(file string) []string {
	e.t.Helper()
	text, ok := e.files[file]
	if !ok {
		e.t.Fatalf("%s is missing; problems: %v", file, e.problems)
	}
	var value any
	switch path.Ext(file) {
	case ".toml", ".conf":
		must(0, toml.Unmarshal([]byte(text), &value))
	case ".json":
		must(0, json.Unmarshal([]byte(text), &value))
	default:
		return yamlAsJSON(text)
	}
	return []string{string(must(json.Marshal(value)))}
}

func yamlAsJSON(text string) []string {
	var documents []string
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var value any
		err := decoder.Decode(&value)
		if errors.Is(err, io.EOF) {
			return documents
		}
		documents = append(documents, string(must(json.Marshal(must(value, err)))))
	}
}

// want checks that a file holds the same data as the YAML in want.
func (e emitted) want(file, want string) {
	e.t.Helper()
	if got, want := e.json(file), yamlAsJSON(want); !slices.Equal(got, want) {
		e.t.Errorf("%s:\n got %s\nwant %s", file, got, want)
	}
}

func (e emitted) absent(prefixes ...string) {
	e.t.Helper()
	for file := range e.files {
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(file, prefix) }) {
			e.t.Errorf("%s should be left out", file)
		}
	}
}

// told checks for one problem with the code, whose message holds each of words.
func (e emitted) told(severity payload.Severity, code payload.Code, words ...string) {
	e.t.Helper()
	matching := slices.DeleteFunc(slices.Clone(e.problems), func(p payload.Problem) bool {
		return p.Severity != severity || p.Code != code || slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(p.Error(), w) })
	})
	if len(matching) != 1 {
		e.t.Errorf("want one %s %s about %q, got:\n%v", severity, code, words, e.problems)
	}
}

func TestMapping(t *testing.T) {
	component := image("quay.io/ocp/art@"+sum("c"), payload.RoleComponent)
	component.Tags = []string{"4.20-etcd", "4.20-pod"}
	trimmed := image("quay.io/a/trimmed:1", payload.RoleContainer)
	trimmed.UpstreamDigest = digest.FromString("whole")
	replaced := image("quay.io/a/compiled:1", payload.RoleCompiledIn)
	replaced.From = ref("other.test/b/built:2")
	chart := image("quay.io/a/chart:1", payload.RoleChart)
	chart.Kind = payload.KindChart
	m := mirror("m.test", payload.LayoutPath)
	list := append(images("quay.io/a/b@"+sum("1"), "quay.io/a/b@"+sum("2"), "quay.io/a/c:1@"+sum("3"), "gcr.io/a/c:1@"+sum("3"), "m.test/held:1"),
		component, trimmed, replaced, chart, payload.Image{Source: ref("nginx")})
	keep := func(repo, seed string) string { return m.KeepTag(ref(repo).Repo, digest.FromString(seed)).String() }

	got := configure(t, rewrite.ConfigOptions{}, placed(m, list...), placed(m, images("quay.io/older/x:1")...)).files["mapping.txt"]
	want := strings.Join([]string{
		"quay.io/a/b@" + sum("1") + "=m.test/a/b:" + keep("quay.io/a/b", "1"),
		"quay.io/a/b@" + sum("2") + "=m.test/a/b:" + keep("quay.io/a/b", "2"),
		"quay.io/a/c@" + sum("3") + "=m.test/a/c:1",
		"gcr.io/a/c@" + sum("3") + "=m.test/a/c:" + keep("gcr.io/a/c", "3"),
		"quay.io/ocp/art@" + sum("c") + "=m.test/ocp/art:4.20-etcd",
		"quay.io/ocp/art@" + sum("c") + "=m.test/ocp/art:4.20-pod",
		"quay.io/a/trimmed@" + sum("whole") + "=m.test/a/trimmed:1",
		"other.test/b/built@" + sum("quay.io/a/compiled:1") + "=m.test/a/compiled:1",
		"docker.io/library/nginx:latest=m.test/library/nginx:latest",
	}, "\n") + "\n"
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestConfigNeverCarriesAKey(t *testing.T) {
	const key = "-----BEGIN PRIVATE KEY-----\nc2VjcmV0\n-----END PRIVATE KEY-----\n"
	lock := placed(mirror("m.test", payload.LayoutPath), images("nginx:1")...)
	docs, _ := rewrite.Config([]*payload.Lock{lock}, rewrite.ConfigOptions{CA: []byte(key + testCA + key)})
	without, _ := rewrite.Config([]*payload.Lock{lock}, rewrite.ConfigOptions{CA: []byte(testCA)})
	if !reflect.DeepEqual(docs, without) || !bytes.Equal(docs[0].Data, []byte(testCA)) {
		t.Error("the key changed the output, or config/ca.crt is not the certificate")
	}
	e := configure(t, rewrite.ConfigOptions{CA: []byte(key)}, lock)
	e.told(payload.BadInput, payload.CodeUnreadable, "no PEM certificate")
	e.absent("")
}

func TestConfigNeedsPlacements(t *testing.T) {
	configure(t, rewrite.ConfigOptions{}).told(payload.BadInput, payload.CodeUnreadable)
	configure(t, rewrite.ConfigOptions{}, &payload.Lock{}).told(payload.BadInput, payload.CodeUnreadable)
}

func TestLocksThatDisagreeConflict(t *testing.T) {
	a, b := mirror("m.test/a", payload.LayoutPath), mirror("m.test/b", payload.LayoutPath)
	a.Owner, b.Owner = "red", "blue"
	e := configure(t, rewrite.ConfigOptions{}, placed(a, images("nginx:1")...), placed(b, images("nginx:2", "nginx:3")...))
	e.told(payload.BadInput, payload.CodeCollision, `"red"`, `"blue"`, "m.test/a/library/nginx", "m.test/b/library/nginx")
	e.absent("")
}

func TestNeitherRewrittenNorRedirected(t *testing.T) {
	both := image("quay.io/a/operand:1", payload.RoleContainer)
	both.Origins = append(both.Origins, payload.Origin{File: "quay.io/a/operator:1", Role: payload.RoleCompiledIn})
	list := []payload.Image{
		both, image("quay.io/a/pinned@"+sum("a"), payload.RoleCompiledIn), image("quay.io/a/text:1", payload.RoleEnv),
		{Source: ref("quay.io/a/flag:1"), Origins: []payload.Origin{{File: "--image", Role: payload.RoleListed}}},
	}
	m := mirror("m.test/all", payload.LayoutFlat)
	e := configure(t, rewrite.ConfigOptions{}, placed(m, list...))
	e.told(payload.Finding, payload.CodeUpstream)
	e.told(payload.Finding, payload.CodeUpstream, "quay.io/a/operator:1: quay.io/a/operand:1", "flat")

	m.Map = []payload.MapRule{{Source: "quay.io/a/operand", Target: "operand"}}
	e = configure(t, rewrite.ConfigOptions{}, placed(m, list...))
	if tags := e.json("config/openshift/itms.yaml")[0]; e.problems.Worst() != payload.Note || !strings.Contains(tags, "m.test/all/operand") {
		t.Errorf("with a map rule, got %v and %s", e.problems, tags)
	}
}

func TestNoRuleBlocksTheMirrorItself(t *testing.T) {
	lock := placed(mirror("m.test/team/mirror", payload.LayoutPath), image("m.test/team@"+sum("a"), payload.RoleBundle))
	e := configure(t, rewrite.ConfigOptions{}, lock)
	e.told(payload.Finding, payload.CodeUpstream, "under its name")
	e.want("config/containers/registries.conf", "{}")
}

func TestExcludedImagesThatGetBlocked(t *testing.T) {
	lock := placed(mirror("m.test", payload.LayoutPath), images("quay.io/a/b:1")...)
	lock.Content.Waivers = []payload.Waiver{{Code: payload.CodeExcluded, Image: "gcr.io/a/b:1"}, {Code: payload.CodeExcluded, Image: "quay.io/x/y:1"}}
	configure(t, rewrite.ConfigOptions{}, lock).told(payload.Note, rewrite.CodeNodeSetup, "quay.io/x/y:1")
}
