package payload_test

import (
	"strings"
	"testing"

	"github.com/relmirror/relmirror/payload"
)

// FuzzParseRef checks that a parsed reference is normal: its text parses to itself.
func FuzzParseRef(f *testing.F) {
	for _, seed := range []string{"nginx", "a/b:1", "Quay.IO:443/a/b", "[::1]:5000/a", "index.docker.io/a", "a@sha256:" + strings.Repeat("0", 64)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		ref, err := payload.ParseRef(text)
		if err != nil {
			return
		}
		if again, err := payload.ParseRef(ref.String()); err != nil || again != ref {
			t.Errorf("%q gives %s, which gives %s, %v", text, ref, again, err)
		}
	})
}
