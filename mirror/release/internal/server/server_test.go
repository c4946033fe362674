package server

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"
)

// start returns the server's address, and a function that stops it and waits.
func start(t *testing.T, handler http.HandlerFunc, opts Options) (string, func()) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	opts.Log = slog.New(slog.DiscardHandler)
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := Serve(ctx, listener, handler, opts); err != nil {
			t.Error(err)
		}
	}()
	stop := func() { cancel(); <-ended }
	t.Cleanup(stop)
	return listener.Addr().String(), stop
}

func TestStopLetsAResponseFinish(t *testing.T) {
	release := make(chan struct{})
	addr, stop := start(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write(make([]byte, 64<<10))
		<-release
		_, _ = io.WriteString(w, "end")
	}, Options{})
	resp, err := http.Get("http://" + addr)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	go stop()
	for {
		conn, err := net.Dial("tcp", addr)
		if err != nil {
			break
		}
		conn.Close()
		time.Sleep(time.Millisecond)
	}
	close(release)
	if body, err := io.ReadAll(resp.Body); err != nil || !strings.HasSuffix(string(body), "end") {
		t.Errorf("got %d bytes, %v", len(body), err)
	}
}

func TestStopCutsOffAfterTheGrace(t *testing.T) {
	addr, stop := start(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write(make([]byte, 64<<10))
		<-r.Context().Done()
	}, Options{Grace: time.Millisecond})
	resp, err := http.Get("http://" + addr)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	stop()
	if _, err := io.ReadAll(resp.Body); err == nil {
		t.Error("the response was not cut")
	}
}

func TestStalledClientsAreDropped(t *testing.T) {
	gaveUp := make(chan struct{})
	addr, _ := start(t, func(w http.ResponseWriter, _ *http.Request) {
		defer close(gaveUp)
		for chunk := make([]byte, 32<<10); ; {
			if _, err := w.Write(chunk); err != nil {
				return
			}
		}
	}, Options{Stall: 500 * time.Millisecond})
	send := func(text string) net.Conn {
		conn, err := net.Dial("tcp", addr)
		if err == nil {
			_, err = io.WriteString(conn, text)
		}
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	send("GET / HTTP/1.1\r\nHost: x\r\n\r\n")
	halfway := send("GET / HT")
	_ = halfway.SetDeadline(time.Now().Add(time.Minute))
	if _, err := io.ReadAll(halfway); os.IsTimeout(err) {
		t.Error("half a request keeps its connection")
	}
	select {
	case <-gaveUp:
	case <-time.After(time.Minute):
		t.Error("a client that does not read keeps its handler")
	}
}

func TestUsers(t *testing.T) {
	hash, err := bcrypt.GenerateFromPassword([]byte("right"), bcrypt.MinCost)
	if err != nil {
		t.Fatal(err)
	}
	// htpasswd writes the prefix $2y$.
	users, err := ParseUsers([]byte("# nodes\r\nnode:$2y$" + string(hash[4:]) + "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	guarded := users.requireLogin(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	for _, try := range []struct {
		name, password string
		want           int
	}{{"node", "wrong", 401}, {"node", "right", 200}, {"node", "right", 200}, {"node", "", 401}, {"other", "right", 401}} {
		r, w := httptest.NewRequest(http.MethodGet, "/v2/", nil), httptest.NewRecorder()
		r.SetBasicAuth(try.name, try.password)
		if guarded.ServeHTTP(w, r); w.Code != try.want {
			t.Errorf("%v: got %d", try, w.Code)
		}
	}
	wide := strings.Join(strings.Split("node:"+string(hash), ""), "\x00")
	if _, err := ParseUsers([]byte(wide)); err == nil || !strings.Contains(err.Error(), "save it as UTF-8") {
		t.Errorf("UTF-16 without a mark: got %v", err)
	}
	for _, bad := range []string{"", "node:plain", "node:$apr1$abc$def", ":" + string(hash)} {
		if _, err := ParseUsers([]byte(bad)); err == nil || strings.Contains(err.Error(), "plain") {
			t.Errorf("%q: got %v", bad, err)
		}
	}
}

func TestGeneratedIdentityIsTrustedAndKept(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "tls")
	first, err := Generated(dir, []string{"127.0.0.1", "boot.test"})
	if err != nil {
		t.Fatal(err)
	}
	again, err := Generated(dir, []string{"other.test"})
	if err != nil {
		t.Fatal(err)
	}
	if again.Check("boot.test") != nil || again.Check("other.test") == nil {
		t.Error("the identity was made again")
	}
	if info, err := os.Stat(filepath.Join(dir, keyName)); err != nil || (runtime.GOOS != "windows" && info.Mode().Perm() != 0o600) {
		t.Errorf("the key file: %v, %v", info, err)
	}
	addr, _ := start(t, func(http.ResponseWriter, *http.Request) {}, Options{Certificate: &again.Certificate})
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(first.CA)
	conn, err := tls.Dial("tcp", addr, &tls.Config{RootCAs: roots})
	if err != nil {
		t.Fatal(err)
	}
	conn.Close()
}

func TestACertificateMayHaveAByteOrderMark(t *testing.T) {
	pair, err := generate([]string{"boot.test"})
	if err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(t.TempDir(), "server.pem")
	if err := os.WriteFile(file, append([]byte("\uFEFF"), pair...), 0o600); err != nil {
		t.Fatal(err)
	}
	if id, err := Load(file, file); err != nil || id.Check("boot.test") != nil || len(id.CA) == 0 {
		t.Errorf("got %v", err)
	}
}
