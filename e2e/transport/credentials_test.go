package transport

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/e2e/internal/lab"
	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/payload"
)

func authorized(r lab.Request) bool { return r.Header.Get("Authorization") != "" }

func hasPassword(r lab.Request) bool {
	return strings.HasPrefix(r.Header.Get("Authorization"), "Basic ")
}

func encoded(login lab.Login) string {
	return base64.StdEncoding.EncodeToString([]byte(login.User + ":" + login.Password))
}

func TestDistributionWithAuthentication(t *testing.T) {
	t.Parallel()
	for name, auth := range map[string]lab.Auth{"basic": lab.AuthBasic, "token": lab.AuthToken} {
		t.Run(name, func(t *testing.T) {
			b := newLab(t)
			m := b.useDistribution(lab.MirrorOptions{Auth: auth})
			b.seed(4, kib)
			b.mustFail("mirror.test", "--authfile")

			b.login(map[string]lab.Login{"mirror.test": m.Login})
			m.ResetLog()
			b.mustMirror()
			b.wantRequests(m.Log().Status(http.StatusUnauthorized), 1) // The ping.
			b.wantRequests(m.Log().Kind(lab.KindMount).Status(http.StatusCreated), 1)
			b.wantRequests(b.up.Log().Where(hasPassword), 0)
		})
		t.Run(name+" with a wrong password", func(t *testing.T) {
			b := newLab(t)
			m := b.useDistribution(lab.MirrorOptions{Auth: auth})
			b.login(map[string]lab.Login{"mirror.test": {User: m.Login.User, Password: "stale"}})
			c := b.client()
			for n := range 100 {
				_, err := c.Head(t.Context(), b.ref(fmt.Sprintf("mirror.test/app%d:1", n)))
				b.wantError(err, payload.ErrDenied, "credentials were refused", b.opts.AuthFiles[0])
			}
			log := m.Log()
			if m.Tokens != nil {
				log = m.Tokens.Log()
			}
			b.wantRequests(log.Where(hasPassword), 2)
		})
	}
}

func TestOneDeniedRepositorySpoilsNoOther(t *testing.T) {
	b := newFakeBed(t)
	b.seed(6, kib)
	b.login(map[string]lab.Login{"quay.io": lab.DefaultLogin})
	b.up.Inject(func(r lab.Request) bool { return r.Kind == lab.KindToken && strings.Contains(r.URI, "app0") }, lab.Refuse(http.StatusUnauthorized, "UNAUTHORIZED"))
	if problems := b.mustFail("may pull from quay.io/shop/app0"); len(problems) != 1 {
		t.Error(problems)
	}
}

func TestEachPathGetsItsOwnCredential(t *testing.T) {
	b := newFakeBed(t)
	shop, rest := lab.Login{User: "shop", Password: "1"}, lab.Login{User: "rest", Password: "2"}
	b.login(map[string]lab.Login{"quay.io/shop": shop, "quay.io": rest})
	b.seed(2, kib)
	b.add("quay.io/shopping/cart:1", lab.Sample("cart"))
	b.mustMirror()
	tokens := b.up.Log().Kind(lab.KindToken)
	b.wantRequests(tokens, 2)
	for _, r := range tokens {
		if ofShop := strings.Contains(r.URI, "shop%2F"); ofShop != (r.Header.Get("Authorization") == "Basic "+encoded(shop)) {
			t.Errorf("the wrong credential went with %s", r)
		}
	}
}

func TestIdentityToken(t *testing.T) {
	b := newLab(t)
	b.seed(1, kib)
	b.up.RequireLogin("quay.io", lab.DefaultLogin)
	b.opts.AuthFiles = []string{b.write("auth.json", []byte(`{"auths": {"quay.io": {"identitytoken": "refresh-me"}}}`))}
	b.up.Inject(lab.Is("POST", lab.KindToken), lab.EditRequest(func(r *http.Request) {
		if r.PostFormValue("refresh_token") == "refresh-me" {
			r.SetBasicAuth(lab.DefaultLogin.User, lab.DefaultLogin.Password)
		}
	}))
	b.check(b.download(b.client(), b.layers[0]))

	b.up.Inject(lab.Is("POST", lab.KindToken), lab.Refuse(http.StatusTemporaryRedirect, "", "Location", "https://other.test/token"))
	if err := b.download(b.client(), b.layers[0]); err == nil {
		t.Error("the login was redirected, and succeeded")
	}
	b.wantRequests(b.up.Log().Host("other.test"), 0)
}

func TestNoCredentialFollowsARedirect(t *testing.T) {
	b := newLab(t)
	fake := b.useFake(lab.RegistryOptions{Auth: lab.AuthBasic})
	b.up.Configure(func(o *lab.RegistryOptions) { o.Auth = lab.AuthBasic })
	b.login(map[string]lab.Login{"quay.io": lab.DefaultLogin, "mirror.test": lab.DefaultLogin})
	b.seed(2, kib)
	// Go's own client would send credentials on to a subdomain.
	storage, err := b.Serve("storage.mirror.test", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {

		w.WriteHeader(http.StatusCreated)
	}))
	b.check(err)
	b.mustMirror()
	b.wantRequests(b.up.Log().Kind(lab.KindCDN).Where(authorized), 0)

	fake.Adopt(lab.Locations(func(u *url.URL) { u.Host = storage.Host }, lab.KindUpload))
	fake.PutBlob("mirror.test/up", b.layers[0])
	b.upload(b.client(), b.layers[0])
	b.wantRequests(storage.Log(), 1)
	b.wantRequests(storage.Log().Where(authorized), 0)
}

func TestPasswordNeedsTLS(t *testing.T) {
	b := newLab(t)
	b.login(map[string]lab.Login{"quay.io": lab.DefaultLogin})
	b.up.Inject(anything, lab.Refuse(http.StatusUnauthorized, "UNAUTHORIZED", "WWW-Authenticate", `Bearer realm="http://tokens.test/token"`))
	_, err := b.client().Head(t.Context(), b.ref("quay.io/a/b"))
	b.wantError(err, payload.ErrUnreachable, "--plain-http tokens.test")
}

func TestDryRunAsksOnlyToPull(t *testing.T) {
	b := newFakeBed(t)
	b.seed(3, kib)
	if problems := b.copy(b.client(), mirror.Options{DryRun: true}); problems != nil {
		t.Fatal(problems)
	}
	log := slices.Concat(b.up.Log(), b.target.Log())
	b.wantRequests(log.Kind(lab.KindToken), 2)
	b.wantRequests(log.Where(func(r lab.Request) bool { return r.IsWrite() || strings.Contains(r.URI, "push") }), 0)
}

func TestTrust(t *testing.T) {
	t.Parallel()
	t.Run("authority", func(t *testing.T) {
		b := newBed(t)
		pem, err := os.ReadFile(b.CAFile)
		b.check(err)
		if got, err := b.client().Endpoint(t.Context(), "mirror.test"); err != nil || got.PlainHTTP || string(got.CA) != string(pem) {
			t.Errorf("endpoint %+v: %v", got, err)
		}
		b.opts.CAFiles = nil
		b.target.ResetLog()
		for _, host := range []string{"mirror.test", b.target.Addr} {
			_, err = b.client().Endpoint(t.Context(), host)
			b.wantError(err, payload.ErrUnreachable, "--ca-file")
		}
		if n := b.target.Connections(); n != 2 {
			t.Errorf("%d connections: a bad certificate calls for neither a retry nor plain HTTP", n)
		}
	})
	t.Run("client certificate", func(t *testing.T) {
		b := newLab(t)
		b.useDistribution(lab.MirrorOptions{ClientCert: true})
		b.seed(1, 100*kib)
		b.mustFail("--cert-dir")

		cert, key, err := b.Certificate("robot")
		b.check(err)
		dir := filepath.Dir(b.write("mirror.test/client.cert", cert))
		b.check(os.WriteFile(filepath.Join(dir, "client.key"), key, 0o600))
		b.opts.CertDirs = []string{filepath.Dir(dir)}
		b.mustMirror()
	})
	t.Run("plain HTTP", func(t *testing.T) {
		b := newLab(t)
		m := b.useDistribution(lab.MirrorOptions{Plain: true, Auth: lab.AuthBasic})
		b.login(map[string]lab.Login{"mirror.test": m.Login})
		b.seed(1, kib)
		b.mustFail("--plain-http mirror.test")
		if got, err := b.client().Endpoint(t.Context(), m.Addr); err != nil || !got.PlainHTTP {
			t.Errorf("loopback: %+v, %v", got, err)
		}
		b.opts.PlainHTTP = []string{"mirror.test", b.up.Addr}
		b.mustMirror()
		_, err := b.client().Endpoint(t.Context(), b.up.Addr)
		b.wantError(err, payload.ErrUnreachable, "seems to use HTTPS")
	})
}
