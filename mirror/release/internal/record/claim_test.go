package record

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
)

// A link delays each request for a tag by a random time, now and then a very long one. Once it has carried
// as many as it has left, it is dead, as for a run that was killed.
type link struct {
	*memStore
	latency time.Duration
	left    int

	mu     sync.Mutex
	random *rand.Rand
}

func (l *link) carry() error {
	l.mu.Lock()
	delay := time.Duration(l.random.Int64N(int64(l.latency)))
	if l.random.IntN(8) == 0 {
		delay *= 50
	}
	l.left--
	dead := l.left < 0
	l.mu.Unlock()
	if dead {
		return payload.ErrUnreachable
	}
	time.Sleep(delay)
	return nil
}

func (l *link) Manifest(ctx context.Context, ref payload.Ref) (ocispec.Descriptor, []byte, error) {
	if err := l.carry(); err != nil {
		return ocispec.Descriptor{}, nil, err
	}
	return l.memStore.Manifest(ctx, ref)
}

func (l *link) PutManifest(ctx context.Context, ref payload.Ref, d ocispec.Descriptor, body []byte) error {
	if err := l.carry(); err != nil {
		return err
	}
	return l.memStore.PutManifest(ctx, ref, d, body)
}

func (l *link) Delete(ctx context.Context, ref payload.Ref) error {
	if err := l.carry(); err != nil {
		return err
	}
	return l.memStore.Delete(ctx, ref)
}

// A rival is one run in a race for version 1.
type rival struct {
	content string
	// requests is how many it makes before it is killed.
	requests    int
	commitFails bool
}

const neverKilled = 1 << 20

// race lets the rivals publish over links drawn from random, and checks what must hold whatever happens:
// those that commit or succeed have one content, which is the version's. It returns how many succeeded.
func race(t *testing.T, random *rand.Rand, store *memStore, rivals []rival) (successes int) {
	var mu sync.Mutex
	committed := map[digest.Digest]bool{}
	var runs sync.WaitGroup
	for i, r := range rivals {
		staged, err := In(store, testMirror).Stage(t.Context(), draftOf(r.content, time.Now().Add(time.Duration(i))))
		check(t, err)
		latency := []time.Duration{time.Millisecond, 30 * time.Millisecond, 100 * time.Millisecond}[random.IntN(3)]
		far := &link{memStore: store, latency: latency, left: r.requests, random: rand.New(rand.NewPCG(random.Uint64(), 0))}
		offset := time.Duration(random.Int64N(int64(latency) * 10))
		runs.Go(func() {
			time.Sleep(offset)
			_, err := In(far, testMirror).Publish(t.Context(), staged, Publication{Version: "1"}, func() error {
				if r.commitFails {
					return errors.New("a tag cannot be moved")
				}
				mu.Lock()
				defer mu.Unlock()
				committed[staged.Content] = true
				return nil
			})
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				successes++
			}
		})
	}
	runs.Wait()
	listed, err := In(store, testMirror).Release(t.Context(), "red", "1")
	check(t, err)
	if len(committed) > 1 || (listed != nil && !committed[listed.Content]) || (listed == nil && successes > 0) {
		t.Fatalf("%d contents were committed, %d runs succeeded, and the version is %v", len(committed), successes, listed)
	}
	return successes
}

// inManySchedules calls test in fake time with many seeds, on each kind of registry.
func inManySchedules(t *testing.T, test func(*testing.T, *rand.Rand, *memStore)) {
	for _, kind := range []struct{ immutable, noDelete bool }{{}, {noDelete: true}, {immutable: true, noDelete: true}} {
		t.Run(fmt.Sprintf("%+v", kind), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				for seed := range uint64(500) {
					store := newStore()
					store.immutable, store.noDelete = kind.immutable, kind.noDelete
					test(t, rand.New(rand.NewPCG(seed, 0)), store)
				}
			})
		})
	}
}

func TestExactlyOneOfTwoContentsGetsAVersion(t *testing.T) {
	inManySchedules(t, func(t *testing.T, random *rand.Rand, store *memStore) {
		if n := race(t, random, store, []rival{{content: "a", requests: neverKilled}, {content: "b", requests: neverKilled}}); n != 1 {
			t.Fatalf("%d runs succeeded", n)
		}
	})
}

func TestAtMostOneContentGetsAVersionAmongRunsThatFailOrAreKilled(t *testing.T) {
	inManySchedules(t, func(t *testing.T, random *rand.Rand, store *memStore) {
		rivals := make([]rival, 5)
		for i := range rivals {
			rivals[i] = rival{content: fmt.Sprint(random.IntN(3)), requests: 1 + random.IntN(40), commitFails: random.IntN(4) == 0}
		}
		race(t, random, store, rivals)
	})
}

func TestARunThatWasKilledAnywhereCanBeRepeated(t *testing.T) {
	inManySchedules(t, func(t *testing.T, random *rand.Rand, store *memStore) {
		for _, requests := range []int{random.IntN(12), neverKilled} {
			staged, err := In(store, testMirror).Stage(t.Context(), draftOf("a", time.Now().Add(time.Duration(requests))))
			check(t, err)
			far := &link{memStore: store, latency: time.Millisecond, left: requests, random: random}
			if _, err := In(far, testMirror).Publish(t.Context(), staged, Publication{Version: "1"}, func() error { return nil }); requests == neverKilled {
				check(t, err)
			}
		}
	})
}
