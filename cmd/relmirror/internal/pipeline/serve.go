package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/server"
	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/payload"
)

// A TLSMode says when a server without a given certificate generates one.
type TLSMode string

// The modes.
const (
	TLSAuto TLSMode = "auto" // on, except on loopback
	TLSOn   TLSMode = "on"
	TLSOff  TLSMode = "off"
)

// ServeOptions are the choices of [Run.Serve].
type ServeOptions struct {
	Listen            string
	TLS               TLSMode
	CertFile, KeyFile string
	// TLSDir keeps a generated certificate.
	TLSDir   string
	Htpasswd string
}

// Served is the result of [Run.Serve].
type Served struct {
	// URL is where clients reach the server, and Mirror the prefix of its images' names.
	URL    string `json:"url"`
	Mirror string `json:"mirror"`
	Images int    `json:"images"`
}

// A serveRun is one server being set up.
type serveRun struct {
	*Run
	ServeOptions
	address *net.TCPAddr
	to      payload.Mirror
	// identity is nil without TLS.
	identity *server.Identity
}

// Serve is a read-only registry over the run's media until ctx ends. With an output folder, it first
// writes the manifests and configuration for its own address.
func (r *Run) Serve(ctx context.Context, opts ServeOptions) (*Served, error) {
	s := &serveRun{Run: r, ServeOptions: opts}
	if len(r.Media.Dirs) == 0 {
		return nil, Usagef("no media was named: run relmirror serve DIR")
	}
	r.keyFiles = []string{opts.KeyFile, opts.Htpasswd}
	users, err := s.readUsers()
	if err != nil {
		return nil, err
	}
	rel, err := r.loadMedia(ctx)
	if err != nil || r.has(payload.Finding) {
		return nil, err
	}
	if blobs, _ := r.opened.Omitted(); blobs > 0 {
		return nil, Usagef("%s is a delta, which cannot be served alone: name its base too", r.opened.Dir())
	}
	r.report(mirror.CheckForeignLayers(ctx, r.opened, rel.inventory.Images)...)
	listener, err := s.listen(ctx)
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	placement, err := s.place(ctx, rel)
	if err != nil || r.has(payload.Finding) {
		return nil, err
	}
	serverOpts := server.Options{Users: users, Log: r.Log}
	served := &Served{URL: "http://" + s.to.Host, Mirror: s.to.String(), Images: len(rel.inventory.Images)}
	if s.identity != nil {
		serverOpts.Certificate, served.URL = &s.identity.Certificate, "https://"+s.to.Host
	}
	s.announce(served)
	return served, server.Serve(ctx, listener, r.opened.Handler(rel.inventory.Images, placement, r.Log), serverOpts)
}

func (s *serveRun) readUsers() (users *server.Users, err error) {
	if s.Htpasswd == "" {
		return nil, nil
	}
	data, err := os.ReadFile(s.Htpasswd)
	if err == nil {
		users, err = server.ParseUsers(data)
	}
	if err != nil {
		return nil, badInput(fmt.Errorf("--htpasswd: %s: %w", s.Htpasswd, cause(err)))
	}
	return users, nil
}

// listen opens the port, and settles the server's name and certificate, which may depend on it.
func (s *serveRun) listen(ctx context.Context) (net.Listener, error) {
	host, _, err := net.SplitHostPort(s.Listen)
	if err != nil {
		return nil, Usagef("--listen: %q is not HOST:PORT, such as 127.0.0.1:5000 or :5000", s.Listen)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.Listen)
	if err != nil {
		return nil, payload.Problem{Severity: payload.Failure, Code: CodeFailed, Message: err.Error(), Err: err, Hint: "give --listen another address or port"}
	}
	s.address = listener.Addr().(*net.TCPAddr)
	if err = s.name(host); err == nil {
		err = s.identify()
	}
	if err != nil {
		listener.Close()
		return nil, err
	}
	return listener, nil
}

func (s *serveRun) name(host string) (err error) {
	if s.To == "" && s.address.IP.IsUnspecified() {
		if s.Out != "" {
			return Usagef("--listen %s does not say how nodes reach this machine: add --to HOST:%d", s.Listen, s.address.Port)
		}
		host = "localhost"
	}
	s.To = cmp.Or(s.To, net.JoinHostPort(host, strconv.Itoa(s.address.Port)))
	s.to, err = s.mirror()
	return err
}

func (s *serveRun) identify() (err error) {
	host := (&url.URL{Host: s.to.Host}).Hostname()
	hint := "name the server with --to as its certificate does"
	switch {
	case (s.CertFile == "") != (s.KeyFile == ""):
		return Usagef("--tls-cert and --tls-key go together")
	case s.CertFile != "" && s.TLS == TLSOff:
		return Usagef("--tls off goes with no --tls-cert")
	case s.CertFile != "":
		s.identity, err = server.Load(s.CertFile, s.KeyFile)
	case s.TLS == TLSOff || (s.TLS != TLSOn && s.address.IP.IsLoopback()):
		if s.Htpasswd != "" && !s.address.IP.IsLoopback() {
			s.reportAt("--tls off", payload.Warning, CodeUsage, "passwords will cross the network in the clear", "")
		}
		return nil
	default:
		if s.identity, err = server.Generated(s.TLSDir, s.hosts(host)); err != nil {
			return Usagef("--tls-dir: cannot keep a generated certificate in %s: %w", s.TLSDir, err)
		}
		hint = "remove " + s.TLSDir + " to generate another, which nodes must then trust"
	}
	if err != nil {
		return badInput(fmt.Errorf("the server's certificate: %w", err))
	}
	if err := s.identity.Check(host); err != nil {
		// Only the output promises that nodes can pull under that name.
		severity := payload.Warning
		if s.Out != "" {
			severity = payload.BadInput
		}
		s.reportAt(cmp.Or(s.CertFile, s.TLSDir), severity, CodeUsage, err.Error(), hint)
	}
	return nil
}

// hosts are the names that a generated certificate holds.
func (s *serveRun) hosts(own string) []string {
	if s.address.IP.IsUnspecified() {
		return append(server.OwnHosts(), own)
	}
	return []string{own, s.address.IP.String()}
}

// place names the images under the server's address, and writes the output if one was asked for.
func (s *serveRun) place(ctx context.Context, rel *release) (*payload.Placement, error) {
	for _, img := range rel.inventory.Images {
		if len(img.Manifests) == 0 {
			s.report(img.Problem(payload.Finding, payload.CodeMissing, "names this server, and is not on the media", "leave it out with --exclude"))
		}
	}
	if s.Out == "" {
		placement, collisions := payload.Place(rel.inventory.Images, s.to)
		s.report(collisions...)
		return placement, nil
	}
	s.checkOut(rel, lockName)
	access, err := s.offlineAccess(s.to)
	if err != nil {
		return nil, err
	}
	if access.PlainHTTP = s.identity == nil; !access.PlainHTTP && access.CA == nil {
		access.CA = s.identity.CA
	}
	files, lock, err := s.emit(ctx, rel, s.to, access)
	if err != nil || s.has(payload.Finding) {
		return nil, err
	}
	encoded, err := lock.Encode()
	if err != nil {
		return nil, err
	}
	if err := s.writeOut(ctx, append(files, payload.Document{Path: lockName, Data: encoded}), ctx.Err); err != nil {
		return nil, err
	}
	// The sync that takes over from this server may want the same folder.
	s.unlockOut()
	s.unlockOut = nil
	return lock.Placement, nil
}

// announce tells now what other commands tell at their end.
func (s *serveRun) announce(served *Served) {
	s.Tell(s.Problems(nil))
	s.problems = nil
	if s.identity != nil && s.identity.CAFile != "" {
		s.Log.Info("clients must trust " + s.identity.CAFile)
	}
	if s.Out != "" {
		s.Log.Info("wrote the manifests and configuration for this server to " + string(s.Out))
	}
	s.Log.Info(fmt.Sprintf("serving %s at %s, listening on %s; Ctrl-C stops", strings.Join(s.Media.Dirs, " and "), served.URL, s.address))
}
