package payload_test

import (
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/payload"
)

var (
	digestA = digest.FromString("a")
	digestB = digest.FromString("b")
)

func ref(t *testing.T, s string) payload.Ref {
	t.Helper()
	r, err := payload.ParseRef(s)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestParseRefNormalises(t *testing.T) {
	pinned := "@" + digestA.String()
	for written, want := range map[string]string{
		"nginx":                       "docker.io/library/nginx:latest",
		"nfvpe/multus:v3.2":           "docker.io/nfvpe/multus:v3.2",
		"index.docker.io/nginx:1":     "docker.io/library/nginx:1",
		"Docker.IO/nginx:1":           "docker.io/library/nginx:1",
		"Quay.io/a/b:RC1":             "quay.io/a/b:RC1",
		"quay.io:443/a/b:1":           "quay.io:443/a/b:1",
		"localhost/a":                 "localhost/a:latest",
		"[::1]:5000/a:1":              "[::1]:5000/a:1",
		"registry-1.docker.io/a/b:1":  "registry-1.docker.io/a/b:1",
		"quay.io/a/b" + pinned:        "quay.io/a/b" + pinned,
		"quay.io/a/b:latest" + pinned: "quay.io/a/b:latest" + pinned,
	} {
		if got := ref(t, written).String(); got != want {
			t.Errorf("%s: got %s, want %s", written, got, want)
		}
	}
}

func TestParseRefSaysWhatIsWrong(t *testing.T) {
	for written, want := range map[string]string{
		"https://quay.io/a/b":  "remove the scheme",
		"NOT a ref!!":          "white space",
		"quay.io/a/b:":         "tag after the colon is empty",
		"quay.io/a/b@sha256:1": "64 hexadecimal digits",
		"quay.io/A/b":          "lower case",
		"Acme/app":             "lower case",
		"r.io/a/../b":          "the form is",
		"r.io/a//b":            "the form is",
		"r.io/a:-x":            "the form is",
	} {
		if _, err := payload.ParseRef(written); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", written, err, want)
		}
	}
}

func TestPattern(t *testing.T) {
	pinned := "@" + digestA.String()
	for _, c := range []struct {
		pattern payload.Pattern
		image   string
		want    bool
	}{
		{"quay.io", "quay.io/acme/app:1", true},
		{"quay.io/acme/", "quay.io/acme/app:1", true},
		{"quay.io/acme/app", "quay.io/acme/app:1", true},
		{"quay.io/acme/app", "quay.io/acme/application:1", false},
		{"quay.io/acme/app:1", "quay.io/acme/app:1.2", false},
		{"quay.io/acme/app:1", "quay.io/acme/app:1" + pinned, true},
		{payload.Pattern("quay.io/acme/app" + pinned), "quay.io/acme/app:1" + pinned, true},
		{"quay.io/*/app:1*", "quay.io/acme/app:1.2", true},
		{"*windows*", "quay.io/acme/app:1-windows", true},
		{"nginx", "docker.io/library/nginx:1", true},
		{"docker.io/nginx", "nginx:1", true},
		{"nginx", "quay.io/nginx:1", false},
		{"quay.io", "quay.io.evil.test/app:1", false},
		{"quay.io", "docker.io/quay.io/app:1", false},
		{"acme/app", "docker.io/acme/app:1", true},
		{"", "nginx", false},
	} {
		if got := c.pattern.Match(ref(t, c.image)); got != c.want {
			t.Errorf("%q on %s: got %v", c.pattern, c.image, got)
		}
	}
}
