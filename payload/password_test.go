package payload_test

import (
	"strings"
	"testing"

	"github.com/relmirror/relmirror/payload"
)

func TestHidePasswords(t *testing.T) {
	for _, form := range []string{
		`cannot read "https://USER@charts.test/a:1": denied`,
		"oci://USER@reg.test:5000/a@sha256:1234abcd",
		"http://USER@proxy:3128",
		"http://USER@192.0.2.1/a and http://USER@[2001:db8::1]/b",
	} {
		for _, user := range []string{
			"me:hunter2", "token", ":hunter2", "me:hun/ter2", "me:12/34", "me:/hun", "me:p@ss/w#r?d", "me:two words", "me:a@ b", "me@corp.test:hunter2", "me:100%",
			"me:1st word", "me:12 monkeys", "me: space", "me:newline\n", "first.last:1st word",
		} {
			if got, want := payload.HidePasswords(strings.ReplaceAll(form, "USER", user)), strings.ReplaceAll(form, "USER", "***"); got != want {
				t.Errorf("with %s: got %s, want %s", user, got, want)
			}
		}
	}
	if got := payload.HidePasswords(`--to: "me:hun/ter2@mirror.test/k8s" is wrong`); got != `--to: "***@mirror.test/k8s" is wrong` {
		t.Errorf("with no scheme: got %s", got)
	}
	if got := payload.HidePasswords("https://me:12/34@charts/a"); got != "https://***@charts/a" {
		t.Errorf("with a host of one word: got %s", got)
	}
	for _, text := range []string{
		"oci://registry:5000/charts/a:1@sha256:abcd1234",
		"https://cdn.test:8443/gh/shop@main/index.yaml",
		"a.yaml:3: quay.io/a/b:1.2@sha256:" + strings.Repeat("12", 32) + ": not found",
		"oci://reg.test:5000/charts/a:1@sha256:1234abcd",
		"https://cdn.test:8443/gh/shop@1.2.3/index.yaml",
		"https://charts.test: refused; write to ops@corp.test",
		"https://charts.test:8443/a: refused; write to ops@corp.test",
		"https://localhost:5000/a: refused; write to ops@corp.test",
		"nginx:1@${DIGEST} git@github.com:a/b.git",
	} {
		if got := payload.HidePasswords(text); got != text {
			t.Errorf("%s became %s", text, got)
		}
	}
}
