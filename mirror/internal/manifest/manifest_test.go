package manifest

import (
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

var (
	one, two = "sha256:" + strings.Repeat("1", 64), "sha256:" + strings.Repeat("2", 64)
	sample   = `{ "schemaVersion": 2, "x-vendor": {"b": "<1>", "a": 2}, "manifests": [
		{"size": 1, "digest": "` + one + `", "x-new": true, "platform": {"os": "linux", "architecture": "arm", "variant": "v6"}},
		{"size": 2, "digest": "` + two + `", "platform": {"os": "linux", "architecture": "arm"}}]}`
)

// Locks hold the digests of trimmed indexes, so these bytes are a format.
func TestTrimmedBytesNeverChange(t *testing.T) {
	got, err := Trim([]byte(sample), []digest.Digest{digest.Digest(one)})
	want := `{"manifests":[{"size":1,"digest":"` + one + `","x-new":true,"platform":{"os":"linux","architecture":"arm","variant":"v6"}}],` +
		`"schemaVersion":2,"x-vendor":{"b":"\u003c1\u003e","a":2}}`
	if err != nil || string(got) != want {
		t.Errorf("got %s, %v\nwant %s", got, err, want)
	}
}

func TestVariants(t *testing.T) {
	doc, err := Parse([]byte(sample))
	if err != nil || doc.Describe("").MediaType != ocispec.MediaTypeImageIndex {
		t.Fatalf("%+v, %v", doc, err)
	}
	for platform, want := range map[string]int{"linux/arm": 2, "linux/arm/v6": 1, "Linux/ARM/v7": 1, "linux/arm/v5": 0, "linux/arm64": 0, "windows/arm": 0} {
		selection, err := Select([]string{platform})
		if kept, ok := selection.Keep(doc); err != nil || len(kept) != want || ok != (want > 0) {
			t.Errorf("%s keeps %v, %v, %v", platform, kept, ok, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{sample, `null`, `{"layers":[{"digest":"` + one + `"}]}`, `{"MANIFESTS":[]}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		doc, err := Parse(body)
		if err != nil {
			return
		}
		for _, b := range doc.Describe("").Blobs {
			if b.Digest.Validate() != nil {
				t.Errorf("accepted the digest %q", b.Digest)
			}
		}
		if union, err := Union(body, body); err == nil && string(union) != string(body) {
			t.Errorf("the union with itself is %s", union)
		}
	})
}
