// Package server runs an HTTP handler for a network that it need not trust: with TLS, passwords,
// timeouts and a graceful stop.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"
)

// Options are the choices of [Serve]. A zero duration takes its default.
type Options struct {
	// Certificate turns TLS on.
	Certificate *tls.Certificate
	// Users, if set, are the only ones admitted.
	Users *Users
	// Stall is how long a client may take to send its request, or to take one write; 1 minute.
	// No limit applies to a whole response, since a large layer on a slow link takes hours.
	Stall time.Duration
	// Grace is how long requests under way may take once the server is told to stop; 30 seconds.
	Grace time.Duration
	Log   *slog.Logger
}

// Serve answers on listener until ctx ends, and then lets the requests under way finish. That is no error.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler, opts Options) error {
	stall, grace := cmp.Or(opts.Stall, time.Minute), cmp.Or(opts.Grace, 30*time.Second)
	if opts.Users != nil {
		handler = opts.Users.requireLogin(handler)
	}
	server := &http.Server{
		Handler:        withLogAndDeadlines(handler, stall, opts.Log),
		ReadTimeout:    stall,
		IdleTimeout:    2 * stall,
		MaxHeaderBytes: 64 << 10,
		HTTP2:          &http.HTTP2Config{WriteByteTimeout: stall},
		ErrorLog:       slog.NewLogLogger(opts.Log.Handler(), slog.LevelWarn),
	}
	ended := make(chan error, 1)
	go func() {
		if opts.Certificate == nil {
			ended <- server.Serve(listener)
			return
		}
		server.TLSConfig = &tls.Config{Certificates: []tls.Certificate{*opts.Certificate}, MinVersion: tls.VersionTLS12}
		ended <- server.ServeTLS(listener, "", "")
	}()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer cancel()
	err := server.Shutdown(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		opts.Log.Warn("cut off the requests that were still under way after " + grace.String())
		return server.Close()
	}
	return err
}

// withLogAndDeadlines logs each request, and gives each write of its response a deadline of its own.
func withLogAndDeadlines(next http.Handler, stall time.Duration, log *slog.Logger) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		writer := &deadlineWriter{ResponseWriter: w, control: http.NewResponseController(w), stall: stall, status: http.StatusOK}
		writer.extend()
		next.ServeHTTP(writer, r)
		log.Debug(r.Method+" "+r.URL.RequestURI(), "status", writer.status, "client", r.RemoteAddr)
	})
}

type deadlineWriter struct {
	http.ResponseWriter
	control *http.ResponseController
	stall   time.Duration
	status  int
}

func (w *deadlineWriter) extend() {
	_ = w.control.SetWriteDeadline(time.Now().Add(w.stall)) // On a closed connection, the write fails too.
}

func (w *deadlineWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

func (w *deadlineWriter) Write(p []byte) (int, error) {
	w.extend()
	return w.ResponseWriter.Write(p)
}
