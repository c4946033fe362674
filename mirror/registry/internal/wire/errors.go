package wire

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/relmirror/relmirror/mirror/internal/storeerr"
	"github.com/relmirror/relmirror/payload"
)

// A NetError is a request that got no reply, or a reply that broke off. It wraps [payload.ErrUnreachable].
type NetError struct {
	Host string
	// Connected is set if a connection was made, with its tunnel and TLS handshake.
	Connected bool
	Err       error
	// wantsCertificate is set if the host asked for a client certificate and has never answered. Its
	// refusal comes after the handshake, and may look like any lost connection.
	wantsCertificate bool
}

func (e *NetError) Error() string {
	if e.Connected {
		return fmt.Sprintf("connection to %s failed: %v", e.Host, e.Err)
	}
	return fmt.Sprintf("cannot reach %s: %v", e.Host, e.Err)
}

func (e *NetError) Unwrap() []error { return []error{e.Err, payload.ErrUnreachable} }

// Hint says what the user can do.
func (e *NetError) Hint() string {
	tunnel, refused := errors.AsType[tunnelError](e.Err)
	switch {
	case e.untrusted():
		return "give the CA that signed the certificate of " + e.Host + " with --ca-file, and use a name that the certificate lists"
	case e.NotTLS():
		return e.Host + " does not speak TLS: allow that with --plain-http " + e.Host
	case e.wantsCertificate:
		return e.Host + " asks for a client certificate: put one that it accepts in DIR/" + e.Host + "/client.cert and client.key, and give --cert-dir DIR"
	case refused && tunnel == http.StatusProxyAuthRequired:
		return "put the proxy's user and password in HTTPS_PROXY, as http://USER:PASSWORD@HOST:PORT"
	case e.Connected:
		return "check the network and any proxy on the way to " + e.Host + ", then run the command again: it continues where it stopped"
	}
	return "check the name " + e.Host + ", that it is up, and that HTTPS_PROXY, NO_PROXY and the firewall let you reach it"
}

// NotTLS reports whether the host answered a TLS handshake in another protocol.
func (e *NetError) NotTLS() bool {
	return !e.Connected && errors.As(e.Err, new(tls.RecordHeaderError))
}

func (e *NetError) untrusted() bool { return errors.As(e.Err, new(*tls.CertificateVerificationError)) }

func (e *NetError) permanent() bool {
	if tunnel, ok := errors.AsType[tunnelError](e.Err); ok {
		return !transient(int(tunnel))
	}
	return e.untrusted() || e.NotTLS()
}

// A tunnelError is the status with which a proxy refused CONNECT.
type tunnelError int

func (e tunnelError) Error() string { return "the proxy answered " + statusText(int(e)) }

func checkTunnel(_ context.Context, _ *url.URL, _ *http.Request, resp *http.Response) error {
	if resp.StatusCode != http.StatusOK {
		return tunnelError(resp.StatusCode)
	}
	return nil
}

// A StatusError is a reply with a status that the caller did not expect.
type StatusError struct {
	Host   string
	Status int
	Header http.Header
	// Diagnostics are the errors in the body, if it has the distribution API's form. Any other body is
	// dropped: an object store's repeats the signed URL.
	Diagnostics []transport.Diagnostic
}

// Check returns nil if resp has one of the wanted statuses. Otherwise it closes the body and returns a [*StatusError].
func Check(resp *http.Response, want ...int) error {
	if slices.Contains(want, resp.StatusCode) {
		return nil
	}
	defer resp.Body.Close()
	err := &StatusError{Host: Host(resp.Request.URL), Status: resp.StatusCode, Header: resp.Header}
	if parsed, ok := errors.AsType[*transport.Error](transport.CheckError(resp)); ok {
		err.Diagnostics = parsed.Errors
	}
	return err
}

// CheckTransient is [Check] for a caller that wants every status that another attempt would not change.
func CheckTransient(resp *http.Response) error {
	if transient(resp.StatusCode) {
		return Check(resp)
	}
	return nil
}

// Discard closes a reply, after reading a short body so that its connection can be used again.
func Discard(resp *http.Response) {
	_, _ = io.CopyN(io.Discard, resp.Body, 16<<10)
	resp.Body.Close()
}

func (e *StatusError) Error() string {
	text := e.Host + " answered " + statusText(e.Status)
	if e.DiskFull() {
		return text + " (no space left on device)"
	}
	if len(e.Diagnostics) > 0 {
		first := e.Diagnostics[0]
		if _, readable := first.Detail.(string); !readable {
			first.Detail = nil
		}
		text += " (" + printable(strings.TrimPrefix(first.String(), ": ")) + ")"
	}
	return text
}

// Unwrap returns [payload.ErrUnreachable] for a status that is worth a retry, and [payload.ErrRefused] for any other.
func (e *StatusError) Unwrap() error {
	if e.Transient() {
		return payload.ErrUnreachable
	}
	return payload.ErrRefused
}

// Is matches the errors of package storeerr that a status alone can show.
func (e *StatusError) Is(target error) bool {
	switch target {
	case storeerr.ErrManifestInvalid:
		return e.Status == http.StatusUnsupportedMediaType || e.Has(transport.ManifestInvalidErrorCode)
	case storeerr.ErrStillTagged:
		return e.Has("GOOGLE_MANIFEST_DANGLING_TAG")
	}
	return false
}

// noSpace matches ENOSPC and EDQUOT in a registry's error, as words or as the numbers that distribution 2 gives.
var noSpace = regexp.MustCompile(`no space left on device|disk quota exceeded|"Err":(28|122)\b`)

// DiskFull reports whether the body says that the registry's storage is full.
func (e *StatusError) DiskFull() bool {
	body, _ := json.Marshal(e.Diagnostics) // They were read from JSON.
	return noSpace.Match(body)
}

// lasting reports whether a transient status has a cause that waiting will not remove.
func (e *StatusError) lasting() bool { return outOfQuota(e.Status, e.Header) || e.DiskFull() }

// Transient reports whether another attempt may get another answer.
func (e *StatusError) Transient() bool { return transient(e.Status) }

// Has reports whether the body carries one of the codes.
func (e *StatusError) Has(codes ...transport.ErrorCode) bool {
	return slices.ContainsFunc(e.Diagnostics, func(d transport.Diagnostic) bool { return slices.Contains(codes, d.Code) })
}

// RetryAfter is the pause that the reply asks for, or 0.
func (e *StatusError) RetryAfter() time.Duration { return retryAfter(e.Header) }

func transient(status int) bool {
	switch status {
	case http.StatusRequestTimeout, http.StatusTooManyRequests, 499: // nginx's "client closed request"
		return true
	case http.StatusNotImplemented, http.StatusHTTPVersionNotSupported, http.StatusInsufficientStorage:
		return false
	}
	return status >= http.StatusInternalServerError
}

func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	// The server's own clock is the one to compare with.
	if now, err := http.ParseTime(header.Get("Date")); err == nil {
		return max(0, until.Sub(now))
	}
	return max(0, time.Until(until))
}

// outOfQuota reports whether a refusal will last longer than a run should wait. Docker Hub's pull limit
// counts over hours, and shows as "ratelimit-remaining: 0;w=21600".
func outOfQuota(status int, header http.Header) bool {
	window, spent := strings.CutPrefix(header.Get("Ratelimit-Remaining"), "0;w=")
	seconds, _ := strconv.Atoi(window)
	if wait := retryAfter(header); wait > 0 {
		return wait > longestPause
	}
	return status == http.StatusTooManyRequests && spent && seconds > int(longestPause.Seconds())
}

func statusText(status int) string {
	return strings.TrimSpace(strconv.Itoa(status) + " " + http.StatusText(status))
}

// printable makes a server's words safe for one line of a terminal.
func printable(s string) string {
	const longest = 300
	runes := []rune(s)
	if len(runes) > longest {
		runes = append(runes[:longest], '…')
	}
	for i, r := range runes {
		if !unicode.IsPrint(r) {
			runes[i] = ' '
		}
	}
	return string(runes)
}
