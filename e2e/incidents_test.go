package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

// Each folder of testdata/incidents is a public bug report rebuilt as a small release: input/ is the
// release, expected.txt its images, and rewritten/ each file as it must come out.
func TestIncidents(t *testing.T) {
	cases, _ := filepath.Glob("testdata/incidents/*/expected.txt")
	if len(cases) != 5 {
		t.Fatalf("found %v", cases)
	}
	for _, expected := range cases {
		dir, err := filepath.Abs(filepath.Dir(expected))
		if err != nil {
			t.Fatal(err)
		}
		t.Run(filepath.Base(dir), func(t *testing.T) {
			t.Parallel()
			user := cli.New(t, lab.New(t))
			images := fileText(t, expected)
			if got := user.Want(0, "list", "-o", "name", dir+"/input").Stdout; got != images {
				t.Errorf("list printed:\n%s\nwant:\n%s", got, images)
			}
			files, _ := filepath.Glob(dir + "/rewritten/*")
			for _, file := range files {
				got := user.Want(0, "rewrite", dir+"/input/"+filepath.Base(file), "--to", "mirror.test", "--pin", "tag").Stdout
				if got != fileText(t, file) {
					t.Errorf("%s came out as:\n%s", file, got)
				}
			}
			out := syncTwice(t, dir+"/input", strings.Fields(images))
			if err := cli.CompareTrees(out+"/manifests/input", dir+"/rewritten"); err != nil {
				t.Error(err)
			}
		})
	}
}

// Real projects' manifests are not part of this repository. CORPUS names a folder of them, laid out as
// for `make corpus`.
func TestSyncOfRealManifests(t *testing.T) {
	corpus := os.Getenv("CORPUS")
	if corpus == "" {
		t.Skip("CORPUS is not set")
	}
	for _, name := range []string{"calico", "flannel", "multus-v3.2", "sriov-cni", "sriov-device-plugin", "nvidia-device-plugin"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var images []string
			for line := range strings.Lines(fileText(t, filepath.Join(corpus, name, "expected.txt"))) {
				image, _, _ := strings.Cut(line, "#")
				images = append(images, strings.Fields(image)...)
			}
			syncTwice(t, filepath.Join(corpus, name, "input"), images)
		})
	}
}

func fileText(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// syncTwice checks that each image, all named by tag, arrives whole under its upstream digest, and that a
// second run writes nothing and gives the same bytes. It returns the output folder.
func syncTwice(t *testing.T, input string, images []string) string {
	t.Helper()
	l := lab.New(t)
	mirror, user := l.Mirror(t, lab.MirrorOptions{}), cli.New(t, l)
	for _, image := range images {
		l.Upstream.Seed(image, "linux/amd64", "linux/ppc64le")
	}
	user.Want(0, "sync", input, "--to", "mirror.test", "--pin", "tag", "--out", "first")
	for _, image := range images {
		_, path, _ := strings.Cut(image, "/")
		if got, err := mirror.Whole("mirror.test/" + path); err != nil || got != l.Upstream.Digest(image) {
			t.Errorf("%s: the mirror has %s, %v", image, got, err)
		}
	}
	mirror.ResetLog()
	user.Want(0, "sync", input, "--to", "mirror.test", "--pin", "tag", "--out", "second")
	if writes := mirror.Log().Writes(); len(writes) > 0 {
		t.Errorf("the second run wrote:\n%s", writes)
	}
	if err := cli.CompareTrees(user.Path("first"), user.Path("second")); err != nil {
		t.Error(err)
	}
	return user.Path("first")
}
