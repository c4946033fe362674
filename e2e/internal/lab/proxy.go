package lab

import (
	"io"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"
)

// A Proxy is an HTTP proxy on loopback that leads to the lab's servers and
// nowhere else.
type Proxy struct {
	// URL is the proxy's address, as HTTPS_PROXY takes it.
	URL *url.URL

	lab *Lab

	mu    sync.Mutex
	links map[*Server]*shaper
}

// StartProxy starts one more proxy to the same servers. Each proxy has links
// of its own, so it stands for another machine.
func (l *Lab) StartProxy() (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{URL: &url.URL{Scheme: "http", Host: listener.Addr().String()}, lab: l, links: map[*Server]*shaper{}}
	server := &http.Server{Handler: http.HandlerFunc(p.serve), ErrorLog: silent}
	go func() { _ = server.Serve(listener) }()
	l.onClose(func() { server.Close() })
	return p, nil
}

// Env is [Lab.Env] for this proxy.
func (p *Proxy) Env() []string {
	proxy := p.URL.String()
	return []string{
		"HTTPS_PROXY=" + proxy, "https_proxy=" + proxy,
		"HTTP_PROXY=" + proxy, "http_proxy=" + proxy,
		"NO_PROXY=", "no_proxy=",
		"SSL_CERT_FILE=" + p.lab.CAFile,
	}
}

// Func is an [http.Transport]'s Proxy. Like Go's own, it lets requests to
// loopback go direct.
func (p *Proxy) Func(r *http.Request) (*url.URL, error) {
	if host := r.URL.Hostname(); host == "localhost" || net.ParseIP(host).IsLoopback() {
		return nil, nil
	}
	return p.URL, nil
}

// Shape puts link between this proxy's clients and s, for new connections.
func (p *Proxy) Shape(s *Server, link Link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.links[s] = newShaper(link)
}

func (p *Proxy) shaper(s *Server) *shaper {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.links[s]
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	server := p.lab.route(r.Host)
	switch {
	case !server.admit():
		http.Error(w, r.Host+" is unreachable", http.StatusBadGateway)
	case r.Method == http.MethodConnect:
		p.tunnel(w, r.Host, server)
	case server.plain:
		r.URL.Scheme, r.URL.Host, r.RequestURI = "", "", r.URL.RequestURI()
		server.serveHTTP(w, r)
	default:
		http.Error(w, r.Host+" speaks HTTPS only", http.StatusBadGateway)
	}
}

func (p *Proxy) tunnel(w http.ResponseWriter, target string, server *Server) {
	// A client sends nothing until it has the reply, so no bytes are buffered.
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	link := p.shaper(server)
	if link != nil {
		time.Sleep(link.RTT) // TCP's handshake
	}
	if _, err := io.WriteString(conn, "HTTP/1.1 200 Connection established\r\n\r\n"); err != nil {
		conn.Close()
		return
	}
	if link != nil {
		conn = link.wrap(conn)
	}
	server.accept(conn, target)
}
