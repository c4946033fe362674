package lab

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
)

// A TagCache serves each tag list again and again, whatever is pushed or deleted, as Quay does for 120
// seconds. Its entries last until [TagCache.Expire], so no test depends on how fast it runs.
type TagCache struct {
	key func(*http.Request) string

	mu    sync.Mutex
	pages map[string]*httptest.ResponseRecorder
}

// CacheTagsLikeQuay keeps a page for each repository, starting point and page size up to 100.
func (s *Server) CacheTagsLikeQuay() *TagCache {
	return s.cacheTags(func(r *http.Request) string {
		query := r.URL.Query()
		size, err := strconv.Atoi(query.Get("n"))
		if err != nil || size > 100 {
			size = 100
		}
		query.Set("n", strconv.Itoa(size))
		r.URL.RawQuery = query.Encode()
		return r.URL.RequestURI()
	})
}

// CacheTagsByRepository keeps one whole list for each repository, so that no query gets a newer one.
func (s *Server) CacheTagsByRepository() *TagCache {
	return s.cacheTags(func(r *http.Request) string {
		r.URL.RawQuery = ""
		return r.URL.Path
	})
}

// cacheTags takes a function that normalises a request's query, and returns its key.
func (s *Server) cacheTags(key func(*http.Request) string) *TagCache {
	c := &TagCache{key: key, pages: map[string]*httptest.ResponseRecorder{}}
	s.Inject(Is(http.MethodGet, KindTags), c.serve)
	return c
}

// Expire empties the cache.
func (c *TagCache) Expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.pages)
}

func (c *TagCache) serve(w http.ResponseWriter, r *http.Request, next http.Handler) {
	r = r.Clone(r.Context())
	key := r.Host + c.key(r)
	c.mu.Lock()
	page := c.pages[key]
	if page == nil {
		page = httptest.NewRecorder()
		// Quay finds that a repository is unknown before it looks in the cache.
		if next.ServeHTTP(page, r); page.Code == http.StatusOK {
			c.pages[key] = page
		}
	}
	c.mu.Unlock()
	maps.Copy(w.Header(), page.Header())
	w.WriteHeader(page.Code)
	_, _ = w.Write(page.Body.Bytes())
}
