package token

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// newCache returns a cache whose server takes a second, and whose tokens spell out their number and scopes.
func newCache(t *testing.T) (*Cache, *atomic.Int64) {
	fetches := new(atomic.Int64)
	return NewCache(t.Context(), func(_ context.Context, scopes []string) (string, time.Duration, error) {
		time.Sleep(time.Second)
		return fmt.Sprint(fetches.Add(1), scopes), 5 * time.Minute, nil
	}), fetches
}

func get(t *testing.T, c *Cache, need Need) *Token {
	token, err := c.Get(t.Context(), need)
	if err != nil {
		t.Error(err)
	}
	return token
}

func TestManyRequestsShareFewTokens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, fetches := newCache(t)
		repos := make([]string, 10*batchRepos)
		for i := range repos {
			repos[i] = fmt.Sprint("r", i)
		}
		c.Plan(repos, false)
		var requests sync.WaitGroup
		for _, repo := range repos {
			requests.Go(func() {
				if secret := get(t, c, Need{Repo: repo}).Secret; !strings.Contains(secret, ":"+repo+":pull") || strings.Contains(secret, "push") {
					t.Errorf("%s got %s", repo, secret)
				}
			})
		}
		requests.Wait()
		if fetches.Load() != 10 {
			t.Errorf("%d fetches", fetches.Load())
		}
	})
}

func TestRenewalDelaysNoRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, fetches := newCache(t)
		need := Need{Repo: "a"}
		first := get(t, c, need)
		time.Sleep(4 * time.Minute)
		if get(t, c, need) != first {
			t.Error("a request waited for the renewal")
		}
		time.Sleep(2 * time.Second)
		c.Expire(first) // A late rejection of the old token must spare the new one.
		if get(t, c, need) == first || fetches.Load() != 2 {
			t.Errorf("not renewed once: %d fetches", fetches.Load())
		}
	})
}

func TestScopes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := newCache(t)
		c.Plan([]string{"a", "b"}, true)
		const batch = "repository:a:pull,push repository:b:pull,push"
		want := func(need Need, scopes string) {
			t.Helper()
			if got := get(t, c, need).Secret; !strings.HasSuffix(got, "["+scopes+"]") {
				t.Errorf("%+v got %s", need, got)
			}
		}
		want(Need{Repo: "a"}, batch)
		want(Need{Repo: "a", Push: true, From: "b"}, batch)
		want(Need{Repo: "a", Push: true, From: "c"}, batch+" repository:c:pull")
		want(Need{Repo: "c"}, "repository:c:pull")
		c.Unbatch(Need{Repo: "a"})
		want(Need{Repo: "a"}, "repository:a:pull,push")
		want(Need{Repo: "b"}, batch)
	})
}
