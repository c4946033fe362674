package record_test

import (
	"slices"
	"testing"

	"github.com/relmirror/relmirror/payload"
)

func TestAVersionKeepsItsContentUnlessForced(t *testing.T) {
	b, one, other := newBench(t, quirks{}), newImage("web", "1", "one"), newImage("db", "1", "other")
	first := b.sync(syncRun{to: red, version: "1", images: []image{one}, floats: []string{"latest"}}).Record
	if again := b.publish(red, "1", one); again.Digest() != first.Digest() {
		t.Error("the same content made another record")
	}
	_, err := b.try(syncRun{to: red, version: "1", images: []image{other}})
	wantCode(t, err, "already-published")

	forced := b.sync(syncRun{to: red, version: "1", images: []image{other}, force: true})
	latest := payload.Ref{Repo: first.Ref.Repo, Tag: "red_latest"}
	if b.tags[first.Ref] != forced.Record.Digest() || b.tags[latest] != forced.Record.Digest() || len(forced.Moves) != 2 {
		t.Errorf("the version and its floating tag should both have moved: %v", forced.Moves)
	}
}

func TestThePublishedRecordHasAllItsFloatingTags(t *testing.T) {
	b, images := newBench(t, quirks{}), []image{newImage("web", "1", "one")}
	for _, step := range []struct{ floats, want []string }{
		{[]string{"stable"}, []string{"stable"}},
		{nil, []string{"stable"}},
		{[]string{"stable", "latest"}, []string{"latest", "stable"}},
	} {
		if got := b.sync(syncRun{to: red, version: "1", images: images, floats: step.floats}).Record.Floats; !slices.Equal(got, step.want) {
			t.Errorf("with %v: got %v, want %v", step.floats, got, step.want)
		}
	}
}

func TestAVersionAndAFloatingTagDoNotTakeEachOthersPlace(t *testing.T) {
	b, images := newBench(t, quirks{}), []image{newImage("web", "1", "one")}
	b.sync(syncRun{to: red, version: "1", images: images, floats: []string{"latest"}})
	for _, s := range []syncRun{{version: "latest"}, {version: "2", floats: []string{"1"}}, {version: "2", floats: []string{"2"}}} {
		s.to, s.images = red, images
		_, err := b.try(s)
		wantCode(t, err, "floating-tag")
	}
	b.wantReleases(red, "1")
}

func TestAReleaseImageFloatsOnlyOffWhatRelmirrorCopied(t *testing.T) {
	b := newBench(t, quirks{})
	nightly := func(to payload.Mirror, version, float string) (image, error) {
		img := newImage("release", version, version)
		img.kind = payload.KindRelease
		_, err := b.try(syncRun{to: to, version: version, images: []image{img}, floats: []string{float}})
		return img, err
	}
	for _, to := range []payload.Mirror{red, blue} {
		img, err := nightly(to, to.Owner+"1", "latest")
		if check(t, err); b.tags[payload.Ref{Repo: img.repoIn(to), Tag: "latest"}] != img.digest() {
			t.Errorf("latest is not %s", img)
		}
	}
	b.seed(newImage("release", "").repoIn(red), "stable", manifestOf("theirs", nil))
	_, err := nightly(red, "2", "stable")
	wantCode(t, err, "floating-tag")
}
