package lab

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
)

var silent = log.New(io.Discard, "", 0)

// Middleware wraps a server's handler, to inject a fault or a quirk.
// [Classify] tells it what a request is for. To cut a connection, panic with
// [http.ErrAbortHandler].
type Middleware func(next http.Handler) http.Handler

// A Server is an HTTP server of the lab, reached by name through the proxy or
// directly on loopback. Over TLS it speaks HTTP/2 and HTTP/1.1.
type Server struct {
	// Host is its name behind the proxy. Upstream has none.
	Host string
	// Addr is its address on loopback, such as 127.0.0.1:40123.
	Addr string

	plain    bool
	tls      *tls.Config
	incoming *connQueue

	mu       sync.Mutex
	handler  http.Handler
	stopped  bool
	conns    map[*serverConn]bool
	attempts int
	log      []*Request
}

// Serve answers for https://host with handler: a chart repository, say, or an
// update graph.
func (l *Lab) Serve(host string, handler http.Handler) (*Server, error) {
	return l.startServer(host, handler, serverOptions{})
}

type serverOptions struct {
	plain      bool
	clientCert bool
}

func (l *Lab) startServer(host string, handler http.Handler, opts serverOptions) (*Server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &Server{
		Host: host, Addr: listener.Addr().String(),
		plain: opts.plain, tls: l.serverTLS(opts.clientCert), incoming: newConnQueue(listener.Addr()),
		handler: handler, conns: map[*serverConn]bool{},
	}
	server := &http.Server{Handler: http.HandlerFunc(s.serveHTTP), ErrorLog: silent}
	go func() { _ = server.Serve(s.incoming) }()
	go s.acceptDirect(listener)
	l.claim(host, s)
	l.onClose(func() {
		listener.Close()
		s.Stop()
		s.incoming.Close()
		server.Close()
	})
	return s, nil
}

func (l *Lab) serverTLS(clientCert bool) *tls.Config {
	config := &tls.Config{
		NextProtos: []string{"h2", "http/1.1"},
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if hello.ServerName != "" {
				return l.ca.issue(hello.ServerName)
			}
			// A client that asked for an address sends no name.
			host, _, _ := net.SplitHostPort(hello.Conn.(*serverConn).target)
			return l.ca.issue(host)
		},
	}
	if clientCert {
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, l.RootCAs()
	}
	return config
}

// Use wraps the handler in middleware, for requests from now on. The one added
// last sees a request first; the log sees what the client does. The returned
// function takes this middleware out of the path again.
func (s *Server) Use(middleware Middleware) (remove func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	next, removed := s.handler, make(chan struct{})
	wrapped := middleware(next)
	s.handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-removed:
			next.ServeHTTP(w, r)
		default:
			wrapped.ServeHTTP(w, r)
		}
	})
	return sync.OnceFunc(func() { close(removed) })
}

// Stop makes the server unreachable and cuts its connections. It keeps its
// content, and [Server.Connections] goes on counting attempts.
func (s *Server) Stop() {
	s.mu.Lock()
	s.stopped = true
	conns := s.conns
	s.conns = map[*serverConn]bool{}
	s.mu.Unlock()
	for conn := range conns {
		conn.Close()
	}
}

// Resume undoes [Server.Stop].
func (s *Server) Resume() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = false
}

// Connections counts the attempts to connect since the log was last reset,
// refused ones too.
func (s *Server) Connections() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.attempts
}

// admit counts an attempt to connect, and reports whether it may go ahead.
func (s *Server) admit() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.attempts++
	return !s.stopped
}

func (s *Server) acceptDirect(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		if s.admit() {
			s.accept(conn, s.Addr)
		} else {
			conn.Close()
		}
	}
}

// accept serves a connection from a client that asked for target, a host:port.
func (s *Server) accept(raw net.Conn, target string) {
	conn := &serverConn{Conn: raw, server: s, target: target}
	s.mu.Lock()
	s.conns[conn] = true
	stopped := s.stopped
	s.mu.Unlock()
	switch {
	case stopped:
		conn.Close()
	case s.plain:
		s.incoming.push(conn)
	default:
		s.incoming.push(tls.Server(conn, s.tls))
	}
}

type serverConn struct {
	net.Conn
	server *Server
	target string
}

func (c *serverConn) Close() error {
	c.server.mu.Lock()
	delete(c.server.conns, c)
	c.server.mu.Unlock()
	return c.Conn.Close()
}

// A connQueue is a listener for connections that are already open.
type connQueue struct {
	addr   net.Addr
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newConnQueue(addr net.Addr) *connQueue {
	return &connQueue{addr: addr, conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (q *connQueue) push(conn net.Conn) {
	select {
	case q.conns <- conn:
	case <-q.closed:
		conn.Close()
	}
}

func (q *connQueue) Accept() (net.Conn, error) {
	select {
	case conn := <-q.conns:
		return conn, nil
	case <-q.closed:
		return nil, net.ErrClosed
	}
}

func (q *connQueue) Close() error {
	q.once.Do(func() { close(q.closed) })
	return nil
}

func (q *connQueue) Addr() net.Addr { return q.addr }
