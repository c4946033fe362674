//go:build e2e

package transport

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/relmirror/relmirror/e2e/internal/lab"
)

func (b *bed) useProduct(p *lab.Product) (collect func(...string)) {
	b.target, b.stored = p.Server, p.Inspector
	return p.CollectGarbage
}

func TestRealRegistriesKeepTheContract(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*bed) (collect func(...string)){
		"distribution 3": func(b *bed) func(...string) {
			m := b.useDistribution(lab.MirrorOptions{Auth: lab.AuthToken})
			return func(...string) { b.check(m.CollectGarbage(b.Context())) }
		},
		"distribution 2.8": func(b *bed) func(...string) { return b.useProduct(b.Distribution2(b.T, b.TempDir())) },
		"zot":              func(b *bed) func(...string) { return b.useProduct(b.Zot(b.T)) },
		"Gitea":            func(b *bed) func(...string) { return b.useProduct(b.Gitea(b.T)) },
	} {
		t.Run(name, func(t *testing.T) {
			b := newLab(t)
			collect := start(b)
			b.nightlyJob().keepsTheContract(collect)
		})
	}
}

// docs/registries.md warns of this.
func TestDistribution2DeletesTheChildrenOfATaggedIndex(t *testing.T) {
	b := newLab(t)
	collect, j := b.useProduct(b.Distribution2(t, t.TempDir())), b.nightlyJob()
	night := j.build(1)
	j.user.Want(0, night.syncArgs()...)
	collect("--delete-untagged")
	b.wantWords(j.user.Want(3, "verify", "--lock", nightlyRecords+":shop_N1").Stderr, night.index.Children[0].Digest.String())
	j.user.Want(0, append(night.syncArgs(), "--repair")...)
	j.wantHeld(nightly, night)
}

var diskStep = flag.Int("disk-step", 4, "how many more pages of room distribution 2.8 gets in each round of TestDiskFills")

// The disk fills during the second night, after ever more of it, and then gets room again.
func TestDiskFills(t *testing.T) {
	t.Parallel()
	lab.Program(t, "docker-registry")
	lab.Isolate(t, func(m *lab.Machine) {
		for name, step := range map[string]int{"distribution 2.8": *diskStep, "distribution 3": 13} {
			t.Run(name, func(t *testing.T) {
				b := &bed{T: t, Lab: m.Lab, up: m.Upstream}
				disk := t.TempDir()
				b.check(syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=4m"))
				defer syscall.Unmount(disk, syscall.MNT_DETACH) //nolint:errcheck // The mount ends with the namespace.
				if name == "distribution 3" {
					b.useDistribution(lab.MirrorOptions{Dir: disk})
				} else {
					b.useProduct(b.Distribution2(t, disk))
				}
				b.nightlyJob().sweepFullDisk(disk, step)
			})
		}
	})
}

func (j *nightlyJob) sweepFullDisk(disk string, step int) {
	first, second, third := j.build(1), j.build(2), j.build(3)
	j.user.Want(0, first.syncArgs()...)
	storage, saved := filepath.Join(disk, "docker"), j.TempDir()
	j.check(os.CopyFS(saved, os.DirFS(storage)))
	rounds, deletions := 0, 0
	for pages := 0; ; pages += step {
		j.check(os.RemoveAll(storage))
		j.check(os.CopyFS(storage, os.DirFS(saved)))
		filler := j.fill(disk, pages)
		failed := j.user.Run(second.syncArgs()...)
		j.check(os.Remove(filler))
		if failed.Code == 0 {
			j.wantHeld(nightly, second)
			break
		}
		j.Logf("with room for %d pages", pages)
		j.wantWords(failed.Stderr, "no space left")
		// Half of the time, nobody runs the failed command again.
		if rounds++; rounds%2 == 0 {
			deletions += j.followHints(disk, second.syncArgs())
			j.wantHeld(nightly, second)
		}
		deletions += j.followHints(disk, third.syncArgs()) + j.followHints(disk, pruneArgs)
		j.wantHeld(nightly, third)
		if tag := nightlyWeb + ":N1"; j.stored.Digest(tag) != "" {
			j.Errorf("%s was not pruned", tag)
		}
	}
	if j.Logf("%d rounds, in which %d files had to be deleted", rounds, deletions); rounds < 3 {
		j.Error("the disk hardly ever filled")
	}
}

// fill leaves a disk room for that many pages, and returns the file that takes the rest.
func (j *nightlyJob) fill(disk string, pages int) string {
	var stat syscall.Statfs_t
	j.check(syscall.Statfs(disk, &stat))
	filler := filepath.Join(disk, "filler")
	j.check(os.WriteFile(filler, make([]byte, (int(stat.Bavail)-pages)*os.Getpagesize()), 0o644))
	return filler
}

var storagePath = regexp.MustCompile(`hint: .*(docker/registry/v2/[\w./-]*\w)`)

// followHints runs a command until it succeeds. Each failure must name a file to delete, which it does and counts. Requests
// that were under way together may each have left one.
func (j *nightlyJob) followHints(disk string, args []string) (deleted int) {
	j.Helper()
	for ; ; deleted++ {
		result := j.user.Run(args...)
		if result.Code == 0 {
			return deleted
		}
		_, failures, _ := strings.Cut(result.Stderr, "error:")
		named := storagePath.FindStringSubmatch(failures)
		if named == nil || deleted == 3 {
			j.Fatal(result)
		}
		j.Logf("%s: deleting %s", args[0], named[1])
		_, err := os.Stat(filepath.Join(disk, named[1]))
		j.check(err)
		j.check(os.RemoveAll(filepath.Join(disk, named[1])))
	}
}
