package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/relmirror/relmirror/"

// TestImportDirections holds the table in docs/architecture.md, for all that each package pulls in.
func TestImportDirections(t *testing.T) {
	const verbs = "mirror/release"
	mayImport := map[string][]string{
		"payload": {"payload"},
		"mirror":  {"mirror", "payload"},
		"rewrite": {"rewrite", "payload"},
		verbs:     {verbs, "mirror", "rewrite", "payload"},
		"cmd":     {"cmd", verbs, "mirror", "rewrite", "payload"},
	}
	// Large libraries stay in the packages that need them, so that a program that only copies does not link them.
	confined := map[string][]string{
		"helm.sh/":                              {"payload/helm", verbs, "cmd/"},
		"sigs.k8s.io/kustomize/":                {"payload/kustomize", verbs, "cmd/"},
		"k8s.io/client-go/":                     {"payload/helm", "payload/cluster", verbs, "cmd/"},
		"github.com/sigstore/sigstore-go/":      {verbs, "cmd/"},
		"github.com/distribution/distribution/": {},
	}
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`,
		module+"payload/...", module+"mirror/...", module+"rewrite/...", module+"cmd/...").Output()
	if err != nil || len(out) == 0 {
		t.Fatalf("go list: %v", err)
	}
	top := func(pkg string) string {
		if pkg = strings.TrimPrefix(pkg, module); strings.HasPrefix(pkg, verbs) {
			return verbs
		}
		return strings.Split(pkg, "/")[0]
	}
	for line := range strings.Lines(string(out)) {
		fields := strings.Fields(line)
		pkg := strings.TrimPrefix(fields[0], module)
		for _, dep := range fields[1:] {
			if strings.HasPrefix(dep, module) && !slices.Contains(mayImport[top(pkg)], top(dep)) {
				t.Errorf("%s imports %s", pkg, dep)
			}
			for library, users := range confined {
				if strings.HasPrefix(dep, library) && !slices.ContainsFunc(users, func(user string) bool { return strings.HasPrefix(pkg, user) }) {
					t.Errorf("%s imports %s", pkg, dep)
				}
			}
		}
	}
}
