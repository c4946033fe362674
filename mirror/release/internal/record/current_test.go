package record

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/relmirror/relmirror/payload"
)

func TestCurrentTagsOutwaitsACacheOfTwoMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newStore()
		store.frozen, store.tags["hidden"] = []string{}, []byte("{}")
		time.AfterFunc(time.Minute, func() {
			store.mu.Lock()
			defer store.mu.Unlock()
			store.tags = map[string][]byte{"hidden": []byte("{}")} // Another prune removes the marker.
		})
		time.AfterFunc(2*time.Minute, func() {
			store.mu.Lock()
			defer store.mu.Unlock()
			store.frozen = nil
		})
		told := false
		tags, err := In(store, testMirror).CurrentTags(t.Context(), Repo(testMirror), func() { told = true })
		if !slices.Equal(tags, []string{"hidden"}) || !told || len(store.tags) != 1 {
			t.Errorf("got %v and %v; told of the wait: %v; %d tags are left", tags, err, told, len(store.tags))
		}
	})
}

func TestCurrentTagsGivesUpOnAListThatNeverCatchesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newStore()
		store.frozen = []string{}
		_, err := In(store, testMirror).CurrentTags(t.Context(), Repo(testMirror), func() {})
		if problem, _ := errors.AsType[payload.Problem](err); problem.Code != CodeStaleList || len(store.tags) > 0 {
			t.Errorf("got %v, and %d tags are left", err, len(store.tags))
		}
	})
}

func TestAPruneLearnsThatItsNoticeWasDroppedFromTheRecentTags(t *testing.T) {
	store := newStore()
	shelf, notice := In(store, testMirror), NewNotice("red")
	check(t, shelf.Post(t.Context(), NewNotice("blue")))
	before := store.tags[recentTag]
	check(t, shelf.Post(t.Context(), notice))
	store.tags[recentTag] = before
	for _, want := range []bool{true, false} {
		if missed, err := shelf.Reannounce(t.Context(), notice); missed != want || err != nil {
			t.Errorf("missed is %v, want %v: %v", missed, want, err)
		}
	}
}

func TestRecentTagsThatCannotBeUpdatedMatterOnlyWhereListsLag(t *testing.T) {
	store := newStore()
	store.immutable, store.noDelete = true, true
	shelf := In(store, testMirror)
	check(t, shelf.Post(t.Context(), NewNotice("red")))
	_, err := shelf.Stage(t.Context(), draftOf("listed", time.Now()))
	check(t, err)

	store.frozen = []string{}
	_, err = shelf.Stage(t.Context(), draftOf("hidden", time.Now()))
	if problem, _ := errors.AsType[payload.Problem](err); problem.Code != CodeStaleList {
		t.Errorf("got %v", err)
	}
}
