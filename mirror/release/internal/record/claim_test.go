package record_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/relmirror/relmirror/mirror/release/internal/record"
	"github.com/relmirror/relmirror/payload"
)

// stageText stages version 1 of a release that has no image, and one file with the given text.
func stageText(t *testing.T, c *client, text string) (*record.Publisher, *record.Record, error) {
	time.Sleep(time.Nanosecond) // Two runs never make the very same record.
	p := record.NewPublisher(c, red)
	p.Version = "1"
	sources := &payload.Sources{Documents: []payload.Document{{Path: "text", Data: []byte(text)}}}
	staged, err := p.Stage(t.Context(), &payload.Lock{Placement: &payload.Placement{Mirror: red}}, sources)
	return p, staged, err
}

// publishedText returns the text of version 1, or none if it is not published.
func publishedText(t *testing.T, registry *memRegistry) string {
	r, err := record.Open(t.Context(), registry.client(), payload.Ref{Repo: record.Repo(red), Tag: "red_1"})
	if errors.Is(err, payload.ErrNotFound) {
		return ""
	}
	check(t, err)
	sources, err := r.ReadSources(t.Context(), registry.client())
	check(t, err)
	return string(sources.Documents[0].Data)
}

// A rival is one run in a race for version 1.
type rival struct {
	text string
	// requests is how many it makes after it has staged its record, before it is killed.
	requests    int
	commitFails bool
}

const neverKilled = 1 << 20

// race lets the rivals publish over links drawn from random, and checks what must hold whatever happens:
// those that commit or succeed have one content, which is the version's. It returns how many succeeded.
func race(t *testing.T, random *rand.Rand, registry *memRegistry, rivals ...rival) (successes int) {
	var mu sync.Mutex
	committed := map[string]bool{}
	var runs sync.WaitGroup
	for _, r := range rivals {
		c := registry.client()
		publisher, staged, err := stageText(t, c, r.text)
		check(t, err)
		latency := pick(random, time.Millisecond, 30*time.Millisecond, 100*time.Millisecond)
		c.intercept = (&link{latency: latency, fault: killed, after: r.requests, random: rand.New(rand.NewPCG(random.Uint64(), 0))}).slow
		offset := time.Millisecond + time.Duration(random.Int64N(int64(latency)*10))
		runs.Go(func() {
			time.Sleep(offset)
			_, err := publisher.Publish(t.Context(), staged, func() error {
				if r.commitFails {
					return errors.New("a tag cannot be moved")
				}
				mu.Lock()
				defer mu.Unlock()
				committed[r.text] = true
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
	if published := publishedText(t, registry); len(committed) > 1 || (published == "" && successes > 0) {
		t.Fatalf("%v were committed, %d runs succeeded, and the version is %q", committed, successes, published)
	} else if published != "" && !committed[published] {
		t.Fatalf("%v was committed, and the version is %q", committed, published)
	}
	return successes
}

// inManySchedules calls test in fake time with many seeds, on each kind of registry.
func inManySchedules(t *testing.T, test func(*testing.T, *rand.Rand, *memRegistry)) {
	for _, q := range []quirks{{}, {noDelete: true}, {immutableTags: true, noDelete: true}} {
		t.Run(fmt.Sprintf("%+v", q), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				for seed := range uint64(500) {
					test(t, rand.New(rand.NewPCG(seed, 0)), newRegistry(q))
				}
			})
		})
	}
}

func TestExactlyOneOfTwoContentsGetsAVersion(t *testing.T) {
	inManySchedules(t, func(t *testing.T, random *rand.Rand, registry *memRegistry) {
		if n := race(t, random, registry, rival{text: "a", requests: neverKilled}, rival{text: "b", requests: neverKilled}); n != 1 {
			t.Fatalf("%d runs succeeded", n)
		}
	})
}

func TestAtMostOneContentGetsAVersionAmongRunsThatFailOrAreKilled(t *testing.T) {
	inManySchedules(t, func(t *testing.T, random *rand.Rand, registry *memRegistry) {
		rivals := make([]rival, 5)
		for i := range rivals {
			rivals[i] = rival{text: fmt.Sprint(random.IntN(3)), requests: 1 + random.IntN(50), commitFails: random.IntN(4) == 0}
		}
		race(t, random, registry, rivals...)
	})
}

func TestARunThatWasKilledAnywhereCanBeRepeated(t *testing.T) {
	inManySchedules(t, func(t *testing.T, random *rand.Rand, registry *memRegistry) {
		race(t, random, registry, rival{text: "a", requests: random.IntN(25)})
		if race(t, random, registry, rival{text: "a", requests: neverKilled}) != 1 {
			t.Fatal("the second run failed")
		}
	})
}

// At an even latency runs keep in step, which the random delays of race never let them do.
func TestRunsWithOneContentAllSucceed(t *testing.T) {
	inManySchedules(t, func(t *testing.T, random *rand.Rand, registry *memRegistry) {
		var runs sync.WaitGroup
		var last *record.Record
		for range 2 + random.IntN(3) {
			c := registry.client()
			publisher, staged, err := stageText(t, c, "a")
			check(t, err)
			if random.IntN(2) == 0 && last != nil {
				staged = new(*last) // Runs that start in the same second make the very same record.
			}
			last = new(*staged)
			offset := time.Duration(random.IntN(300)) * time.Millisecond
			c.intercept = func(_ request, serve func() error) error {
				time.Sleep(100 * time.Millisecond)
				return serve()
			}
			runs.Go(func() {
				time.Sleep(time.Second + offset)
				if _, err := publisher.Publish(t.Context(), staged, func() error { return nil }); err != nil {
					t.Error(err)
				}
			})
		}
		runs.Wait()
	})
}
