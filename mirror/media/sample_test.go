package media_test

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/relmirror/relmirror/mirror/media"
)

// The samples were written by the release that introduced their format. They are never written again:
// every later release must read them as they are.
func TestSamplesOfFormat1(t *testing.T) {
	sample := func(name string) string { return filepath.Join("testdata", "v1", name) }
	key := must(media.ParsePublicKey(must(os.ReadFile(sample("key.pub")))))
	for _, form := range []string{"layout", "volumes"} {
		sampleShop("1").wantOn(t, sample(form))
		sampleShop("2").wantOn(t, sample("delta"), sample(form))
		wantError(t, openWith(sample(form), key), nil)
		if got := open(t, sample(form)).Sources().Documents; !reflect.DeepEqual(got, sources.Documents) {
			t.Errorf("%s: got sources %v", form, got)
		}

		later := t.TempDir()
		check(os.CopyFS(later, os.DirFS(sample(form))))
		next := sampleShop("2")
		if next.pack(t, later, media.WriteOptions{}); next.fetched != 100 {
			t.Errorf("%s: packing on top of it fetched %d bytes", form, next.fetched)
		}
		next.wantOn(t, later)
	}
}

func sampleShop(version string) *release {
	r := &release{}
	base := r.layer("base", 16_500)
	r.add("quay.io/shop/db:1", base)
	r.add("quay.io/shop/web:"+version, base, r.layer("web"+version, 100))
	return r
}
