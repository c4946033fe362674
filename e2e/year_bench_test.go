//go:build linux

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
	"github.com/relmirror/relmirror/payload"
)

const yearNights, yearImages = 365, 200

// seedNight returns a night's images, each of two platforms. One of them is newer than the night before.
func seedNight(l *lab.Lab, night int, seeded map[string]bool) (images []string) {
	for i := range yearImages {
		ref := fmt.Sprintf("quay.io/shop/service-%d:1.%d", i, (night+i)/yearImages)
		if !seeded[ref] {
			seeded[ref] = l.Upstream.Seed(ref, "linux/amd64", "linux/arm64").Digest != ""
		}
		images = append(images, ref)
	}
	return images
}

// fillYear leaves the mirror as a year of nightlies would. It copies all their images in one run,
// and cuts each night's record out of that run's.
func fillYear(b *testing.B, l *lab.Lab, mirror *lab.Mirror) {
	check := func(err error) {
		b.Helper()
		if err != nil {
			b.Fatal(err)
		}
	}
	user, seeded := cli.New(b, l), map[string]bool{}
	var nights [][]string
	for night := range yearNights {
		nights = append(nights, seedNight(l, night, seeded))
	}
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(nights...))))
	user.Want(0, "sync", "--to", "mirror.test", "--name", "shop", "--publish", "all", "--image", strings.Join(all, ","))
	whole, err := payload.DecodeLock([]byte(user.Read("relmirror-out/lock.json")))
	check(err)
	first, err := mirror.Manifest(records + ":shop_all")
	check(err)
	var record ocispec.Manifest
	check(json.Unmarshal(first.Body, &record))
	check(mirror.Remove(records + "@" + first.Digest.String()))
	for night, names := range nights {
		images := slices.DeleteFunc(slices.Clone(whole.Content.Images), func(img payload.Image) bool { return !slices.Contains(names, img.Source.String()) })
		placement, _ := payload.Place(images, whole.Placement.Mirror)
		encoded, err := (&payload.Lock{Content: payload.Inventory{Images: images}, Placement: placement}).Encode()
		check(err)
		lock := lab.NewBlob(record.Layers[0].MediaType, encoded)
		record.Layers[0] = lock.Descriptor
		record.Annotations[ocispec.AnnotationVersion] = fmt.Sprint(night)
		record.Annotations[ocispec.AnnotationCreated] = time.Now().AddDate(0, 0, night-yearNights).Format(time.RFC3339)
		body, err := json.Marshal(record)
		check(err)
		m := lab.RawManifest(record.MediaType, body, lock)
		check(mirror.Put(records+":_staged_shop_"+m.Digest.Encoded(), m))
		m.Blobs = nil
		check(mirror.Put(fmt.Sprint(records, ":shop_", night), m))
	}
}

// BenchmarkYear runs each command on a mirror with a year of nightlies that was never pruned.
// The commands change the mirror, so give it -benchtime 1x.
func BenchmarkYear(b *testing.B) {
	l := lab.New(b)
	mirror := l.Mirror(b, lab.MirrorOptions{})
	fillYear(b, l, mirror)
	measureYear(b, l, mirror)
}

func measureYear(b *testing.B, l *lab.Lab, mirror *lab.Mirror) {
	user := cli.New(b, l)
	user.Env = append(user.Env, "RELMIRROR_TO=mirror.test", "RELMIRROR_NAME=shop")
	user.Write("images.txt", strings.Join(seedNight(l, yearNights, map[string]bool{}), "\n"))
	binary, err := cli.Binary()
	if err != nil {
		b.Fatal(err)
	}
	for _, step := range [][2]string{
		{"releases", "releases"}, {"config", "config"}, {"sync", "sync images.txt --publish tonight"},
		{"prune-one", "prune --keep 365 --yes"}, {"prune-most", "prune --keep 14 --yes"}, {"sync-pruned", "sync images.txt --publish again"},
	} {
		b.Run(step[0], func(b *testing.B) {
			mirror.ResetLog()
			cmd := exec.CommandContext(b.Context(), binary, strings.Fields(step[1])...)
			cmd.Dir, cmd.Env = user.Dir, user.Env
			b.ReportMetric(peakOf(b, cmd), "peak-MB")
			b.ReportMetric((cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds(), "cpu-s")
			b.ReportMetric(float64(len(mirror.Log())), "requests")
			b.ReportMetric(float64(mirror.Log().BytesSent())/1e6, "read-MB")
		})
	}
}

// peakOf runs cmd and returns its peak memory in MB. It samples /proc, since the figure that wait gives
// includes this process's memory.
func peakOf(b *testing.B, cmd *exec.Cmd) (peak float64) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	done := make(chan error)
	go func() { done <- cmd.Wait() }()
	for {
		select {
		case err := <-done:
			if err != nil {
				b.Fatalf("%v\n%s", err, &stderr)
			}
			return peak
		case <-time.After(20 * time.Millisecond):
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
			_, figure, _ := strings.Cut(string(status), "VmHWM:")
			var kB float64
			if _, err := fmt.Sscan(figure, &kB); err == nil {
				peak = kB * 1024 / 1e6
			}
		}
	}
}
