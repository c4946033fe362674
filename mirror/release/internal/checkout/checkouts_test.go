package checkout

import (
	"errors"
	"os"
	"path"
	"path/filepath"
	"testing"

	"github.com/relmirror/relmirror/mirror/release/internal/files"
)

func TestCanonicalIsEqualForEachFormOfAnAddress(t *testing.T) {
	for _, url := range []string{
		"https://git.example/Team/fleet", "https://me:secret@git.example:8443/team/fleet.git/", "ssh://git@git.example/team/fleet.git",
		"git@git.example:team/fleet.git", "git.example/team/fleet", "https://git.example/team/fleet?token=x",
	} {
		if got := Canonical(url); got != "git.example/team/fleet" {
			t.Errorf("%s: got %s", url, got)
		}
	}
}

func writeAll(t *testing.T, dir string, content map[string]string) {
	t.Helper()
	for name, text := range content {
		name = filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(text), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
}

func TestWhichFolderIsARepository(t *testing.T) {
	const own, other = "https://git.example/team/fleet", "https://git.example/team/app"
	git := map[string]string{".git/config": "[remote \"origin\"]\n\turl = git@git.example:team/fleet.git\n", ".git/HEAD": "ref: refs/heads/main\n"}
	for name, c := range map[string]struct {
		git     map[string]string
		request Request
		want    string
	}{
		"its remote":                        {git, Request{URL: own, Ref: "main", Path: "apps"}, "sure"},
		"another branch":                    {git, Request{URL: own, Ref: "next", Path: "apps"}, "assumed"},
		"a path that only a branch has":     {git, Request{URL: own, Ref: "tenant", Path: "staging"}, "absent"},
		"another remote with the same path": {git, Request{URL: other, Path: "apps"}, "absent"},
		"the cluster's own":                 {git, Request{URL: other, Path: "apps", Own: Own}, "sure"},
		"a fixed version":                   {git, Request{URL: own, Ref: "v1", Path: "apps", Own: Other}, "absent"},
		"no git":                            {nil, Request{URL: own, Path: "apps"}, "assumed"},
		"no git, and a common name":         {nil, Request{URL: other, Path: "staging"}, "absent"},
		"no git, and the root":              {nil, Request{URL: other}, "absent"},
	} {
		dir := t.TempDir()
		writeAll(t, dir, c.git)
		writeAll(t, dir, map[string]string{"apps/web.yaml": "", "clusters/staging/sync.yaml": ""})
		checkouts := OnDisk(Disk{})
		checkouts.AddNamed(Name(dir), Named{})
		c.request.From = path.Join(Name(dir), "clusters/staging")
		folder, assumed, err := checkouts.Repository(c.request)
		got := map[bool]string{false: "sure", true: "assumed"}[assumed]
		if errors.Is(err, ErrNoCheckout) {
			got = "absent"
		} else if err != nil || folder.root != Name(dir) {
			t.Errorf("%s: got %s, %v", name, folder.root, err)
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestNothingOutsideARepositoryIsRead(t *testing.T) {
	dir := t.TempDir()
	writeAll(t, dir, map[string]string{"private": "x", "repo/.git/config": "x", "repo/own": "x"})
	if err := os.Symlink("../private", filepath.Join(dir, "repo/link")); err != nil {
		t.Skip(err)
	}
	checkouts := OnDisk(Disk{Reader: files.NewReader(nil, 100), Repos: []Repo{{URL: "repo", Dir: filepath.Join(dir, "repo")}}})
	folder, _, err := checkouts.Repository(Request{URL: "repo"})
	if err != nil {
		t.Fatal(err)
	}
	for file, readable := range map[string]bool{"own": true, "../private": false, "link": false, ".git/config": false} {
		if _, err := folder.Read(file); (err == nil) != readable {
			t.Errorf("%s: got %v", file, err)
		}
	}
}
