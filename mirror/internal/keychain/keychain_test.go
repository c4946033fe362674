package keychain

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/relmirror/relmirror/payload"
)

func encode(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }

// auths gives each of the keys the user, with the key as the password.
func auths(user string, keys ...string) string {
	var entries []string
	for _, key := range keys {
		entries = append(entries, fmt.Sprintf(`%q: {"auth": %q, "email": "a@b.test"}`, key, encode(user+":"+key)))
	}
	return "{\"auths\": {\n" + strings.Join(entries, ",\n") + "}}\n"
}

// newHome makes an empty home, and returns a function that writes a file there.
func newHome(t *testing.T) func(name, content string) string {
	home := t.TempDir()
	for _, name := range []string{"REGISTRY_AUTH_FILE", "DOCKER_CONFIG", "XDG_CONFIG_HOME"} {
		t.Setenv(name, "")
	}
	for _, name := range []string{"HOME", "USERPROFILE", "XDG_RUNTIME_DIR"} {
		t.Setenv(name, home)
	}
	t.Setenv("PATH", home+string(os.PathListSeparator)+os.Getenv("PATH"))
	return func(name, content string) string {
		path := filepath.Join(home, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o700)); err != nil {
			t.Fatal(err)
		}
		return path
	}
}

func load(t *testing.T, paths ...string) *Keychain {
	t.Helper()
	k, err := Load(paths)
	if err != nil {
		t.Fatal(err)
	}
	return k
}

func find(t *testing.T, k *Keychain, name string) Credential {
	t.Helper()
	repo, err := payload.ParseRepo(name)
	if err != nil {
		t.Fatal(err)
	}
	return k.Find(t.Context(), repo)
}

func want(t *testing.T, k *Keychain, logins map[string]string) {
	t.Helper()
	for name, want := range logins {
		if got := find(t, k, name).Secret; got.Username+":"+got.Password != want {
			t.Errorf("%s got %s:%s, want %s", name, got.Username, got.Password, want)
		}
	}
}

func TestLongestPrefix(t *testing.T) {
	write := newHome(t)
	want(t, load(t, write("a", auths("u", "q.test", "q.test/a", "q.test/a/b/", "r.test/only", "https://S.test/v2/", "s.test:5000"))), map[string]string{
		"q.test/a/b/c": "u:q.test/a/b/", "q.test/a/b": "u:q.test/a/b/", "q.test/a/bc": "u:q.test/a", "q.test/ab": "u:q.test",
		"q.test:443/x": "u:q.test", "q.test:5000/x": ":", "r.test/other": ":",
		"s.test/x": "u:https://S.test/v2/", "s.test:5000/x": "u:s.test:5000",
	})
}

func TestDockerHubAliases(t *testing.T) {
	write := newHome(t)
	for _, key := range []string{"https://index.docker.io/v1/", "docker.io", "index.docker.io", "registry-1.docker.io", "docker.io/library"} {
		want(t, load(t, write("a", auths("u", key))), map[string]string{"nginx": "u:" + key, "registry-1.docker.io/library/nginx": "u:" + key})
	}
}

func TestEveryFileIsReadInOrder(t *testing.T) {
	write := newHome(t)
	t.Setenv("REGISTRY_AUTH_FILE", write("env", auths("env", "2.test", "3.test")))
	write(".docker/config.json", auths("docker", "3.test", "4.test"))
	write("containers/auth.json", auths("runtime", "4.test", "5.test"))
	write(".config/containers/auth.json", auths("config", "5.test", "6.test"))
	k := load(t, write("first", auths("first", "1.test")), write("empty", ""), write("second", auths("second", "1.test/x", "2.test")))
	want(t, k, map[string]string{
		"1.test/x": "first:1.test", "2.test/x": "second:2.test", "3.test/x": "env:3.test",
		"4.test/x": "docker:4.test", "5.test/x": "runtime:5.test", "6.test/x": "config:6.test",
	})
}

func TestFormsOfAPullSecret(t *testing.T) {
	write := newHome(t)
	plain := auths("u", "q.test")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	for name, content := range map[string]string{
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"UTF-16":       wide,
		"echoed":       `{"auths": {"q.test": {"auth": "` + encode("u:q.test\n") + `"}}}`,
		"fields":       `{"auths": {"q.test": {"username": "u", "password": "q.test"}}}`,
		"dockercfg":    `{"q.test": {"auth": "` + encode("u:q.test") + `"}}`,
		"YAML Secret":  "apiVersion: v1\r\nkind: Secret\r\ndata:\r\n  .dockerconfigjson: " + encode(plain) + "\r\n",
		"JSON Secret":  `{"kind": "Secret", "data": {".dockerconfigjson": "` + encode(plain) + `"}}`,
		"stringData":   fmt.Sprintf("kind: Secret\nstringData:\n  .dockerconfigjson: %q\n", plain),
	} {
		t.Run(name, func(t *testing.T) { want(t, load(t, write("a", content)), map[string]string{"q.test/x": "u:q.test"}) })
	}
}

func TestErrorsNameTheFileAndNoSecret(t *testing.T) {
	write := newHome(t)
	for content, words := range map[string]string{
		"{\n\"auths\": hunter2}":                  "line 2",
		"{\x00}\x00":                              "byte order mark",
		`{"auths": ["hunter2"]}`:                  "wrong type",
		"kind: Secret\ndata: {password: hunter2}": ".dockerconfigjson",
	} {
		path := write("a", content)
		_, err := Load([]string{path})
		if text := fmt.Sprint(err); !strings.Contains(text, path) || !strings.Contains(text, words) || strings.Contains(text, "hunter2") {
			t.Errorf("%s gave %v", content, err)
		}
	}
}

func TestAMalformedEntrySpoilsNoOther(t *testing.T) {
	write := newHome(t)
	for _, entry := range []string{`{"auth": "hunter2"}`, `{"auth": "!hunter2"}`, `{"auth": ["hunter2"]}`, `"hunter2"`} {
		path := write("a", `{"auths": {"old.test": `+entry+`, "q.test": {"auth": "`+encode("u:p")+`"}}}`)
		k := load(t, path)
		want(t, k, map[string]string{"q.test/x": "u:p"})
		found := k.Find(t.Context(), payload.Repo{Host: "old.test", Path: "x"})
		for _, text := range []string{fmt.Sprint(k.Malformed()), fmt.Sprint(found.Trouble)} {
			if !found.Anonymous() || !strings.Contains(text, "old.test in "+path) || strings.Contains(text, "hunter2") {
				t.Errorf("%s gave %s", entry, text)
			}
		}
	}
}

func TestHelpers(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the helpers are shell scripts")
	}
	write := newHome(t)
	helper := func(name, script string) string { return write("docker-credential-"+name, "#!/bin/sh\n"+script+"\n") }
	echo := helper("echo", `echo >>"$0.calls"; echo "{\"Username\": \"helper\", \"Secret\": \"$(cat)\"}"`)
	helper("token", `echo '{"Username": "<token>", "Secret": "refresh"}'`)
	helper("none", "echo credentials not found in native keychain; exit 1")
	helper("broken", "echo hunter2; exit 3")
	helper("slow", "exec sleep 60")
	k := load(t, write("a", `{"auths": {"later.test": {}}, "credsStore": "none", "credHelpers": {
		"q.test": "echo", "docker.io": "echo", "token.test": "token", "broken.test": "broken", "slow.test": "slow", "absent.test": "absent"}}`),
		write("b", auths("u", "later.test")))

	want(t, k, map[string]string{
		"q.test/a": "helper:q.test", "q.test/b": "helper:q.test", "nginx": "helper:https://index.docker.io/v1/", "later.test/a": "u:later.test",
	})
	if calls, _ := os.ReadFile(echo + ".calls"); len(calls) != 2 {
		t.Errorf("the helper ran %d times for two hosts", len(calls))
	}
	if got := find(t, k, "token.test/a").Secret; got.IdentityToken != "refresh" {
		t.Error("no identity token")
	}
	for _, c := range [][2]string{{"public.test", "<nil>"}, {"broken.test", "exit status 3"}, {"absent.test", "not found"}, {"slow.test", "no answer"}} {
		if c[0] == "slow.test" {
			k.helpers.timeout = 50 * time.Millisecond
		}
		got := find(t, k, c[0]+"/a")
		if text := fmt.Sprint(got.Trouble); !got.Anonymous() || !strings.Contains(text, c[1]) || strings.Contains(text, "hunter2") {
			t.Errorf("%s: %s", c[0], text)
		}
	}
}
