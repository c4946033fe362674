package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

// Each command fails, and neither half of the password may be in what it prints.
func TestNoMessageHasThePasswordOfAURL(t *testing.T) {
	o := newOCPLab(t)
	o.serveSignature("signatures.test", o.putRelease("4.20.0", nil))
	_, err := o.Serve("web.test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/moved/index.yaml":
			_, _ = w.Write([]byte(`entries: {a: [{version: 1.0.0, urls: ["oci://me:open-sesame@reg.test/a"]}]}`))
		case strings.HasPrefix(r.URL.Path, "/junk"):
			_, _ = w.Write([]byte("junk"))
		default:
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	o.check(err)
	uses := []struct{ args, config string }{
		{args: "list --chart https://USER@web.test/stable/a"},
		{args: "list --chart https://USER@web.test/junk/a.tgz?token=sesame"},
		{args: "list --chart https://USER@web.test/moved/a"},
		{args: "list --chart https://USER@web.test/"},
		{args: "list --chart oci://USER@web.test/a:1"},
		{args: "list --chart s3://USER@web.test/a?token=sesame"},
		{args: "list --chart USER@web.test/a"},
		{args: "list --chart https://USER@web.test/a --authfile absent.json"},
		{args: "list https://USER@web.test/a.tgz"},
		{args: "list --image https://USER@web.test/a"},
		{args: "list --image USER@web.test/a"},
		{args: "list --lock https://USER@web.test/lock.json"},
		{args: "list --source-mirror quay.io=https://USER@web.test"},
		{args: "sync --image a --to https://USER@web.test/k8s"},
		{args: "sync --image a --to USER@web.test/k8s"},
		{args: "sync --image a --to mirror.test --plain-http http://USER@web.test"},
		{args: "verify https://USER@web.test/a"},
		{args: "list --release " + ocpRelease + ":4.20.0 --release-key key.gpg --signature-store https://USER@web.test/junk?token=sesame"},
		{args: "list -c c.yaml", config: `{updateGraph: "https://USER@web.test/junk?token=sesame", releases: [{channel: stable-4.20}]}`},
		{args: "list -c c.yaml", config: `{releaseController: "ftp://USER@web.test", releases: [{nightly: 4.20.0-0.nightly}]}`},
		{args: "list -c c.yaml", config: `{releaseController: "https://USER@web.test", releases: [{nightly: 4.20.0-0.nightly}]}`},
		{args: "list -c c.yaml", config: `{sources: ["https://USER@web.test/a.yaml"]}`},
		{args: "list -c c.yaml", config: `{charts: "https://USER@web.test/a"}`},
		{args: "list -c c.yaml", config: `{charts: [{"https://USER@web.test/a": 1}]}`},
	}
	for _, password := range []string{"open-sesame", "12/open@#sesame"} {
		with := strings.NewReplacer("USER", "me:"+password)
		for i, use := range uses {
			o.Write("c.yaml", with.Replace(use.config))
			args := strings.Fields(use.args + " -v -o json --log-format " + []string{"text", "json"}[i%2])
			for i := range args {
				args[i] = with.Replace(args[i])
			}
			wantNoPassword(t, o.Run(args...))
		}
	}
}

func wantNoPassword(t *testing.T, got cli.Result) {
	t.Helper()
	if said := got.Stdout + got.Stderr; got.Code == 0 || strings.Contains(said, "sesame") || strings.Contains(said, ":open") || strings.Contains(said, "/open") {
		t.Errorf("want a failure that does not show the password: %s", got)
	}
}

func TestNoMessageHasThePasswordOfAProxy(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	user := cli.New(t, l)
	for _, variable := range l.Env() {
		if strings.HasPrefix(variable, "HTTPS_PROXY=") {
			user.Env = append(user.Env, strings.Replace(variable, "://", "://me:open-sesame@", 1))
		}
	}
	wantNoPassword(t, user.Run("sync", "--image", "quay.io/absent:1", "--to", "absent.test", "-v", "-o", "json"))
}
