package record_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/relmirror/relmirror/mirror/release/internal/prune"
	"github.com/relmirror/relmirror/mirror/release/internal/record"
	"github.com/relmirror/relmirror/payload"
)

var recentTag = payload.Ref{Repo: record.Repo(red), Tag: "sha256-recent.tags"}

// freezeList has the registry serve a repository's present list for that long.
func (r *memRegistry) freezeList(repo payload.Repo, d time.Duration) {
	r.cache[repo] = cachedList{r.tagsOf(repo), time.Now().Add(d)}
}

func TestCurrentTagsOutwaitsACacheOfTwoMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		registry, repo := newRegistry(quirks{}), record.Repo(red)
		registry.freezeList(repo, quayCache)
		registry.seed(repo, "hidden", manifestOf("hidden", nil))
		time.AfterFunc(time.Minute, func() { // Another prune removes the marker.
			registry.mu.Lock()
			defer registry.mu.Unlock()
			delete(registry.tags, payload.Ref{Repo: repo, Tag: registry.tagsOf(repo)[1]})
		})
		told := false
		tags, err := record.CurrentTags(t.Context(), registry.client(), repo, func() { told = true })
		if !slices.Equal(tags, []string{"hidden"}) || !told || len(registry.tags) != 1 {
			t.Errorf("got %v and %v; told of the wait: %v; %d tags are left", tags, err, told, len(registry.tags))
		}
	})
}

func TestCurrentTagsGivesUpOnAListThatNeverCatchesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		registry := newRegistry(quirks{})
		registry.freezeList(record.Repo(red), time.Hour)
		_, err := record.CurrentTags(t.Context(), registry.client(), record.Repo(red), func() {})
		if wantCode(t, err, "stale-tag-list"); len(registry.tags) > 0 {
			t.Errorf("%d tags are left", len(registry.tags))
		}
	})
}

// Another run's update of the recent tags drops the prune's entry while it plans. A sync then misses the intent.
func TestAPruneWhoseIntentWasHiddenReadsTheMirrorAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, old := newBench(t, quirks{}), newImage("web", "1", "old")
		b.publish(red, "1", old)
		b.publish(red, "2", newImage("web", "2", "new"))
		b.freezeList(recentTag.Repo, time.Second)
		c, hidden := b.client(), false
		c.intercept = func(r request, serve func() error) error {
			// The prune has its list of the images' tags when it deletes its marker there.
			if r.method == "DELETE" && r.ref.Repo == old.repoIn(red) && !hidden {
				hidden = true
				delete(b.tags, recentTag)
				b.cache[recentTag.Repo] = cachedList{[]string{"red_1", "red_2"}, time.Now().Add(quayCache)}
				b.publish(blue, "1", old)
			}
			return serve()
		}
		_, err := runPrune(t.Context(), c, red, prune.Policy{Keep: 1})
		check(t, err)
		b.wantReleases(blue, "1")
		b.wantWhole(blue, old)
	})
}

func TestRecentTagsThatCannotBeUpdatedMatterOnlyWhereListsLag(t *testing.T) {
	registry := newRegistry(quirks{immutableTags: true, noDelete: true})
	store := record.NewStore(registry.client(), red)
	for range 2 {
		check(t, store.PutIntent(t.Context(), record.NewPruneIntent("red")))
	}
	_, _, err := stageText(t, registry.client(), "listed")
	check(t, err)

	registry.freezeList(record.Repo(red), time.Hour)
	_, _, err = stageText(t, registry.client(), "hidden")
	wantCode(t, err, "stale-tag-list")
}

func TestAReleaseIsFoundBeforeTheListShowsIt(t *testing.T) {
	b := newBench(t, quirks{cacheFor: time.Hour})
	b.publish(red, "1", newImage("web", "1", "one"))
	b.publish(red, "2", newImage("web", "2", "two"))
	b.wantReleases(red, "1", "2")
}

func TestAListedTagThatIsGoneIsAWarning(t *testing.T) {
	b := newBench(t, quirks{})
	lost := b.publish(red, "1", newImage("web", "1", "one"))
	b.freezeList(lost.Ref.Repo, time.Hour)
	delete(b.tags, lost.Ref)
	contents, err := record.NewStore(b.client(), red).Releases(t.Context(), "")
	if check(t, err); len(contents.Records) > 0 || !strings.HasSuffix(contents.Warnings.Error(), "does not have: red_1") {
		t.Errorf("got %v and %v", contents.Records, contents.Warnings)
	}
}

func TestAPruneWaitsForAllRepositoriesAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, quirks{cacheFor: quayCache})
		var old []image
		for i := range 40 {
			old = append(old, newImage(fmt.Sprint("app", i), "1"))
		}
		b.publish(red, "1", old...)
		b.publish(red, "2", newImage("web", "2"))
		// Another program, such as a scanner, has always just had each list cached.
		c := b.client()
		c.intercept = func(r request, serve func() error) error {
			if strings.Contains(r.ref.Tag, "marker") {
				_, _ = b.client().Tags(t.Context(), r.ref.Repo)
			}
			return serve()
		}
		began := time.Now()
		_, err := runPrune(t.Context(), c, red, keepOne)
		check(t, err)
		if took := time.Since(began); took > 2*quayCache+time.Minute {
			t.Errorf("the prune took %s", took)
		}
		b.wantGone(red, old[0])
	})
}

func TestAPruneSparesWhatATagHoldsThatTheListLacks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, old := newBench(t, quirks{}), newImage("web", "1", "old")
		b.publish(red, "1", old)
		b.publish(red, "2", newImage("web", "2", "new"))
		b.freezeList(old.repoIn(red), quayCache)
		b.seed(old.repoIn(red), "theirs", old.index)
		b.prune(red, keepOne)
		b.wantReleases(red, "2")
		b.wantWhole(red, old)
	})
}
