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
	// maxExhausted is how many requests in a row must use up their retries for their host to be given up.
	maxExhausted = 3
)

// A rateLimiter slows down or stops all requests to one host, after a 429, a Retry-After or an outage.
type rateLimiter struct {
	slots    *semaphore.Weighted
	capacity int64

	mu          sync.Mutex
	limit       int64 // small requests at once, before any slowdown
	slowdown    int   // halvings of limit
	good        int   // replies since slowdown last changed
	rateLimited int   // pauses since the last good reply
	notBefore   time.Time
	lastGood    time.Time
	exhausted   int
	down        error
	downUntil   time.Time
}

func newRateLimiter(connections int) *rateLimiter {
	capacity := int64(cmp.Or(connections, defaultStreams))
	return &rateLimiter{slots: semaphore.NewWeighted(capacity), capacity: capacity, limit: firstRequests}
}

// acquireSmall takes a slot for a small request. The semaphore's size is fixed, so a lower limit gives each request more
// weight.
func (g *rateLimiter) acquireSmall(ctx context.Context) (release func(), err error) {
	for {
		weight := g.weight()
		if err := g.slots.Acquire(ctx, weight); err != nil {
			return nil, err
		}
		// The limit may have changed during the wait.
		if now := g.weight(); now <= weight {
			g.slots.Release(weight - now)
			return func() { g.slots.Release(now) }, nil
		}
		g.slots.Release(weight)
	}
}

func (g *rateLimiter) weight() int64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.capacity / max(1, min(g.limit, g.capacity)>>g.slowdown)
}

// await returns once the host may be asked again.
func (g *rateLimiter) await(ctx context.Context) error {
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

func (g *rateLimiter) observe(resp *http.Response, lane Lane, retryWait time.Duration) {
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
		g.lastGood, g.exhausted, g.rateLimited = time.Now(), 0, 0
		if g.good++; g.good >= recovery && g.slowdown > 0 {
			g.slowdown, g.good = g.slowdown-1, 0
		}
	case outOfQuota(resp.StatusCode, resp.Header):
		// Waiting will not help this request, and others may not count against the quota.
	case resp.StatusCode == http.StatusTooManyRequests || asked > 0:
		g.pause(max(asked, backoff(retryWait, g.rateLimited)))
	}
}

// pause delays every request to the host. Several 429s within one pause slow it down only once.
func (g *rateLimiter) pause(wait time.Duration) {
	now := time.Now()
	if now.After(g.notBefore) {
		g.rateLimited, g.good = g.rateLimited+1, 0
		if g.capacity>>g.slowdown > 1 {
			g.slowdown++
		}
	}
	if until := now.Add(wait); until.After(g.notBefore) {
		g.notBefore = until
	}
}

func (g *rateLimiter) answeredSince(t time.Time) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.lastGood.After(t)
}

// giveUp notes a request that used up its retries. The host counts as down after a few of those in a row, or at once if
// certain is set.
func (g *rateLimiter) giveUp(err error, certain bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.exhausted++; certain || g.exhausted >= maxExhausted {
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
