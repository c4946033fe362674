package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
	"github.com/relmirror/relmirror/mirror/release"
)

func TestReportListsTheFilesThatWereFollowed(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	user := cli.New(t, l)
	l.Upstream.Seed("quay.io/shop/web:1")
	const pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: web}\nspec:\n  containers: [{name: web, image: quay.io/shop/web:1}]\n"
	const url, repository = "https://downloads.example/pod.yaml", "https://charts.example/stable"
	files := map[string]string{
		"base/pod.yaml": pod, "base/kustomization.yaml": "resources: [pod.yaml]\n", "images.txt": "quay.io/shop/web:1\n",
		"prod/kustomization.yaml": "resources: [../base, " + url + "]\nhelmCharts: [{name: shop, repo: " + repository + ", version: 1.0.0}]\n",
	}
	for name, text := range files {
		user.Write(name, text)
	}
	user.Write("shop/Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0\n")
	user.Write("shop/templates/map.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: shop}\n")
	files[url] = strings.Replace(pod, "web}", "other}", 1)
	site := newWebsite(l)
	if err := errors.Join(site.putFile(url, []byte(files[url])), site.putChart(user.Path("shop"), repository)); err != nil {
		t.Fatal(err)
	}
	user.Want(0, "pack", "prod", "images.txt", "--media", "usb")

	listed := reportOf(t, user, "usb").Files
	archive, _ := site.files.Load("charts.example/stable/shop-1.0.0.tgz")
	files[repository] = string(archive.([]byte))
	if len(listed) != len(files)+1 {
		t.Errorf("want %d files and the output of the build, got %v", len(files), listed)
	}
	for name, text := range files {
		others := slices.DeleteFunc(slices.Clone(listed), func(f release.SourceFile) bool {
			return strings.HasPrefix(f.Path, name) && f.Digest == digest.FromString(text)
		})
		if n := len(listed) - len(others); n != 1 {
			t.Errorf("%s is listed %d times in %v", name, n, listed)
		}
	}
}

func TestASignerInALockIsNotTakenAsVerified(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	user := cli.New(t, l)
	l.Upstream.Seed("quay.io/shop/web:1")
	lock := user.Want(0, "lock", "--image", "quay.io/shop/web:1").Stdout
	user.Write("claims.json", strings.Replace(lock, `"manifests":`, `"signers": [{"identity": "`+testIdentity+`"}], "manifests":`, 1))
	if claimed := reportOf(t, user, "claims.json").Images[0].Signers; len(claimed) != 1 {
		t.Fatalf("the edited lock has the signers %v", claimed)
	}

	if again := user.Want(0, "lock", "--lock", "claims.json"); strings.Contains(again.Stdout+again.Stderr, testIdentity) {
		t.Errorf("a run that checked nothing names a signer:\n%s", again)
	}
	user.Want(0, "pack", "--lock", "claims.json", "--media", "usb")
	if signers := reportOf(t, user, "usb").Images[0].Signers; len(signers) > 0 {
		t.Errorf("the media vouches for %v, whom nobody verified", signers)
	}
}

// The head has the checksum of index.json, and is not signed, so whoever changes the one can change the other.
func TestStrictFindsAnIndexThatTheHeadAgreesWith(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	user := cli.New(t, l)
	l.Upstream.Seed("quay.io/shop/web:1")
	user.Want(0, "pack", "--image", "quay.io/shop/web:1", "--media", "usb")
	index := user.Read("usb/index.json")
	renamed := strings.ReplaceAll(index, "shop/web:1", "shop/web:2")
	user.Write("usb/index.json", renamed)
	_, body, _ := strings.Cut(strings.TrimSuffix(user.Read("usb/relmirror.json"), "}\n"), `"media":`)
	body = strings.Replace(body, digest.FromString(index).String(), digest.FromString(renamed).String(), 1)
	for _, name := range []string{"usb/relmirror.json", "usb/relmirror.json.spare"} {
		user.Write(name, fmt.Sprintf(`{"formatVersion":1,"checksum":%q,"media":%s}`, digest.FromString(body), body))
	}

	user.Want(0, "verify", "--media", "usb")
	if got := user.Want(3, "verify", "--media", "usb", "--strict"); !strings.Contains(got.Stderr, "index.json: this file is not the one") {
		t.Errorf("the index is not named:\n%s", got)
	}
	user.Want(0, "pack", "--repair", "--media", "usb")
	user.Want(0, "verify", "--media", "usb", "--strict")
}
