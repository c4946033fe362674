package release

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"
	"strconv"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/mirror/release/internal/files"
	"github.com/relmirror/relmirror/mirror/release/internal/inventory"
	"github.com/relmirror/relmirror/mirror/release/internal/output"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/server"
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

// ServeOptions are the options of [Serve].
type ServeOptions struct {
	Env   Env
	Media Media
	// Options, Helm and HelmFor are as in [Input].
	Options payload.Options
	Helm    HelmOptions
	HelmFor []HelmFor
	// Listen is HOST:PORT; 127.0.0.1:5000 by default.
	Listen string
	// Target.To is the name by which nodes know the server; Listen by default.
	Target Target
	// Out, if set, is the folder for the lock, the manifests and the node configuration of this server.
	Out string
	// TLS is [TLSAuto] by default. A generated certificate is kept in TLSDir; relmirror-tls by default.
	TLS               TLSMode
	TLSDir            string
	CertFile, KeyFile string
	// Htpasswd, if set, is the file with the only users who are admitted.
	Htpasswd string
	// Ready is called once the server listens, after the warnings so far have gone to [Env.Warn].
	Ready func(ServeResult)
}

// A ServeResult describes the server of [Serve].
type ServeResult struct {
	// URL is where clients reach the server, and Mirror the prefix of its images' names.
	URL    string `json:"url"`
	Mirror string `json:"mirror"`
	Images int    `json:"images"`
	// Address is where it listens. CAFile, if it generated its certificate, is what clients must trust.
	Address string `json:"-"`
	CAFile  string `json:"-"`
}

// Serve is a read-only registry over media until ctx ends, which is no error.
func Serve(ctx context.Context, opts ServeOptions) (_ *ServeResult, err error) {
	s := begin(opts.Env, opts.Options)
	defer s.end(&err)
	if len(opts.Media.Dirs) == 0 {
		return nil, report.Usagef("no media was named: run relmirror serve DIR")
	}
	opts.Listen, opts.TLSDir = cmp.Or(opts.Listen, "127.0.0.1:5000"), cmp.Or(opts.TLSDir, "relmirror-tls")
	users, err := files.Parse("--htpasswd", opts.Htpasswd, server.ParseUsers)
	if err != nil {
		return nil, err
	}
	named, _ := opts.Target.Mirror() // Without a name, the address gives one.
	m, rel, err := opts.Media.replay(ctx, s, s.sourceEnv(Input{Options: opts.Options, Helm: opts.Helm, HelmFor: opts.HelmFor}, named, opts.KeyFile, opts.Htpasswd))
	if err != nil || s.report.Blocks() {
		return nil, err
	}
	if blobs, _ := m.Omitted(); blobs > 0 {
		return nil, report.Usagef("%s is a delta, which cannot be served alone: also name the earlier media that it builds on", m.Dir())
	}
	s.report.Add(mirror.CheckForeignLayers(ctx, m, rel.Images)...)
	listener, to, err := opts.listen(ctx)
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	address := listener.Addr().(*net.TCPAddr)
	identity, err := opts.identity(address, to, s.report)
	if err != nil {
		return nil, err
	}
	placement, err := opts.place(ctx, s, rel, placingReleases(to, rel.Releases), identity)
	if err != nil || s.report.Blocks() {
		return nil, err
	}

	serverOpts := server.Options{Users: users, Log: s.env.Logger}
	result := &ServeResult{URL: "http://" + to.Host, Mirror: to.String(), Images: len(rel.Images), Address: address.String()}
	if identity != nil {
		serverOpts.Certificate, result.URL, result.CAFile = &identity.Certificate, "https://"+to.Host, identity.CAFile
	}
	// The server runs until it is stopped, so the warnings so far are delivered now, and not again at the end.
	_, s.report = s.env.deliver(s.report.Problems()), report.New(payload.Options{})
	if opts.Ready != nil {
		opts.Ready(*result)
	}
	return result, server.Serve(ctx, listener, m.Handler(rel.Images, placement, s.env.Logger), serverOpts)
}

// listen opens the port, and returns the server's name, which may depend on it.
func (o ServeOptions) listen(ctx context.Context) (_ net.Listener, to payload.Mirror, _ error) {
	host, _, err := net.SplitHostPort(o.Listen)
	if err != nil {
		return nil, to, report.Usagef("--listen: %q is not HOST:PORT, such as 127.0.0.1:5000 or :5000", o.Listen)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", o.Listen)
	if err != nil {
		return nil, to, payload.Problem{Severity: payload.Failure, Code: report.CodeFailed, Message: err.Error(), Err: err, Hint: "give --listen another address or port"}
	}
	address := listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		host = "localhost"
	}
	if o.Target.To == "" && o.Out != "" && address.IP.IsUnspecified() {
		err = report.Usagef("--listen %s does not say how nodes reach this machine: add --to HOST:%d", o.Listen, address.Port)
	} else {
		o.Target.To = cmp.Or(o.Target.To, net.JoinHostPort(host, strconv.Itoa(address.Port)))
		to, err = o.Target.Mirror()
	}
	if err != nil {
		listener.Close()
	}
	return listener, to, err
}

// identity returns the server's certificate, or nil if it uses no TLS.
func (o ServeOptions) identity(address *net.TCPAddr, to payload.Mirror, rep *report.Report) (identity *server.Identity, err error) {
	host := (&url.URL{Host: to.Host}).Hostname()
	hint := "give --to a host name that the certificate is valid for"
	switch {
	case (o.CertFile == "") != (o.KeyFile == ""):
		return nil, report.Usagef("--tls-cert and --tls-key go together: give both or neither")
	case o.CertFile != "" && o.TLS == TLSOff:
		return nil, report.Usagef("--tls off cannot be combined with --tls-cert: leave one out")
	case o.CertFile != "":
		if identity, err = server.Load(o.CertFile, o.KeyFile); err != nil {
			return nil, report.Unreadable(fmt.Errorf("the server's certificate: %w", err))
		}
	case o.TLS == TLSOff || (o.TLS != TLSOn && address.IP.IsLoopback()):
		if o.Htpasswd != "" && !address.IP.IsLoopback() {
			rep.Add(report.At("--tls off", payload.Warning, report.CodeUsage, "passwords will cross the network in the clear", ""))
		}
		return nil, nil
	default:
		hosts := []string{host, address.IP.String()}
		if address.IP.IsUnspecified() {
			hosts = append(server.OwnHosts(), host)
		}
		if identity, err = server.Generated(o.TLSDir, hosts); err != nil {
			return nil, report.Usagef("--tls-dir: cannot keep a generated certificate in %s: %w", o.TLSDir, err)
		}
		hint = "to generate a new certificate, which the nodes must then trust, delete the directory " + o.TLSDir
	}
	if err := identity.Check(host); err != nil {
		// It is bad input only with Out, which configures nodes to pull under that name.
		severity := payload.Warning
		if o.Out != "" {
			severity = payload.BadInput
		}
		rep.Add(report.At(cmp.Or(o.CertFile, o.TLSDir), severity, report.CodeUsage, err.Error(), hint))
	}
	return identity, nil
}

// place names the images under the server's address, and writes the output if one was asked for.
func (o ServeOptions) place(ctx context.Context, s *session, rel inventory.Release, to payload.Mirror, identity *server.Identity) (*payload.Placement, error) {
	for _, img := range rel.Images {
		if unresolved(img) {
			s.report.Add(img.Problem(payload.Finding, payload.CodeMissing, "this name already points to this server, but the image is not on the media", "leave it out with --exclude "+img.Source.String()))
		}
	}
	if o.Out == "" {
		placement, collisions := payload.Place(rel.Images, to)
		s.report.Add(collisions...)
		return placement, nil
	}
	// The folder is unlocked before serving, since the sync that takes over from this server may want it.
	folder := output.NewFolder(o.Out, s.env.Logger)
	defer folder.Close()
	folder.Preflight(rel, to, s.report, output.LockName)
	target, err := o.Target.assumedOutput(to, s.env)
	if err != nil {
		return nil, err
	}
	if target.Config.PlainHTTP = identity == nil; identity != nil && len(target.Config.CA) == 0 {
		target.Config.CA = identity.CA
	}
	out, err := output.Render(ctx, rel, target, s.report)
	if s.report.AddAdvice(out.Notes...); err != nil || s.report.Blocks() {
		return nil, err
	}
	if out.Files, err = out.WithLock(); err != nil {
		return nil, err
	}
	return out.Lock.Placement, folder.Write(ctx, folder.WithReadme(out), s.report, ctx.Err)
}
