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
	// defaultStreams bounds the small requests under way to a host that multiplexes them. It lets the images of an
	// OpenShift release be looked up in one round trip.
	defaultStreams = 200
	// firstRequests bounds them until a host has answered, since each would open a connection.
	firstRequests = 8
	// recovery is the number of good replies after which a host that said 429 gets twice the requests again.
	recovery = 16
	// maxSlowdown is the most halvings. They leave one small request at a time, and RetryWait between any two requests.
	maxSlowdown = 7
	// maxSheddingPauses bounds the pauses in a row for a 503. A host that serves nothing for longer is away, not overloaded.
	maxSheddingPauses = 3
	// downFor is how long requests to a host fail at once after it was given up.
	downFor = 30 * time.Second
	// maxExhausted is how many requests in a row must use up their retries for their host to be given up.
	maxExhausted = 3
)

// A rateLimiter slows down or stops all requests to one host, after a 429, a run of 503s, a Retry-After or an outage.
type rateLimiter struct {
	slots     *semaphore.Weighted
	capacity  int64
	retryWait time.Duration

	mu          sync.Mutex
	limit       int64 // small requests at once, before any slowdown
	slowdown    int   // halvings of limit
	good        int   // replies since slowdown last changed
	rateLimited int   // pauses since the last good reply
	after503    int   // good replies that must still come for the next 503 to count as a single one
	notBefore   time.Time
	nextTurn    time.Time // when a host that was slowed down gets its next request
	lastGood    time.Time
	exhausted   int
	down        error
	downUntil   time.Time
}

func newRateLimiter(connections int, retryWait time.Duration) *rateLimiter {
	capacity := int64(cmp.Or(connections, defaultStreams))
	return &rateLimiter{slots: semaphore.NewWeighted(capacity), capacity: capacity, retryWait: retryWait, limit: firstRequests}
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
		wait, down := g.takeTurn()
		if wait <= 0 {
			return down
		}
		if err := sleep(ctx, wait); err != nil {
			return err
		}
	}
}

// takeTurn returns how long to wait before asking again, or 0 if the request may go. After a slowdown it spaces requests
// out, since on a near link even one request at a time makes hundreds a second.
func (g *rateLimiter) takeTurn() (time.Duration, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	if now.Before(g.downUntil) {
		return 0, g.down
	}
	wait := max(g.notBefore.Sub(now), g.nextTurn.Sub(now))
	if wait <= 0 && g.slowdown > 0 {
		g.nextTurn = now.Add(g.retryWait >> (maxSlowdown - g.slowdown))
	}
	return wait, nil
}

// observe learns from a reply. If that begins a pause, it returns the reply's Retry-After.
func (g *rateLimiter) observe(resp *http.Response, lane Lane) (asked time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if lane == Small {
		g.limit = g.capacity
		if resp.ProtoMajor < 2 && g.capacity == defaultStreams {
			g.limit = DefaultConnections
		}
	}
	asked = retryAfter(resp.Header)
	// A proxy that sheds load answers 503 many times in quick succession. A single one is no reason to slow down.
	shedding := false
	if resp.StatusCode == http.StatusServiceUnavailable {
		shedding, g.after503 = g.after503 > 0 && g.rateLimited < maxSheddingPauses, 2
	}
	switch {
	case !transient(resp.StatusCode):
		g.lastGood, g.exhausted, g.rateLimited, g.after503 = time.Now(), 0, 0, max(0, g.after503-1)
		if g.good++; g.good >= recovery && g.slowdown > 0 {
			g.slowdown, g.good = g.slowdown-1, 0
		}
	case outOfQuota(resp.StatusCode, resp.Header):
		// Waiting will not help this request, and others may not count against the quota.
	case resp.StatusCode == http.StatusTooManyRequests || asked > 0 || shedding:
		if g.pause(asked) {
			return asked
		}
	}
	return 0
}

// pause delays every request to the host, and reports whether none was delayed before. Several refusals within one pause
// slow the host down only once.
func (g *rateLimiter) pause(asked time.Duration) (began bool) {
	now, wait := time.Now(), max(asked, backoff(g.retryWait, g.rateLimited))
	if began = now.After(g.notBefore); began {
		g.rateLimited, g.good, g.slowdown = g.rateLimited+1, 0, min(g.slowdown+1, maxSlowdown)
	}
	if until := now.Add(wait); until.After(g.notBefore) {
		g.notBefore = until
	}
	return began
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
