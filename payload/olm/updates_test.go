package olm_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/internal/imagetest"
	"github.com/relmirror/relmirror/payload/olm"
)

func TestAnEarlierHeadKeepsItsUpdatePath(t *testing.T) {
	chain := channel("a", "s", "1.0.0", "2.0.0>1.0.0", "3.0.0>2.0.0", "4.0.0>3.0.0")
	for name, tc := range map[string]struct {
		channels, earlier, maxVersion, want, warning string
	}{
		"each step":              {channels: chain, earlier: "a.v1.0.0", want: "a:2.0.0 a:3.0.0 a:4.0.0"},
		"the head replaces it":   {channels: chain, earlier: "a.v3.0.0", want: "a:4.0.0"},
		"the head of a range":    {channels: chain, earlier: "a.v1.0.0 a.v2.0.0", want: "a:3.0.0 a:4.0.0"},
		"the head skips it":      {channels: channel("a", "s", "1.0.0", "3.0.0", "4.0.0>3.0.0~1.0.0"), earlier: "a.v1.0.0", want: "a:4.0.0"},
		"it is gone upstream":    {channels: channel("a", "s", "3.0.0>2.5.0", "4.0.0>3.0.0"), earlier: "a.v2.5.0", want: "a:3.0.0 a:4.0.0"},
		"a skipRange has it":     {channels: chain, earlier: "a.v0.0.5", want: "a:4.0.0"},
		"upstream has no path":   {channels: chain, earlier: "a.v0.5.0", want: "a:4.0.0", warning: "no update leads from a.v0.5.0"},
		"it is above maxVersion": {channels: chain, earlier: "a.v3.0.0", maxVersion: "1.0.0", want: "a:1.0.0", warning: "no update leads from a.v3.0.0"},
		"its channel is dropped": {channels: channel("a", "new", "4.0.0"), earlier: "a.v1.0.0", want: "a:4.0.0", warning: "has dropped the channel s"},
	} {
		t.Run(name, func(t *testing.T) {
			r, defaultChannel := imagetest.New(), "s"
			if strings.Contains(tc.channels, `"new"`) {
				defaultChannel = "new"
			}
			text := pkg("a", defaultChannel) + tc.channels + bundles(r, "a", "1.0.0", "2.0.0", "3.0.0", "4.0.0")
			sel := olm.Selection{Catalog: addCatalog(r, imagetest.Files{"configs/c.json": text}), Packages: []olm.Package{{Name: "a", MaxVersion: tc.maxVersion}}}
			earlier := payload.Catalog{Packages: map[string]payload.CatalogPackage{"a": {Channels: map[string][]string{"s": strings.Fields(tc.earlier)}}}}
			got := imagetest.Must(olm.Read(t.Context(), r, sel, olm.Options{Earlier: []payload.Catalog{earlier}}))
			defer got.Close()
			if warns := got.Problems.Worst() > payload.Note; chosen(got) != tc.want || warns != (tc.warning != "") || (warns && !hasProblem(got.Problems, payload.Warning, tc.warning)) {
				t.Errorf("got %s, want %s; problems: %v", chosen(got), tc.want, got.Problems)
			}
			again := imagetest.Must(olm.Read(t.Context(), r, sel, olm.Options{Earlier: []payload.Catalog{got.Catalog}}))
			defer again.Close()
			if !reflect.DeepEqual(again.Catalog, got.Catalog) {
				t.Errorf("the next run gives %v in place of %v", again.Catalog, got.Catalog)
			}
		})
	}
}
