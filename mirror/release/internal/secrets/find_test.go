package secrets_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/relmirror/relmirror/mirror/release/internal/secrets"
	"github.com/relmirror/relmirror/payload"
)

const (
	pullSecret = `{"auths": {"quay.io": {"auth": "bWU6aHVudGVyMg==", "email": "me@corp.test"}}}`
	secretHead = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\n"
)

var (
	keyDER, _ = x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	key       = string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
)

func b64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func find(t *testing.T, sources payload.Sources) (found []string) {
	t.Helper()
	places, err := secrets.Find(t.Context(), &sources, payload.Limits{})
	if err != nil {
		t.Fatal(err)
	}
	for _, at := range places {
		found = append(found, at.File+": "+at.Why)
	}
	slices.Sort(found)
	return found
}

func inFile(t *testing.T, name, content string) string {
	t.Helper()
	found := find(t, payload.Sources{Documents: []payload.Document{{Path: name, Data: []byte(content)}}})
	return strings.ReplaceAll(strings.Join(found, "; "), name+": ", "")
}

func TestPlainSecretsAreFound(t *testing.T) {
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	for _, c := range []struct{ name, content, want string }{
		{"s.yaml", secretHead + "stringData: {password: password}", "a Secret's data"},
		{"list.yaml", "apiVersion: v1\nkind: SecretList\nitems:\n- {metadata: {name: a}, data: {k: dg==}}", "a Secret's data"},
		{"list.json", `{"apiVersion": "v1", "kind": "List", "items": [{"kind": "Secret", "data": {"k": "dg=="}}]}`, "a Secret's data"},
		{"alerts.yaml", secretHead + "stringData:\n  config: |\n    title: '{{ .Title }}'\n    key: hunter2", "a Secret's data"},
		{"s.yaml.j2", secretHead + "stringData:\n  user: {{ user }}\n  password: hunter2", "a Secret's data"},
		{"pull-secret.txt", pullSecret, "a pull secret"},
		{"config.json", `{"auths": {"quay.io": {"username": "me", "password": "hunter2"}}}`, "a pull secret"},
		{".dockercfg", `{"quay.io": {"auth": "bWU6aHVudGVyMg=="}}`, "a pull secret"},
		{"install-config.yaml", "baseDomain: corp.test\npullSecret: '" + pullSecret + "'", "a pull secret"},
		{"login.sh", "echo " + strconv.Quote(pullSecret) + " >auth.json", "a pull secret"},
		{"values.yaml", "dockerconfigjson: " + b64(pullSecret), "a pull secret"},
		{"tls.key", key, "a private key"},
		{"README.md", "Use this:\n\n" + strings.ReplaceAll(key, "PRIVATE", "OPENSSH PRIVATE"), "a private key"},
		{"old.pem", strings.Replace(key, "-----\n", "-----\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00FF\n\n", 1), "a private key"},
		{"account.json", `{"private_key": ` + strconv.Quote(key) + `}`, "a private key"},
		{"comment.yaml", "a: 1\n# " + strings.ReplaceAll(key, "\n", "\n# "), "a private key"},
		{"talos.yaml", "machine: {ca: {key: " + b64(key) + "}}", "a private key"},
		{"worker.yaml", "machine:\n  token: k3x9ab.q8w7e6r5t4y3u2i1", "a token that joins nodes to a cluster"},
		{"node.ign", `{"storage": {"files": [{"contents": {"source": "data:;base64,` + b64(key) + `"}}]}}`, "a private key"},
		{"kubeconfig", "kind: Config\napiVersion: v1\nusers:\n- {name: me, user: {token: sha256~abc}}", "a kubeconfig's credentials"},
		{"registries.yaml", "configs:\n  mirror.test: {auth: {username: me, password: hunter2}}", "a registry's or repository's password"},
		{"repositories.yaml", "repositories:\n- {url: 'https://charts.test', username: me, password: hunter2}", "a registry's or repository's password"},
		{"relmirror.yaml", "charts:\n- https://me:hunter2@charts.test/web", "a password in a URL"},
		{".env", "STRIPE=abc", "a .env file"},
		{"app/.env.production", "# the live one\nexport STRIPE=abc", "a .env file"},
		{".env", "TAG=1\nDB_PASSWORD: hunter2", "a .env file"},
		{".env", "TAG=1\n# DB_PASSWORD=hunter2", "a .env file"},
		{".env", "declare -x STRIPE=abc", "a .env file"},
		{".env", "REGISTRY=me:hunter2@quay.io", "a .env file"},
		{".env.distribution", "STRIPE=abc", "a .env file"},
		{"secrets.env", "STRIPE=abc", "a .env file"},
		{"prod.env", "STRIPE_KEY=abc", "a password or token"},
		{"prod.env", "DB_PW=abc", "a password or token"},
		{"pull-secret.b64", b64(pullSecret) + "\n", "a pull secret"},
		{"dollar.yaml", secretHead + "stringData: {password: $uperSecret1}", "a Secret's data"},
		{"default.yaml", secretHead + "stringData: {password: '${PASSWORD:-hunter2}'}", "a Secret's data"},
		{"template.yaml", "apiVersion: v1\nkind: Template\nparameters: [{name: PW, value: hunter2}]\nobjects:\n- {apiVersion: v1, kind: Secret, stringData: {pw: '${PW}'}}", "a Secret's data"},
		{"prod.env", "TAG=1\nDB_PASSWORD='secret'", "a password or token"},
		{"mac.env", "TAG=1\rAPI_KEY=abc\r", "a password or token"},
		{"pasted.txt", strings.ReplaceAll(pullSecret, " ", "\u00a0"), "a pull secret"},
		{"map.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}\ndata: {.env: STRIPE=abc}", "a .env file"},
		{".netrc", "machine corp.test login me password hunter2", "a password or token"},
		{"token", "eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJtZSJ9.c2ln\n", "a password or token"},
		{"ci.yaml", "token: ghp_" + strings.Repeat("a1", 18), "an access token"},
		{"credentials", "[default]\naws_secret_access_key = " + strings.Repeat("a1", 20), "an AWS access key"},
	} {
		wide, _ := utf16.NewEncoder().String(c.content)
		for _, content := range []string{c.content, "\ufeff" + strings.ReplaceAll(c.content, "\n", "\r\n"), wide} {
			if got := inFile(t, c.name, content); got != c.want {
				t.Errorf("%s: got %q, want %q in %q", c.name, got, c.want, content)
			}
		}
	}
	for name, want := range map[string]string{"key.der": "a private key", "server.p12": "a key store"} {
		if got := inFile(t, name, string(keyDER)); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestWhatOnlyMentionsSecretsIsNone(t *testing.T) {
	for name, content := range map[string]string{
		"empty.yaml":     secretHead + "data: {tls.key: ''}",
		"template.yaml":  secretHead + "stringData: {password: '${PASSWORD}', token: <your token>}",
		"sops.yaml":      secretHead + "data: {password: 'ENC[AES256_GCM,data:abc,type:str]'}",
		"mixed.yaml.j2":  secretHead + "stringData:\n  user: admin\n  password: {{ password }}",
		"pod.yaml":       "kind: Pod\nmetadata: {name: a}\nspec: {imagePullSecrets: [{name: pull}], subjects: [{kind: Secret, name: db}]}",
		"ca.pem":         strings.ReplaceAll(key, "PRIVATE KEY", "CERTIFICATE"),
		"example.yaml":   "key: |\n  -----BEGIN RSA PRIVATE KEY-----\n  ...\n  -----END RSA PRIVATE KEY-----\nproxy: http://user:password@proxy:3128",
		"config.json":    `{"auths": {"quay.io": {}}, "credsStore": "desktop"}`,
		"install.yaml":   `pullSecret: '{"auths": {"quay.io": {"auth": "${AUTH}"}}}'`,
		"cni-kubeconfig": "kind: Config\napiVersion: v1\nusers:\n- {name: cni, user: {token: __SERVICEACCOUNT_TOKEN__}}",
		"params.env":     "IMAGE=quay.io/a/b:1\nTOKEN_FILE=/run/token\nPASSWORD=",
		".env":           "# Images\n\nREGISTRY=quay.io:443\r\nexport WEB_TAG='1.2' # pinned\n#WEB_TAG=1.1\nDB_IMAGE=${REGISTRY}/db@sha256:12ab",
		"shell.yaml":     secretHead + "stringData: {password: $DB_PASSWORD}",
		".env.example":   "DB_PASSWORD=<password>",
		"truststore.jks": "\xfe\xed\xfe\xed\x00\x00\x00\x02",
	} {
		if got := inFile(t, name, content); got != "" {
			t.Errorf("%s is taken for %s", name, got)
		}
	}
}

func chartOf(t *testing.T, files map[string]string) []byte {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	entries := tar.NewWriter(zipped)
	for name, content := range files {
		if err := entries.WriteHeader(&tar.Header{Name: "web/" + name, Size: int64(len(content))}); err != nil {
			t.Fatal(err)
		}
		fmt.Fprint(entries, content)
	}
	entries.Close()
	zipped.Close()
	return archive.Bytes()
}

func TestChartsAndBuildsAreSearched(t *testing.T) {
	got := find(t, payload.Sources{
		Builds: []payload.Document{{Path: "prod/kustomized.yaml", Data: []byte(secretHead + "data: {k: dg==}")}},
		Charts: []payload.Chart{{
			Name: "shop",
			Archive: chartOf(t, map[string]string{
				"Chart.yaml":             "dependencies: [{name: db, repository: 'https://me:hunter2@charts.test'}]",
				"values.yaml":            "adminPassword: changeme",
				"templates/filled.yaml":  secretHead + "stringData:\n  host: db\n  url: 'db://{{ .Values.user }}'",
				"templates/written.yaml": secretHead + "stringData:\n  host: {{ .Values.host }}\n  password: hunter2",
				"charts/db-1.0.0.tgz":    string(chartOf(t, map[string]string{"files/tls.key": key})),
			}),
			Values: []payload.Document{{Path: "prod.yaml", Data: []byte("db:\n  password: hunter2")}, {Path: "size.yaml", Data: []byte("replicas: 2\npassword: ''")}},
			Set:    []string{"replicas=3,apiKey=abc"},
		}},
	})
	want := []string{
		"charts/shop/Chart.yaml: a password in a URL",
		"charts/shop/charts/db-1.0.0.tgz/files/tls.key: a private key",
		"charts/shop/templates/written.yaml: a Secret's data",
		"charts/shop: a password or token in a chart's values",
		"prod.yaml: a password or token in a chart's values",
		"rendered/prod/kustomized.yaml: a Secret's data",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestAPasswordInUTF16ValuesIsFound(t *testing.T) {
	values, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes([]byte("password: hunter2"))
	if err != nil {
		t.Fatal(err)
	}
	var empty bytes.Buffer
	gzip.NewWriter(&empty).Close()
	got := find(t, payload.Sources{Charts: []payload.Chart{{Name: "shop", Archive: empty.Bytes(), Values: []payload.Document{{Path: "prod.yaml", Data: values}}}}})
	if !slices.Equal(got, []string{"prod.yaml: a password or token in a chart's values"}) {
		t.Errorf("got %q", got)
	}
}
