//go:build e2e

package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

func TestBombsUnderAMemoryCap(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux counts mapped memory against ulimit -d")
	}
	binary, err := cli.Binary()
	if err != nil {
		t.Fatal(err)
	}
	user := cli.New(t, lab.New(t))
	// The cap is below the 256 MiB that one value may decode to.
	capped := func(args ...string) cli.Result {
		return user.StartProgram("sh", append([]string{"-c", `ulimit -d 240000 && exec "$0" "$@"`, binary}, args...)...).Wait()
	}
	if got := capped("--help"); got.Code != 0 {
		t.Fatalf("relmirror does not start under the cap, which leaves no room for the race detector: %s", got)
	}

	aliases := "a0: &a0 {image: a/b}\n"
	for i := 1; i <= 12; i++ {
		aliases += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 10))
	}
	var member bytes.Buffer
	zw := gzip.NewWriter(&member)
	if _, err := zw.Write(make([]byte, 1<<20)); err != nil || zw.Close() != nil {
		t.Fatal("cannot gzip:", err)
	}
	gibibyte := base64.StdEncoding.EncodeToString(bytes.Repeat(member.Bytes(), 1024))
	nested := `{"image": "a/b"}`
	for range 17 {
		nested = base64.StdEncoding.EncodeToString([]byte(nested))
	}
	for name, bomb := range map[string]struct{ text, flag string }{
		"aliases.yaml": {aliases, "--max-decoded-size"},
		"gzip.yaml":    {"a: data:;base64," + gibibyte, "--max-decoded-size"},
		"comment.yaml": {"image: quay.io/a/b:1 # " + gibibyte, "--max-decoded-size"}, // Only the proof reads this.
		"nested.yaml":  {"a: " + nested, "--max-depth"},
	} {
		user.Write(name, bomb.text)
		got := capped("rewrite", name, "--to", "mirror.test")
		if got.Code != 2 || !strings.Contains(got.Stderr, bomb.flag) || got.Stdout != "" {
			t.Errorf("%s: want exit 2 and %s, got exit %d: %.500s", name, bomb.flag, got.Code, got.Stderr)
		}
	}
}
