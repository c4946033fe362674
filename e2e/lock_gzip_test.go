package e2e

import (
	"bytes"
	"compress/gzip"
	"strconv"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

func TestGzippedLock(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	locked := l.Upstream.Seed("quay.io/shop/web:1", "linux/amd64", "linux/arm64")
	mirror := l.Mirror(t, lab.MirrorOptions{})
	user := cli.New(t, l)
	lock := user.Want(0, "lock", "--image", "quay.io/shop/web:1").Stdout
	l.Upstream.Put("quay.io/shop/web:1", lab.Sample("moved"))

	var packed bytes.Buffer
	zw := gzip.NewWriter(&packed)
	if _, err := zw.Write([]byte(lock)); err != nil || zw.Close() != nil {
		t.Fatal("cannot gzip the lock:", err)
	}
	user.Write("lock.json.gz", packed.String())
	user.Write("cut.gz", packed.String()[:packed.Len()-4])

	for want, args := range map[string][]string{
		"cut.gz: damaged gzip data":          {"--lock", "cut.gz"},
		"lock.json.gz: unpacks to more than": {"--lock", "lock.json.gz", "--max-file-size", strconv.Itoa(len(lock) - 1)},
	} {
		if got := user.Want(2, append([]string{"sync", "--to", mirror.Host}, args...)...); !strings.Contains(got.Stderr, want) {
			t.Errorf("want %q: %s", want, got)
		}
	}
	user.Want(0, "sync", "--lock", "lock.json.gz", "--to", mirror.Host)
	if got, err := mirror.Whole("mirror.test/shop/web:1"); got != locked.Digest {
		t.Errorf("the mirror has %s, want %s: %v", got, locked.Digest, err)
	}
}
