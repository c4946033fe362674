package lab

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
)

// A Match chooses requests.
type Match func(Request) bool

// A Fault serves a request in place of next, or around it.
type Fault func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Inject lets fault serve the requests that when chooses. The result counts
// them, so that a test can tell that its fault struck.
func (s *Server) Inject(when Match, fault Fault) *atomic.Int64 {
	struck := new(atomic.Int64)
	s.Use(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !when(Classify(r)) {
				next.ServeHTTP(w, r)
				return
			}
			struck.Add(1)
			fault(w, r, next)
		})
	})
	return struck
}

// Is matches a method, or any if it is "", and the kinds, or any if there are none.
func Is(method string, kinds ...Kind) Match {
	return func(r Request) bool {
		return (method == "" || r.Method == method) && (len(kinds) == 0 || slices.Contains(kinds, r.Kind))
	}
}

// Every keeps each nth of the requests that m matches.
func (m Match) Every(n int64) Match {
	var seen atomic.Int64
	return func(r Request) bool { return m(r) && seen.Add(1)%n == 0 }
}

// First keeps the first n of the requests that m matches.
func (m Match) First(n int64) Match {
	var seen atomic.Int64
	return func(r Request) bool { return m(r) && seen.Add(1) <= n }
}

// OnceEach keeps the first request that m matches for each repository and reference.
func (m Match) OnceEach() Match {
	var seen sync.Map
	return func(r Request) bool {
		if !m(r) {
			return false
		}
		_, again := seen.LoadOrStore(r.Repository+" "+r.Reference, true)
		return !again
	}
}

// About keeps the requests for the given tags or digests.
func (m Match) About(references ...string) Match {
	return func(r Request) bool { return slices.Contains(references, r.Reference) && m(r) }
}

// Chance keeps a share of the requests that m matches, drawn from seed.
func (m Match) Chance(share float64, seed uint64) Match {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(seed, 0))
	return func(r Request) bool {
		mu.Lock()
		defer mu.Unlock()
		return m(r) && random.Float64() < share
	}
}

// Refuse answers with an error, and with the header fields given as name and value in turn.
func Refuse(status int, code string, header ...string) Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		for field := range slices.Chunk(header, 2) {
			w.Header().Set(field[0], field[1])
		}
		WriteError(w, status, code, "injected")
	}
}

// Hang never answers, and keeps the connection open.
func Hang(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
	// A server notices that its client has gone only once it has read the body.
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
	panic(http.ErrAbortHandler)
}

// LoseReply serves the request, and cuts the connection in place of the reply.
func LoseReply(_ http.ResponseWriter, r *http.Request, next http.Handler) {
	next.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

// CutReply cuts the connection after n bytes of the reply's body.
func CutReply(n int) Fault {
	return interrupt(n, func(*http.Request) {})
}

// StallReply sends n bytes of the reply's body, and then nothing, with the connection open.
func StallReply(n int) Fault {
	return interrupt(n, func(r *http.Request) { <-r.Context().Done() })
}

func interrupt(n int, wait func(*http.Request)) Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		left := n
		next.ServeHTTP(bodyWriter{w, func(b []byte) (int, error) {
			if len(b) <= left {
				left -= len(b)
				return w.Write(b)
			}
			_, _ = w.Write(b[:left])
			_ = http.NewResponseController(w).Flush()
			wait(r)
			panic(http.ErrAbortHandler)
		}}, r)
	}
}

// FlipBit damages the first byte of the reply's body.
func FlipBit(w http.ResponseWriter, r *http.Request, next http.Handler) {
	flipped := false
	next.ServeHTTP(bodyWriter{w, func(b []byte) (int, error) {
		if !flipped && len(b) > 0 {
			b, flipped = bytes.Clone(b), true
			b[0] ^= 1
		}
		return w.Write(b)
	}}, r)
}

type bodyWriter struct {
	http.ResponseWriter
	write func([]byte) (int, error)
}

func (w bodyWriter) Write(b []byte) (int, error) { return w.write(b) }

// CutRequest cuts the connection once the server has n bytes of a longer body.
func CutRequest(n int64) Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.ContentLength <= n {
			next.ServeHTTP(w, r)
			return
		}
		r.Body = io.NopCloser(io.MultiReader(io.LimitReader(r.Body, n), brokenReader{}))
		LoseReply(w, r, next)
	}
}

type brokenReader struct{}

func (brokenReader) Read([]byte) (int, error) { return 0, errors.New("lab: the connection was cut") }

// EditRequest changes a request before it is served.
func EditRequest(edit func(*http.Request)) Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		r = r.Clone(r.Context())
		edit(r)
		next.ServeHTTP(w, r)
	}
}

// EditReply changes a reply, which it holds in memory, before it is sent.
func EditReply(edit func(*httptest.ResponseRecorder)) Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		reply := httptest.NewRecorder()
		next.ServeHTTP(reply, r)
		edit(reply)
		maps.Copy(w.Header(), reply.Header())
		w.WriteHeader(reply.Code)
		_, _ = w.Write(reply.Body.Bytes())
	}
}
