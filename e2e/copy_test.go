package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

// A copyLab is a release of images on three bases, a repository each, and a real mirror.
type copyLab struct {
	*testing.T
	lab    *lab.Lab
	mirror *lab.Mirror
	user   *cli.User
	// want has each image as the mirror should: name:tag@digest.
	want []string
}

const copyImages, copyBlobs = 12, 3 + 2*12

func newCopyLab(t *testing.T) *copyLab {
	t.Parallel()
	l := lab.New(t)
	c := &copyLab{T: t, lab: l, mirror: l.Mirror(t, lab.MirrorOptions{Auth: lab.AuthToken}), user: cli.New(t, l)}
	c.user.Write("auth.json", string(lab.AuthFile(map[string]lab.Login{"mirror.test": c.mirror.Login})))
	var list []string
	for i := range copyImages {
		path := fmt.Sprintf("ocp/app%02d:1", i)
		layers := []lab.Blob{lab.RandomLayer(fmt.Sprint("base", i%3), 200_000), lab.RandomLayer(path, 70_000+int64(i))}
		image := l.Upstream.Put("quay.io/"+path, lab.NewImage(lab.Image{Layers: layers}))
		list, c.want = append(list, "quay.io/"+path), append(c.want, "mirror.test/"+path+"@"+image.Digest.String())
	}
	c.user.Write("images.txt", strings.Join(list, "\n")+"\n")
	return c
}

func (c *copyLab) syncArgs(flags ...string) []string {
	c.lab.Upstream.ResetLog()
	c.mirror.ResetLog()
	return append([]string{"sync", "images.txt", "--to", "mirror.test", "--authfile", "auth.json"}, flags...)
}

func (c *copyLab) syncWhole(flags ...string) {
	c.Helper()
	c.user.Want(0, c.syncArgs(flags...)...)
	if err := c.mirror.AllWhole(c.want...); err != nil {
		c.Fatal(err)
	}
}

func (c *copyLab) wantCount(what string, log lab.Log, want int) {
	c.Helper()
	if len(log) != want {
		c.Errorf("%d %s, want %d:\n%s", len(log), what, want, log)
	}
}

func (c *copyLab) downloads() lab.Log { return c.lab.Upstream.Log().Kind(lab.KindBlob).Method("GET") }

func TestCopyRequests(t *testing.T) {
	c := newCopyLab(t)
	c.syncWhole("--no-attachments")
	log := c.mirror.Log()
	c.wantCount("downloads", c.downloads(), copyBlobs)
	c.wantCount("manifest requests upstream", c.lab.Upstream.Log().Kind(lab.KindManifest), copyImages)
	c.wantCount("upload and mount requests", log.Kind(lab.KindUpload, lab.KindMount), 2*copyBlobs+copyImages-3)
	c.wantCount("blob checks", log.Kind(lab.KindBlob), 1)
	c.wantCount("manifest writes", log.Kind(lab.KindManifest).Writes(), 2*copyImages)
	c.wantCount("reads of new tags", log.Kind(lab.KindManifest).Method("GET"), copyImages)
	c.wantCount("looks for recent records", log.Kind(lab.KindManifest).Method("HEAD"), 2)

	for _, out := range []string{"relmirror-out", "no-previous-lock"} {
		c.syncWhole("--no-attachments", "--out", out)
		c.wantCount("writes", c.mirror.Log().Writes(), 0)
		c.wantCount("GETs upstream", c.lab.Upstream.Log().Kind(lab.KindManifest, lab.KindBlob).Method("GET"), 0)
	}
	if err := cli.CompareTrees(c.user.Path("relmirror-out"), c.user.Path("no-previous-lock")); err != nil {
		t.Error(err)
	}

	c.syncWhole("--no-attachments", "--lock", "relmirror-out/lock.json")
	c.wantCount("requests upstream for pinned images", c.lab.Upstream.Log(), 0)
}

func TestCopyAfterSIGKILLFetchesOnlyWhatWasUnfinished(t *testing.T) {
	for _, writes := range []int64{9, 30, 60, 80} {
		t.Run(fmt.Sprint(writes), func(t *testing.T) {
			c := newCopyLab(t)
			var seen atomic.Int64
			killed := make(chan struct{})
			remove := c.mirror.Use(func(next http.Handler) http.Handler {
				return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					if lab.Classify(r).IsWrite() && seen.Add(1) >= writes {
						<-killed
						panic(http.ErrAbortHandler)
					}
					next.ServeHTTP(w, r)
				})
			})
			run := c.user.Start(c.syncArgs("--jobs", "4")...)
			run.Until(func() bool { return seen.Load() >= writes })
			run.Signal(syscall.SIGKILL)
			run.Wait()
			remove()
			close(killed)

			c.wantEveryTagWhole()
			finished := c.mirror.Log().Kind(lab.KindUpload).Status(http.StatusCreated)
			if len(finished) == 0 && writes >= 30 {
				t.Fatal("the killed run finished no upload, so this would show nothing")
			}
			c.syncWhole()
			for _, download := range c.downloads() {
				_, hex, _ := strings.Cut(download.Reference, ":")
				if slices.ContainsFunc(finished, func(r lab.Request) bool { return strings.Contains(r.URI, hex) }) {
					t.Errorf("fetched again: %s", download)
				}
			}
		})
	}
}

func (c *copyLab) wantEveryTagWhole() {
	for _, image := range c.want {
		repo, _, _ := strings.Cut(image, ":")
		tags, err := c.mirror.Tags(repo)
		if err != nil {
			c.Fatal(err)
		}
		for _, tag := range tags {
			// A write of the killed run may still be under way, and its tag is listed before it can be read.
			if c.mirror.Digest(repo+":"+tag) == "" {
				continue
			}
			if _, err := c.mirror.Whole(repo + ":" + tag); err != nil {
				c.Error(err)
			}
		}
	}
}

func TestCopyRepairsWhatVerifyFinds(t *testing.T) {
	c := newCopyLab(t)
	c.syncWhole()
	verify := []string{"verify", "--lock", "relmirror-out/lock.json", "--authfile", "auth.json"}
	c.user.Want(0, append(verify, "--rehash")...)

	base := lab.RandomLayer("base1", 200_000).Digest
	if err := os.Remove(c.mirror.BlobFile(base)); err != nil {
		t.Fatal(err)
	}
	report := c.user.Want(3, verify...).Stderr
	for i := range copyImages {
		if named := strings.Contains(report, fmt.Sprintf("quay.io/ocp/app%02d:1", i)); named != (i%3 == 1) {
			t.Errorf("image %d is named: %v\n%s", i, named, report)
		}
	}
	c.syncWhole("--repair")
	c.wantCount("downloads", c.downloads(), 1)
	c.user.Want(0, append(verify, "--rehash")...)
}

func TestCopyInShards(t *testing.T) {
	c := newCopyLab(t)
	c.user.Write("shared.json", c.user.Want(0, "lock", "images.txt").Stdout)
	var shards []*cli.Process
	args := c.syncArgs("--lock", "shared.json", "--shard")
	for i := range 3 {
		shards = append(shards, c.user.Start(append(slices.Clone(args), fmt.Sprintf("%d/3", i))...))
	}
	for _, shard := range shards {
		shard.Want(0)
	}
	c.wantCount("downloads by the shards", c.downloads(), copyBlobs)
	c.wantCount("manifests written by the shards", c.mirror.Log().Kind(lab.KindManifest).Writes(), 0)
	c.syncWhole("--lock", "shared.json")
	c.wantCount("downloads by the final run", c.downloads(), 0)
}

func TestCopyOfTrimmedIndexAndReferrersSurvivesGarbageCollection(t *testing.T) {
	c := newCopyLab(t)
	whole := c.lab.Upstream.Seed("quay.io/ocp/multi:1", "linux/amd64", "linux/arm64")
	kept, dropped := whole.Children[0], whole.Children[1]
	sbom := lab.NewArtifact("application/spdx+json", &kept, lab.NewBlob("application/spdx+json", []byte(`{"name":"multi"}`)))
	c.lab.Upstream.PutUntagged("quay.io/ocp/multi", sbom)
	c.user.Write("images.txt", "quay.io/ocp/multi:1\n")
	c.want = []string{"mirror.test/ocp/multi@" + kept.Digest.String(), "mirror.test/ocp/multi@" + sbom.Digest.String()}
	c.syncWhole("--platform", "linux/amd64", "--out", "first")
	if c.mirror.Digest("mirror.test/ocp/multi@"+dropped.Digest.String()) != "" {
		t.Error("the other platform was copied")
	}

	c.lab.Upstream.Put("quay.io/ocp/multi:1", lab.Sample("rebuilt", "linux/amd64", "linux/arm64"))
	c.syncWhole("--platform", "linux/amd64")
	if err := c.mirror.CollectGarbage(t.Context()); err != nil {
		t.Fatal(err)
	}
	c.user.Want(0, "verify", "--lock", "first/lock.json", "--authfile", "auth.json", "--rehash")
}

func TestRepairNeverPassesDamage(t *testing.T) {
	flip := func(data []byte) []byte { data[len(data)-4] ^= 1; return data }
	layer := func(*copyLab) digest.Digest { return lab.RandomLayer("base1", 200_000).Digest }
	manifest := func(c *copyLab) digest.Digest { return c.mirror.Digest(c.want[0]) }
	for name, tc := range map[string]struct {
		piece  func(*copyLab) digest.Digest
		damage func([]byte) []byte
	}{
		"flipped layer":   {layer, flip},
		"truncated layer": {layer, func(data []byte) []byte { return data[:100] }},
		"edited manifest": {manifest, func(data []byte) []byte { return append(data, ' ') }},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCopyLab(t)
			c.syncWhole()
			file := c.mirror.BlobFile(tc.piece(c))
			data, err := os.ReadFile(file)
			if err == nil {
				err = os.WriteFile(file, tc.damage(data), 0o644)
			}
			if err != nil {
				t.Fatal(err)
			}
			// distribution takes an upload of a digest that it has a file for, and keeps the file.
			said := c.user.Want(1, c.syncArgs("--repair")...).Stderr
			if inStorage := strings.TrimPrefix(filepath.ToSlash(file), filepath.ToSlash(c.mirror.Dir)+"/"); !strings.Contains(said, inStorage) {
				t.Errorf("%s is not named:\n%s", inStorage, said)
			}
			if err := os.Remove(file); err != nil {
				t.Fatal(err)
			}
			c.syncWhole("--repair")
		})
	}
}

func TestMirrorNamesThatTheRunItselfCreates(t *testing.T) {
	c := newCopyLab(t)
	index := c.lab.Upstream.Seed("quay.io/ocp/multi:1", "linux/amd64", "linux/arm64")
	c.want = []string{"mirror.test/ocp/multi:1@" + index.Digest.String()}
	c.user.Write("images.txt", "quay.io/ocp/multi:1\nmirror.test/ocp/multi:1\nmirror.test/ocp/multi@"+index.Children[1].Digest.String()+"\n")
	c.user.Want(0, c.syncArgs("--dry-run")...)
	c.wantCount("writes", c.mirror.Log().Writes(), 0)
	c.syncWhole("--out", "first")
	c.syncWhole("--out", "second")
	if err := cli.CompareTrees(c.user.Path("first"), c.user.Path("second")); err != nil {
		t.Error(err)
	}

	c.mirror = c.lab.Mirror(t, lab.MirrorOptions{})
	c.user.Want(0, c.syncArgs("--lock", "first/lock.json", "--shard", "0/2")...)
	c.syncWhole("--lock", "first/lock.json")

	c.user.Write("images.txt", "quay.io/ocp/multi:1\nmirror.test/ocp/multi:2\n")
	c.user.Want(1, c.syncArgs("--dry-run")...)
}
