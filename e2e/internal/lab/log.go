package lab

import (
	"io"
	"net/http"
	"slices"
	"strings"
)

// A Log lists requests in the order they arrived. Its filters chain:
//
//	len(server.Log().Kind(lab.KindManifest).Method("GET"))
type Log []Request

// Log returns the requests since the last reset, those under way included.
func (s *Server) Log() Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	log := make(Log, len(s.log))
	for i, entry := range s.log {
		log[i] = *entry
	}
	return log
}

// ResetLog forgets the requests and connections so far.
func (s *Server) ResetLog() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.log, s.attempts = nil, 0
}

// Where keeps the requests that keep accepts.
func (l Log) Where(keep func(Request) bool) Log {
	return slices.DeleteFunc(slices.Clone(l), func(r Request) bool { return !keep(r) })
}

// Kind keeps the requests of the given kinds.
func (l Log) Kind(kinds ...Kind) Log {
	return l.Where(func(r Request) bool { return slices.Contains(kinds, r.Kind) })
}

// Method keeps the requests with the given methods.
func (l Log) Method(methods ...string) Log {
	return l.Where(func(r Request) bool { return slices.Contains(methods, r.Method) })
}

// Host keeps the requests to host, under any of its names.
func (l Log) Host(host string) Log {
	return l.Where(func(r Request) bool { return r.Host == canonicalHost(host) })
}

// Status keeps the requests that got the given status.
func (l Log) Status(status int) Log {
	return l.Where(func(r Request) bool { return r.Status == status })
}

// Writes keeps the requests that ask a registry to change.
func (l Log) Writes() Log { return l.Where(Request.IsWrite) }

// BytesSent adds up the bodies of the replies.
func (l Log) BytesSent() (n int64) {
	for _, r := range l {
		n += r.Sent
	}
	return n
}

// BytesReceived adds up the bodies of the requests.
func (l Log) BytesReceived() (n int64) {
	for _, r := range l {
		n += r.Received
	}
	return n
}

// String gives a line to each request.
func (l Log) String() string {
	var b strings.Builder
	for _, r := range l {
		b.WriteString(r.String() + "\n")
	}
	return b.String()
}

// serveHTTP logs a request and serves it. The entry is kept up to date ahead
// of the reply, so a client that has its answer finds it in the log.
func (s *Server) serveHTTP(w http.ResponseWriter, r *http.Request) {
	entry := Classify(r)
	entry.Header = r.Header.Clone()
	s.mu.Lock()
	s.log = append(s.log, &entry)
	handler := s.handler
	s.mu.Unlock()

	recorder := &recorder{ResponseWriter: w, body: r.Body, server: s, entry: &entry}
	// net/http looks at the original's body to decide on 100-continue and reuse.
	r = r.WithContext(r.Context())
	r.Body = recorder
	handler.ServeHTTP(recorder, r)
	recorder.note(http.StatusOK, 0)
}

// A recorder stands in for both the reply and the request's body.
type recorder struct {
	http.ResponseWriter
	body   io.ReadCloser
	server *Server
	entry  *Request
}

func (r *recorder) note(status, sent int) {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	if r.entry.Status == 0 {
		r.entry.Status = status
	}
	if r.entry.Method != http.MethodHead {
		r.entry.Sent += int64(sent)
	}
}

func (r *recorder) WriteHeader(status int) {
	r.note(status, 0)
	r.ResponseWriter.WriteHeader(status)
}

func (r *recorder) Write(b []byte) (int, error) {
	r.note(http.StatusOK, len(b))
	n, err := r.ResponseWriter.Write(b)
	if n < len(b) {
		r.note(http.StatusOK, n-len(b))
	}
	return n, err
}

func (r *recorder) Flush() { _ = http.NewResponseController(r.ResponseWriter).Flush() }

func (r *recorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }

func (r *recorder) Read(b []byte) (int, error) {
	n, err := r.body.Read(b)
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	r.entry.Received += int64(n)
	return n, err
}

func (r *recorder) Close() error { return r.body.Close() }
