package registry

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
)

// The client's behaviour against servers is tested in e2e/transport, which has the lab.

func TestNewNamesWhatIsWrong(t *testing.T) {
	dir := t.TempDir()
	write := func(name string) string {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte("junk"), 0o600)); err != nil {
			t.Fatal(err)
		}
		return path
	}
	junk, absent := write("junk"), filepath.Join(dir, "absent")
	certDir := func(name string) Options { return Options{CertDirs: []string{filepath.Join(dir, name)}} }
	for _, c := range []struct {
		opts Options
		want string
	}{
		{Options{AuthFiles: []string{absent}}, absent},
		{Options{AuthFiles: []string{junk}}, junk},
		{Options{CAFiles: []string{absent}}, absent},
		{Options{CAFiles: []string{junk}}, junk + " holds no PEM"},
		{certDir("absent"), absent},
		{certDir("a"), write("a/ca.crt") + " is not in a folder named after a registry"},
		{certDir("b"), write("b/r.test/client.key") + " needs its certificate"},
		{certDir("c"), write("c/r.test/client.cert")},
		{Options{PlainHTTP: []string{"http://r.test"}}, "leave out any scheme"},
		{Options{PlainHTTP: []string{"r.test/path"}}, "leave out any scheme"},
		{Options{LimitRate: -1}, "negative"},
	} {
		if _, err := New(c.opts); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q in it", err, c.want)
		}
	}
}

// The rules are applied to text: nothing is dialled.
func TestWhereAServerMaySendTheClient(t *testing.T) {
	c := &Client{plain: map[string]bool{"plain.test": true}}
	for _, hop := range []struct {
		from, to        string
		redirect, realm bool
	}{
		{"https://r.test", "https://cdn.test", true, true},
		{"https://r.test", "https://192.0.2.7:9000", true, true},
		{"https://r.test", "http://plain.test", true, true},
		{"https://r.test", "http://cdn.test", false, false},
		{"http://plain.test", "http://cdn.test", true, false},
		{"https://r.test", "https://localhost:8443", false, false},
		{"https://r.test", "http://[::ffff:127.0.0.1]", false, false},
		{"https://r.test", "https://[fe80::1]", false, false},
		{"https://r.test", "ftp://cdn.test", false, false},
		{"http://localhost:5000", "http://127.0.0.1:5001", true, true},
	} {
		from, _ := url.Parse(hop.from)
		to, _ := url.Parse(hop.to)
		if redirect, realm := c.checkRedirect(from, to), c.checkRealm(from, to); (redirect == nil) != hop.redirect || (realm == nil) != hop.realm {
			t.Errorf("%s to %s: as a redirect %v, as a token server %v", from, to, redirect, realm)
		}
	}
}

func TestNextLink(t *testing.T) {
	for link, want := range map[string]string{
		`</v2/a/tags/list?last=b&n=2>; rel="next"`:           "/v2/a/tags/list?last=b&n=2",
		`<first>; rel="prev", <more>; title="x"; REL = next`: "more",
		`<first>; rel="prev"`:                                "",
	} {
		if got := nextLink(http.Header{"Link": {link}}); got != want {
			t.Errorf("%s gave %q", link, got)
		}
	}
}

func TestVerifierWithholdsTheEndOfABadBlob(t *testing.T) {
	const content = "0123456789"
	for _, algorithm := range []digest.Algorithm{digest.SHA256, digest.SHA512} {
		blob := ocispec.Descriptor{Digest: algorithm.FromString(content), Size: int64(len(content))}
		for _, served := range []string{content, "x123456789", "012345678x", "01234", ""} {
			for _, shape := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.DataErrReader} {
				got, err := io.ReadAll(&verifier{source: shape(strings.NewReader(served)), blob: blob, hash: algorithm.Hash()})
				if served == content && (err != nil || !bytes.Equal(got, []byte(content))) {
					t.Errorf("a good blob gave %q, %v", got, err)
				}
				if served != content && (!errors.Is(err, payload.ErrCorrupt) || len(got) >= len(content)) {
					t.Errorf("%q gave %q, %v", served, got, err)
				}
			}
		}
	}
}

func TestReadAheadIsBoundedAndShared(t *testing.T) {
	var memory readAhead
	take := func() (buffered [][]byte) {
		for buffer := memory.borrow(0); buffer != nil; buffer = memory.borrow(len(buffered)) {
			buffered = append(buffered, buffer)
		}
		return buffered
	}
	memory.join()
	first := take()
	memory.join()
	if second := take(); len(first)*partSize != 32<<20 || len(second) != 0 {
		t.Fatalf("lent %d and %d buffers", len(first), len(second))
	}
	for _, buffer := range first {
		memory.giveBack(buffer[:1])
	}
	if share := take(); len(share) != maxParts/2 || len(share[0]) != partSize {
		t.Errorf("one of two readers got %d buffers", len(share))
	}
}
