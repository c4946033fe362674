// Package token keeps a registry's bearer tokens: many repositories to a token, each fetched once
// however many requests wait for it, and renewed before it expires.
package token

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/relmirror/relmirror/payload"
)

const (
	// A token repeats its scopes, and must fit the 8 KB that proxies allow a header.
	batchRepos = 32
	batchBytes = 1200
	// prefetched is how many batches are fetched before any request needs them.
	prefetched = 8
	// maxMisses is how often a batch may fail where a token for one repository works, before a server is
	// taken to honour only one scope.
	maxMisses = 3
	// shortestLife is the protocol's default for a token that does not say.
	shortestLife = time.Minute
)

// A Need is the access that one request takes.
type Need struct {
	Repo string
	Push bool
	// From is another repository that the request reads, for a mount.
	From string
	// Demanded holds scopes that the server asked for by name, separated by spaces.
	Demanded string
}

func (n Need) scopes() []string {
	scopes := strings.Fields(n.Demanded)
	if own := scope(n.Repo, n.Push); n.Repo != "" && !slices.Contains(scopes, own) {
		scopes = append(scopes, own)
	}
	if from := scope(n.From, false); n.From != "" && !slices.Contains(scopes, from) {
		scopes = append(scopes, from)
	}
	return scopes
}

func scope(repo string, push bool) string {
	if push {
		return "repository:" + repo + ":pull,push"
	}
	return "repository:" + repo + ":pull"
}

// Fetch asks the token server for a token. A life of 0 is unknown.
type Fetch func(ctx context.Context, scopes []string) (secret string, life time.Duration, err error)

// A Token is a secret and what is known about it.
type Token struct {
	Secret string
	// Batched is set if it was asked for more than the request needs.
	Batched bool
	Fetched time.Time

	scopeSet       *scopeSet
	renew, expires time.Time
}

// A scopeSet is a list of scopes, and the present token for them.
type scopeSet struct {
	scopes  []string
	batched bool
	token   *Token
	flight  *flight
	// refused is set once the token server has turned the batch down.
	refused bool
	// withMountSource has, for each repository to mount from, this batch with the right to pull that one added.
	withMountSource map[string]*scopeSet
}

type flight struct {
	done  chan struct{}
	token *Token
	err   error
}

// A Cache holds the tokens of one credential at one registry. It is safe for concurrent use.
type Cache struct {
	ctx   context.Context // outlives the requests that share a fetch
	fetch Fetch

	mu        sync.Mutex
	batches   map[string]*scopeSet // by scope
	singles   map[Need]*scopeSet
	unbatched map[Need]bool // needs for which the registry rejected a batch's token
	misses    int
	// accepted has the repositories that some token has served, with true if that was for a push.
	accepted map[string]bool
}

// NewCache returns an empty cache, whose fetches end with ctx.
func NewCache(ctx context.Context, fetch Fetch) *Cache {
	return &Cache{
		ctx: ctx, fetch: fetch,
		batches: map[string]*scopeSet{}, singles: map[Need]*scopeSet{}, unbatched: map[Need]bool{}, accepted: map[string]bool{},
	}
}

// Plan groups repositories that will be needed into batches, and begins to fetch the first ones.
func (c *Cache) Plan(repos []string, push bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var planned []*scopeSet
	var open *scopeSet
	size := 0
	for _, repo := range repos {
		if c.batches[scope(repo, push)] != nil || c.batches[scope(repo, true)] != nil {
			continue
		}
		if open == nil || len(open.scopes) == batchRepos || size+len(repo) > batchBytes {
			open, size = &scopeSet{withMountSource: map[string]*scopeSet{}}, 0
			planned = append(planned, open)
		}
		open.scopes, size = append(open.scopes, scope(repo, push)), size+len(repo)
		open.batched = len(open.scopes) > 1
		c.batches[scope(repo, push)] = open
	}
	if c.misses < maxMisses {
		for _, g := range planned[:min(len(planned), prefetched)] {
			c.start(g)
		}
	}
}

// Get returns a token that should meet the need.
func (c *Cache) Get(ctx context.Context, need Need) (*Token, error) {
	for {
		g, token, f := c.lookup(need)
		if token != nil {
			return token, nil
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-f.done:
		}
		// Some servers refuse a whole batch for one repository in it.
		if f.err == nil || !g.batched || !isRefusal(f.err) {
			return f.token, f.err
		}
	}
}

func isRefusal(err error) bool { return !errors.Is(err, payload.ErrUnreachable) }

func (c *Cache) lookup(need Need) (*scopeSet, *Token, *flight) {
	c.mu.Lock()
	defer c.mu.Unlock()
	g, now := c.scopeSetFor(need), time.Now()
	if g.token == nil || now.After(g.token.renew) {
		c.start(g)
	}
	if g.token != nil && now.Before(g.token.expires) {
		return g, g.token, nil
	}
	return g, nil, g.flight
}

func (c *Cache) scopeSetFor(need Need) *scopeSet {
	// A repository that will be written is also read with its push token: some registries deny that a
	// repository can be read until that token has created it.
	need.Push = need.Push || c.batches[scope(need.Repo, true)] != nil
	if g := c.batchFor(need); g != nil && !g.refused {
		return g
	}
	if c.singles[need] == nil {
		c.singles[need] = &scopeSet{scopes: need.scopes()}
	}
	return c.singles[need]
}

func (c *Cache) batchFor(need Need) *scopeSet {
	g := c.batches[scope(need.Repo, need.Push)]
	if g == nil || g.refused || need.Demanded != "" {
		return nil
	}
	if _, missed := c.unbatched[Need{Repo: need.Repo, From: need.From}]; g.batched && (missed || c.misses >= maxMisses) {
		return nil
	}
	if need.From == "" || c.batches[scope(need.From, true)] == g {
		return g
	}
	if g.withMountSource[need.From] == nil {
		g.withMountSource[need.From] = &scopeSet{scopes: append(slices.Clip(g.scopes), scope(need.From, false)), batched: g.batched}
	}
	return g.withMountSource[need.From]
}

// start begins a fetch unless one is under way. The caller holds c.mu.
func (c *Cache) start(g *scopeSet) {
	if g.flight != nil {
		return
	}
	f := &flight{done: make(chan struct{})}
	g.flight = f
	go func() {
		defer close(f.done)
		secret, life, err := c.fetch(c.ctx, g.scopes)
		c.mu.Lock()
		defer c.mu.Unlock()
		g.flight, f.err = nil, err
		if err != nil {
			g.refused = g.batched && isRefusal(err)
			return
		}
		if life <= 0 {
			life = shortestLife
		}
		now := time.Now()
		f.token = &Token{Secret: secret, Batched: g.batched, Fetched: now, scopeSet: g, renew: now.Add(life * 2 / 3), expires: now.Add(life * 9 / 10)}
		g.token = f.token
	}()
}

// Expire drops a token that the registry no longer takes.
func (c *Cache) Expire(t *Token) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t.scopeSet.token == t {
		t.scopeSet.token = nil
	}
}

// Unbatch gives a need a token of its own from now on, since the registry rejected its batch's token.
func (c *Cache) Unbatch(need Need) {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := Need{Repo: need.Repo, From: need.From}
	if _, known := c.unbatched[key]; !known {
		c.unbatched[key] = true
	}
}

// Accepted notes that the registry accepted t. If it had rejected a batch's token for the same need, that counts as a miss.
func (c *Cache) Accepted(need Need, t *Token) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.accepted[need.Repo] = c.accepted[need.Repo] || need.Push
	if key := (Need{Repo: need.Repo, From: need.From}); !t.Batched && c.unbatched[key] {
		c.unbatched[key] = false
		c.misses++
	}
}

// HasRights reports whether the credential is known to have the rights for a need.
func (c *Cache) HasRights(need Need) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	push, pull := c.accepted[need.Repo]
	return need.From == "" && need.Demanded == "" && pull && (push || !need.Push)
}
