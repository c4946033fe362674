package lab_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/relmirror/relmirror/e2e/internal/lab"
)

// A rawClient sends requests as they are, and follows no redirect.
type rawClient struct {
	t      *testing.T
	client *http.Client
	header http.Header
}

func newRawClient(t *testing.T, l *lab.Lab) *rawClient {
	client := l.Client()
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &rawClient{t, client, http.Header{"Accept": {"*/*"}}}
}

func (c *rawClient) want(status int, method, url string, body []byte) (http.Header, []byte) {
	c.t.Helper()
	req := must(http.NewRequest(method, url, bytes.NewReader(body)))
	req.Header = c.header
	resp, err := c.client.Do(req)
	if err != nil {
		c.t.Fatal(err)
	}
	defer resp.Body.Close()
	reply := must(io.ReadAll(resp.Body))
	if resp.StatusCode != status {
		c.t.Fatalf("%s %s: %s %s, want %d", method, url, resp.Status, reply, status)
	}
	return resp.Header, reply
}

func (c *rawClient) logIn(g *lab.Registry, query string) {
	var reply struct{ Token string }
	_, body := c.want(http.StatusOK, "GET", "https://"+g.AuthHost+"/token?"+query, nil)
	if err := json.Unmarshal(body, &reply); err != nil {
		c.t.Fatal(err)
	}
	c.header.Set("Authorization", "Bearer "+reply.Token)
}

func TestTokensAreScoped(t *testing.T) {
	l := lab.New(t)
	image := l.Upstream.Seed("quay.io/a:1")
	l.Upstream.Seed("quay.io/b:1")
	l.Upstream.Seed("ghcr.io/a:1")
	c := newRawClient(t, l)
	c.logIn(l.Upstream, "service=quay.io&scope=repository:a:pull")
	c.want(http.StatusOK, "HEAD", "https://quay.io/v2/a/manifests/1", nil)
	c.want(http.StatusUnauthorized, "HEAD", "https://quay.io/v2/b/manifests/1", nil)
	c.want(http.StatusUnauthorized, "HEAD", "https://ghcr.io/v2/a/manifests/1", nil)
	c.want(http.StatusUnauthorized, "POST", "https://quay.io/v2/a/blobs/uploads/", nil)
	l.Upstream.ExpireTokens()
	c.want(http.StatusUnauthorized, "HEAD", "https://quay.io/v2/a/manifests/1", nil)

	mount := "https://quay.io/v2/b/blobs/uploads/?from=a&mount=" + image.Blobs[0].Digest.String()
	c.logIn(l.Upstream, "service=quay.io&scope=repository:b:push")
	c.want(http.StatusAccepted, "POST", mount, nil)
	c.logIn(l.Upstream, "service=quay.io&scope=repository:b:push&scope=repository:a:pull")
	c.want(http.StatusCreated, "POST", mount, nil)
}

func TestCDN(t *testing.T) {
	l := lab.New(t)
	l.Upstream.Configure(func(o *lab.RegistryOptions) { o.Auth = lab.AuthNone })
	layer := lab.RandomLayer("x", 1000)
	l.Upstream.PutBlob("quay.io/a", layer)
	l.Upstream.Seed("quay.io/b")
	c, blob := newRawClient(t, l), "https://quay.io/v2/a/blobs/"+layer.Digest.String()
	c.want(http.StatusNotFound, "GET", strings.Replace(blob, "/a/", "/b/", 1), nil)

	signed, _ := c.want(http.StatusTemporaryRedirect, "GET", blob, nil)
	c.header.Set("Range", "bytes=37-")
	if _, got := c.want(http.StatusPartialContent, "GET", signed.Get("Location"), nil); !bytes.Equal(got, must(io.ReadAll(layer.Open()))[37:]) {
		t.Error("the range differs from the same bytes of the whole")
	}
	if sent := l.Upstream.Log().Kind(lab.KindCDN).BytesSent(); sent != 963 {
		t.Errorf("the log counts %d bytes, want 963", sent)
	}

	l.Upstream.Configure(func(o *lab.RegistryOptions) { o.URLLifetime = -time.Second })
	expired, _ := c.want(http.StatusTemporaryRedirect, "GET", blob, nil)
	c.want(http.StatusForbidden, "GET", expired.Get("Location"), nil)
	c.header.Set("Authorization", "Bearer x")
	c.want(http.StatusBadRequest, "GET", signed.Get("Location"), nil)
}

func TestPushesAreChecked(t *testing.T) {
	l := lab.New(t)
	l.Registry(t, "fake.test", lab.RegistryOptions{Auth: lab.AuthNone})
	c, repo := newRawClient(t, l), "https://fake.test/v2/a/"
	artifact := lab.NewArtifact("application/example", nil)
	index := lab.NewIndex(artifact)
	put := func(status int, m lab.Manifest) {
		t.Helper()
		c.header.Set("Content-Type", m.MediaType)
		c.want(status, "PUT", repo+"manifests/"+m.Digest.String(), m.Body)
	}
	put(http.StatusBadRequest, artifact)
	put(http.StatusBadRequest, index)

	commit := "&digest=" + artifact.Blobs[0].Digest.String()
	wrong, _ := c.want(http.StatusAccepted, "POST", repo+"blobs/uploads/", nil)
	c.want(http.StatusBadRequest, "PUT", wrong.Get("Location")+commit, []byte("[]"))
	opened, _ := c.want(http.StatusAccepted, "POST", repo+"blobs/uploads/", nil)
	patched, _ := c.want(http.StatusAccepted, "PATCH", opened.Get("Location"), []byte("{"))
	c.want(http.StatusRequestedRangeNotSatisfiable, "PUT", opened.Get("Location")+commit, []byte("}"))
	c.want(http.StatusCreated, "PUT", patched.Get("Location")+commit, []byte("}"))
	put(http.StatusCreated, artifact)
	put(http.StatusCreated, index)
}

func TestMiddlewareComesAndGoes(t *testing.T) {
	l := lab.New(t)
	m, c := l.Mirror(t, lab.MirrorOptions{}), newRawClient(t, l)
	remove := m.Use(func(http.Handler) http.Handler { return http.NotFoundHandler() })
	c.want(http.StatusNotFound, "GET", "https://mirror.test/v2/", nil)
	remove()
	c.want(http.StatusOK, "GET", "https://mirror.test/v2/", nil)
	if log := m.Log().Kind(lab.KindPing); len(log) != 2 || len(log.Status(http.StatusNotFound)) != 1 {
		t.Errorf("the log is not what the client saw:\n%s", log)
	}
}

// Only lower bounds hold on a busy machine. The benchmark reports the accuracy.
func TestLinksSlowTransfers(t *testing.T) {
	l := lab.New(t)
	const size, rtt = 100_000, 30 * time.Millisecond
	server := must(l.Serve("link.test", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write(make([]byte, size))
	})))
	for link, least := range map[lab.Link]time.Duration{
		{RTT: rtt}:            3 * rtt, // TCP, TLS and the request
		{RTT: rtt, Rate: 1e9}: 3 * rtt,
		{Rate: 10 * size}:     85 * time.Millisecond,
		{ConnRate: 10 * size}: 85 * time.Millisecond,
	} {
		l.Proxy.Shape(server, link)
		start := time.Now()
		_, body := newRawClient(t, l).want(http.StatusOK, "GET", "https://link.test/", nil)
		if took := time.Since(start); took < least || len(body) != size {
			t.Errorf("%+v: %d bytes in %s, want at least %s", link, len(body), took, least)
		}
	}
}
