package olm_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/internal/imagetest"
	"github.com/relmirror/relmirror/payload/olm"
)

func sampleCatalog(r *imagetest.Registry) payload.Ref {
	needs := func(name, versions string) string {
		return fmt.Sprintf(`{"type": "olm.package.required", "value": {"packageName": %q, "versionRange": %q}}`, name, versions)
	}
	const widget = `{"group": "a.test", "version": "v1", "kind": "Widget"}`
	single := func(name string, properties ...string) string {
		return pkg(name, "s") + channel(name, "s", "1.0.0") + bundle(r, name, "1.0.0", properties...)
	}
	return addCatalog(r, imagetest.Files{
		"configs/db/catalog.json": pkg("db", "stable") + bundles(r, "db", "1.0.0", "1.1.0", "1.2.0-5", "1.2.0", "2.0.0") +
			channel("db", "stable", "1.0.0", "1.1.0>1.0.0", "1.2.0-5>1.1.0", "1.2.0>1.2.0-5") + channel("db", "fast", "1.2.0", "2.0.0>1.2.0"),
		"configs/skip.json": pkg("skip", "s") + bundles(r, "skip", "1.0.0", "2.0.0", "3.0.0", "4.0.0") +
			channel("skip", "s", "1.0.0", "2.0.0", "3.0.0~1.0.0~2.0.0", "4.0.0>3.0.0"),
		"configs/cut.json": pkg("cut", "s") + bundles(r, "cut", "1.0.0", "2.0.0", "3.0.0", "4.0.0") +
			channel("cut", "s", "1.0.0", "2.0.0>1.0.0", "3.0.0>2.0.0~2.0.0", "4.0.0>3.0.0~1.0.0") +
			channel("cut", "older-opm", "1.0.0", "2.0.0>1.0.0", "3.0.0>2.0.0~2.0.0", "4.0.0>3.0.0"),
		"configs/back.json": pkg("back", "s") + bundles(r, "back", "1.0.0", "2.0.0") + channel("back", "s", "2.0.0", "1.0.0>2.0.0"),
		"configs/more.json": single("app", `{"type": "olm.gvk.required", "value": `+widget+`}`) +
			single("widgets", `{"type": "olm.gvk", "value": `+widget+`}`, needs("db", ">=1.0.0 <1.2.0-0"), needs("app", "1.x")) +
			single("modern", needs("db", ">=2.0.0")) + single("dated", needs("skip", "1.0.0")) +
			single("lonely", needs("elsewhere", ">=1.0.0")) +
			single("fussy", `{"type": "olm.constraint", "value": {"all": {"constraints": [{"cel": {"rule": "true"}}, {"not": {"constraints": []}},
				{"any": {"constraints": [{"package": {"packageName": "none"}}, {"package": {"packageName": "back", "versionRange": ">0.0.0"}}]}}]}}}`),
	})
}

func TestSelection(t *testing.T) {
	r := imagetest.New()
	ref := sampleCatalog(r)
	only := func(p olm.Package) olm.Selection { return olm.Selection{Packages: []olm.Package{p}} }
	for name, tc := range map[string]struct {
		sel      olm.Selection
		want     string
		severity payload.Severity
		says     string
	}{
		"heads":                  {sel: only(olm.Package{Name: "db"}), want: "db:1.2.0 db:2.0.0"},
		"head is not the newest": {sel: only(olm.Package{Name: "back"}), want: "back:1.0.0"},
		"range":                  {sel: only(olm.Package{Name: "db", MinVersion: "1.1.0", MaxVersion: "1.2.0"}), want: "db:1.1.0 db:1.2.0 db:1.2.0-5"},
		"channel's range": {
			sel:  only(olm.Package{Name: "db", MinVersion: "1.2.0", Channels: []olm.Channel{{Name: "stable", MaxVersion: "v1.0.0"}}}),
			want: "db:1.0.0",
		},
		"full channel": {
			sel:  olm.Selection{Full: true, Packages: []olm.Package{{Name: "db", Channels: []olm.Channel{{Name: "fast"}}}}},
			want: "db:1.2.0 db:2.0.0", says: "the default channel is now fast",
		},
		"two heads are joined": {
			sel:  olm.Selection{Packages: []olm.Package{{Name: "skip", MaxVersion: "1.0.0"}, {Name: "skip"}}},
			want: "skip:1.0.0 skip:3.0.0 skip:4.0.0", severity: payload.Warning, says: "also taking skip.v3.0.0",
		},
		"two heads are not joined above maxVersion": {
			sel:  only(olm.Package{Name: "skip", MaxVersion: "2.0.0"}),
			want: "skip:2.0.0", severity: payload.Warning, says: "leaving out skip.v1.0.0",
		},
		"a requirement does not pass maxVersion": {
			sel:  olm.Selection{Packages: []olm.Package{{Name: "modern"}, {Name: "db", MaxVersion: "1.0.0", Channels: []olm.Channel{{Name: "stable"}}}}},
			want: "db:1.0.0 modern:1.0.0", severity: payload.Finding, says: "the maxVersion of package db rules out",
		},
		"a required bundle that is left out is unmet": {
			sel:  olm.Selection{Packages: []olm.Package{{Name: "dated"}, {Name: "skip", MinVersion: "2.0.0", MaxVersion: "2.0.0"}}},
			want: "dated:1.0.0 skip:2.0.0", severity: payload.Finding, says: "the maxVersion of package skip rules out",
		},
		"a skip would strand a bundle": {
			sel:  only(olm.Package{Name: "cut", Channels: []olm.Channel{{Name: "s", MaxVersion: "3.0.0"}}}),
			want: "cut:2.0.0 cut:3.0.0", severity: payload.Warning, says: "leaving out cut.v1.0.0",
		},
		"a skip strands it upstream too": {
			sel:  only(olm.Package{Name: "cut", Channels: []olm.Channel{{Name: "older-opm", MaxVersion: "3.0.0"}}}),
			want: "cut:1.0.0 cut:2.0.0 cut:3.0.0",
		},
		"dependencies, in a cycle": {sel: only(olm.Package{Name: "app"}), want: "app:1.0.0 db:1.1.0 widgets:1.0.0", says: "requires the API a.test/v1 Widget"},
		"no dependencies":          {sel: olm.Selection{SkipDependencies: true, Packages: []olm.Package{{Name: "app"}}}, want: "app:1.0.0"},
		"unmet":                    {sel: only(olm.Package{Name: "lonely"}), want: "lonely:1.0.0", severity: payload.Finding, says: "the package elsewhere"},
		"constraints":              {sel: only(olm.Package{Name: "fussy"}), want: "back:1.0.0 fussy:1.0.0", severity: payload.Warning, says: "a CEL rule"},
		"everything": {
			want: "app:1.0.0 back:1.0.0 cut:4.0.0 dated:1.0.0 db:1.1.0 db:1.2.0 db:1.2.0-5 db:2.0.0 fussy:1.0.0 lonely:1.0.0 modern:1.0.0 " +
				"skip:1.0.0 skip:3.0.0 skip:4.0.0 widgets:1.0.0",
			severity: payload.Warning, says: "also taking db.v1.2.0-5",
		},
	} {
		t.Run(name, func(t *testing.T) {
			tc.sel.Catalog = ref
			got := imagetest.Must(olm.Read(t.Context(), r, tc.sel, olm.Options{}))
			if chosen(got) != tc.want || got.Problems.Worst() != tc.severity || (tc.says != "" && !hasProblem(got.Problems, tc.severity, tc.says)) {
				t.Errorf("got %s, want %s; problems: %v", chosen(got), tc.want, got.Problems)
			}
			again, err := olm.Read(t.Context(), r, olm.Selection{Catalog: publish(r, got), Full: true}, olm.Options{})
			if err != nil || chosen(again) != tc.want || again.Artifact != nil {
				t.Errorf("the filtered catalog is not valid, or offers something else: %v", err)
			}
		})
	}
}

// Each bundle of these channels replaces and skips earlier ones at random.
func TestNoRangeTakesMoreThanItsMaxVersion(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	const size = 7
	for range 40 {
		r := imagetest.New()
		text, entries := pkg("a", "s"), make([]string, size)
		for i := range size {
			text, entries[i] = text+bundle(r, "a", fmt.Sprintf("%d.0.0", i+1)), fmt.Sprintf("%d.0.0", i+1)
		}
		// The replaces chain runs down from the head, and an entry on it skips each that it passes over.
		for above, i := size-1, size-2; i >= 0; i-- {
			if random.IntN(2) == 0 {
				entries[above] += fmt.Sprintf("~%d.0.0", i+1)
				continue
			}
			entries[above], above = entries[above][:5]+fmt.Sprintf(">%d.0.0", i+1)+entries[above][5:], i
		}
		ref := addCatalog(r, imagetest.Files{"configs/c.json": text + channel("a", "s", entries...)})
		highest := fmt.Sprintf("%d.0.0", 1+random.IntN(size))
		got := imagetest.Must(olm.Read(t.Context(), r, olm.Selection{Catalog: ref, Packages: []olm.Package{{Name: "a", MaxVersion: highest}}}, olm.Options{}))
		listing, problems := olm.List(t.Context(), r, olm.Selection{Catalog: publish(r, got)}, olm.Options{})
		if len(problems) > 0 || listing.Packages[0].Channels[0].HeadVersion != highest || !strings.HasSuffix(chosen(got), highest) {
			t.Errorf("%v up to %s gives %s: %v", entries, highest, chosen(got), problems)
		}
	}
}

func TestAnotherCatalogMeetsARequirement(t *testing.T) {
	r := imagetest.New()
	const issuer = `{"group": "a.test", "version": "v1", "kind": "Issuer"}`
	read := func(text, name string) *olm.Result {
		sel := olm.Selection{Catalog: addCatalog(r, imagetest.Files{"configs/c.json": text}), Packages: []olm.Package{{Name: name}}}
		return imagetest.Must(olm.Read(t.Context(), r, sel, olm.Options{}))
	}
	single := func(name string, properties ...string) string {
		return pkg(name, "s") + channel(name, "s", "1.0.0") + bundle(r, name, "1.0.0", properties...)
	}
	for taken, want := range map[string]struct {
		severity payload.Severity
		says     string
	}{"certs": {payload.Note, "certs.v1.0.0 from reg.test/index:v4.20 meets that"}, "web": {payload.Finding, "take version 1.0.0 of the package certs"}} {
		db := read(single("db", `{"type": "olm.gvk.required", "value": `+issuer+`}`), "db")
		olm.MeetAcross(db, read(single("web")+single("certs", `{"type": "olm.gvk", "value": `+issuer+`}`), taken))
		if db.Problems.Worst() != want.severity || !hasProblem(db.Problems, want.severity, want.says) {
			t.Errorf("with %s: %+v", taken, db.Problems)
		}
	}
}

func TestUnknownNamesListTheNearOnes(t *testing.T) {
	r := imagetest.New()
	text := ""
	for _, name := range strings.Fields("amq-streams cluster-logging kiali loki-operator nfd odf-operator quay-operator sriov-operator tempo") {
		text += pkg(name, "stable") + channel(name, "stable", "1.0.0") + bundle(r, name, "1.0.0")
	}
	_, err := olm.Read(t.Context(), r, olm.Selection{Catalog: addCatalog(r, imagetest.Files{"configs/all.json": text}), Packages: []olm.Package{
		{Name: "logging"}, {Name: "loky-operator"}, {Name: "nfd", Channels: []olm.Channel{{Name: "stabel"}}},
		{Name: "kiali", MinVersion: "2.0.0"}, {Name: "tempo"},
	}}, olm.Options{})
	for _, want := range []string{
		"no package logging (the nearest of its 9 names: cluster-logging)", "names: loki-operator)",
		"no channel stabel (it has stable)", "has no version from 2.0.0 (it has 1.0.0 to 1.0.0)",
	} {
		if !hasProblem(payload.AsProblems(err, payload.Note, ""), payload.BadInput, want) {
			t.Errorf("%v\nlacks %q", err, want)
		}
	}
}

func TestInvalidCatalogs(t *testing.T) {
	r := imagetest.New()
	base := pkg("a", "s") + bundles(r, "a", "1.0.0", "2.0.0", "3.0.0")
	for want, text := range map[string]string{
		"several heads: a.v1.0.0, a.v2.0.0": base + channel("a", "s", "1.0.0", "2.0.0"),
		"in a cycle":                        base + channel("a", "s", "3.0.0>2.0.0", "2.0.0>1.0.0", "1.0.0>2.0.0"),
		"no update leads from a.v1.0.0":     base + channel("a", "s", "3.0.0~2.0.0", "2.0.0>1.0.0", "1.0.0"),
		"which the catalog lacks":           base + channel("a", "s", "9.0.0"),
		`default channel "s" does not`:      base,
		"in the catalog twice":              base + base,
		"configs/c.json: unexpected EOF":    base + `{"schema": `,
		"has no schema":                     "title: a README",
		"it has no package in /configs":     "",
		"larger than the limit":             `{"schema": "` + strings.Repeat("x", 20000) + `"}`,
	} {
		var opts olm.Options
		opts.Scan.Limits.FileSize = 10000
		_, err := olm.Read(t.Context(), r, olm.Selection{Catalog: addCatalog(r, imagetest.Files{"configs/c.json": text})}, opts)
		if !hasProblem(payload.AsProblems(err, payload.Note, ""), payload.BadInput, want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
