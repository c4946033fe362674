package payload_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/relmirror/relmirror/payload"
)

// The samples in testdata stand for what users have stored. Add one for each new format; never edit one.

func sample(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestLockFormat1OpensWhole(t *testing.T) {
	stored := sample(t, "lock-1.json")
	lock, err := payload.DecodeLock(stored)
	if err != nil {
		t.Fatal(err)
	}
	again, err := lock.Encode()
	if err != nil {
		t.Fatal(err)
	}
	var before, after map[string]any
	if err := errors.Join(json.Unmarshal(stored, &before), json.Unmarshal(again, &after)); err != nil || !reflect.DeepEqual(before, after) {
		t.Errorf("something was lost or changed (%v):\n%s", err, again)
	}
	placement, _ := payload.Place(lock.Content.Images, lock.Placement.Mirror)
	if !reflect.DeepEqual(placement, lock.Placement) {
		t.Errorf("its images would now have other names: %+v", placement)
	}
}

func TestLockFormat1TellsWhatACatalogOffers(t *testing.T) {
	lock, err := payload.DecodeLock(sample(t, "lock-1-catalog.json"))
	if err != nil {
		t.Fatal(err)
	}
	want := payload.CatalogPackage{DefaultChannel: "stable", Channels: map[string][]string{"fast": {"db.v2"}, "stable": {"db.v1", "db.v2"}}}
	if got := lock.Content.Catalogs; len(got) != 2 || got[0].Name != "index-v4-20" || !reflect.DeepEqual(got[0].Packages["db"], want) || got[1].Packages != nil {
		t.Errorf("got %+v", got)
	}
}

func TestLockIsPlainIndentedJSON(t *testing.T) {
	full, err := payload.DecodeLock(sample(t, "lock-1.json"))
	if err != nil {
		t.Fatal(err)
	}
	empty := &payload.Lock{Content: payload.Inventory{Images: []payload.Image{}}, Placement: &payload.Placement{Mirror: full.Placement.Mirror}}
	for _, lock := range []*payload.Lock{full, {Content: full.Content}, empty, {}} {
		got, err := lock.Encode()
		want, _ := json.MarshalIndent(struct {
			FormatVersion int `json:"formatVersion"`
			*payload.Lock
		}{1, lock}, "", "  ")
		if err != nil || string(got) != string(want)+"\n" {
			t.Errorf("%v\ngot  %s\nwant %s", err, got, want)
		}
	}
}

func TestALockMayBeUTF16(t *testing.T) {
	stored := sample(t, "lock-1.json")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(stored)
	want, _ := payload.DecodeLock(stored)
	if got, err := payload.DecodeLock(wide); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := payload.DecodeLock(wide[2:]); err == nil || !strings.Contains(err.Error(), "without a byte order mark") {
		t.Errorf("without its mark: %v", err)
	}
}

func TestBadLocksAreRefused(t *testing.T) {
	stored := string(sample(t, "lock-1.json"))
	for want, change := range map[string][2]string{
		"newer relmirror": {`"formatVersion": 1`, `"formatVersion": 2`},
		"line 2: invalid": {`"formatVersion"`, `<<<<<<< HEAD`},
		"line 2: formatVersion cannot be a JSON string": {`"formatVersion": 1`, `"formatVersion": "1"`},
		"no formatVersion":       {`"formatVersion"`, `"version"`},
		"not an image reference": {`"quay.io/calico/cni:v3"`, `"quay.io/../cni:v3"`},
		"not a valid descriptor": {digestB.String(), "sha256:../../etc/passwd"},
		"not a valid tag":        {`"name": "v3"`, `"name": "../v3"`},
		"not a digest in":        {`"repository": "mirror.test/k8s/`, `"repository": "elsewhere.test/`},
	} {
		_, err := payload.DecodeLock([]byte(strings.ReplaceAll(stored, change[0], change[1])))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func sampleSources(t *testing.T) *payload.Sources {
	return &payload.Sources{
		Documents: []payload.Document{{Path: "deploy/ünï.yaml", Mode: 0o600, Data: []byte("image: nginx\n")}},
		Builds:    []payload.Document{{Path: "prod/kustomized.yaml", Data: []byte("image: redis\n")}},
		Charts: []payload.Chart{{
			Name: "web", Source: ref(t, payload.LocalHost+"/charts/web:1.0.0"), Archive: []byte{0x1f, 0x8b}, Set: []string{"a=b"},
			Values: []payload.Document{{Path: "values.yaml", Data: []byte("a: 1")}, {Path: "values.yaml", Data: []byte("a: 2")}},
		}},
		Images: []payload.Image{{Source: ref(t, "busybox:1"), Origins: []payload.Origin{{File: "--image", Role: payload.RoleListed}}}},
	}
}

func TestSourcesFormat1OpensWhole(t *testing.T) {
	fresh, err := sampleSources(t).Encode()
	if err != nil {
		t.Fatal(err)
	}
	for _, archive := range [][]byte{sample(t, "sources-1.tar"), fresh} {
		if got, err := payload.DecodeSources(archive); err != nil || !reflect.DeepEqual(got, sampleSources(t)) {
			t.Errorf("got %+v, %v", got, err)
		}
	}
}

func TestSourcesCannotNameAPathOutside(t *testing.T) {
	hostile := bytes.ReplaceAll(sample(t, "sources-1.tar"), []byte(`"prod/kustomized`), []byte(`"../x/kustomized`))
	if _, err := payload.DecodeSources(hostile); err == nil || !strings.Contains(err.Error(), "inside its folder") {
		t.Errorf("got %v", err)
	}
}
