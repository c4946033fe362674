package wire

import (
	"cmp"
	"context"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// defaultStreams bounds the small requests under way to a host that multiplexes them.
	defaultStreams = 128
	// firstRequests bounds them until a host has answered, since each would open a connection.
	firstRequests = 8
	// recovery is the number of good replies after which a host that said 429 gets twice the requests again.
	recovery = 16
	// downFor is how long requests to a host fail at once after it was given up.
	downFor = 30 * time.Second
	// lostRequests is how many requests in a row must use up their retries for their host to be given up.
	lostRequests = 3
)

// A gate paces all requests to one host by what the host has said.
type gate struct {
	slots    *semaphore.Weighted
	capacity int64

	mu        sync.Mutex
	limit     int64 // small requests at once, before any slowdown
	slowdown  int   // halvings of limit
	good      int   // replies since slowdown last changed
	refusals  int   // pauses since the last good reply
	notBefore time.Time
	lastGood  time.Time
	lost      int
	down      error
	downUntil time.Time
}

func newGate(connections int) *gate {
	capacity := int64(cmp.Or(connections, defaultStreams))
	return &gate{slots: semaphore.NewWeighted(capacity), capacity: capacity, limit: firstRequests}
}

// enter takes a slot for a small request. Fewer fit when each is made to weigh more.
func (g *gate) enter(ctx context.Context) (leave func(), err error) {
	for {
		weight := g.weight()
		if err := g.slots.Acquire(ctx, weight); err != nil {
			return nil, err
		}
		// The host may have answered while this request stood in line.
		if now := g.weight(); now <= weight {
			g.slots.Release(weight - now)
			return func() { g.slots.Release(now) }, nil
		}
		g.slots.Release(weight)
	}
}

func (g *gate) weight() int64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.capacity / max(1, min(g.limit, g.capacity)>>g.slowdown)
}

// await returns once the host may be asked again.
func (g *gate) await(ctx context.Context) error {
	for {
		g.mu.Lock()
		wait, down, isDown := time.Until(g.notBefore), g.down, time.Now().Before(g.downUntil)
		g.mu.Unlock()
		if isDown {
			return down
		}
		if wait <= 0 {
			return nil
		}
		if err := sleep(ctx, wait); err != nil {
			return err
		}
	}
}

func (g *gate) observe(resp *http.Response, lane Lane, retryWait time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if lane == Small {
		g.limit = g.capacity
		if resp.ProtoMajor < 2 && g.capacity == defaultStreams {
			g.limit = DefaultConnections
		}
	}
	asked := retryAfter(resp.Header)
	switch {
	case !transient(resp.StatusCode):
		g.lastGood, g.lost, g.refusals = time.Now(), 0, 0
		if g.good++; g.good >= recovery && g.slowdown > 0 {
			g.slowdown, g.good = g.slowdown-1, 0
		}
	case outOfQuota(resp.StatusCode, resp.Header):
		// Waiting will not help this request, and others may not count against the quota.
	case resp.StatusCode == http.StatusTooManyRequests || asked > 0:
		g.pause(max(asked, backoff(retryWait, g.refusals)))
	}
}

// pause holds back every request. Replies to those already under way count as one refusal.
func (g *gate) pause(wait time.Duration) {
	now := time.Now()
	if now.After(g.notBefore) {
		g.refusals, g.good = g.refusals+1, 0
		if g.capacity>>g.slowdown > 1 {
			g.slowdown++
		}
	}
	if until := now.Add(wait); until.After(g.notBefore) {
		g.notBefore = until
	}
}

func (g *gate) answeredSince(t time.Time) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.lastGood.After(t)
}

// giveUp notes a request that used up its retries. One may be at fault itself, unless it is certain
// that the host is.
func (g *gate) giveUp(err error, certain bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.lost++; certain || g.lost >= lostRequests {
		g.down, g.downUntil = err, time.Now().Add(downFor)
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
