package lab_test

import (
	"errors"
	"net/http"
	"os"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/relmirror/relmirror/e2e/internal/lab"
)

// These tests hold the lab against go-containerregistry, an independent client.

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func ref(s string) name.Reference { return must(name.ParseReference(s)) }

func as(l *lab.Lab, login lab.Login) []remote.Option {
	auth := authn.Anonymous
	if login != (lab.Login{}) {
		auth = &authn.Basic{Username: login.User, Password: login.Password}
	}
	return []remote.Option{
		remote.WithTransport(l.Transport()), remote.WithAuth(auth), remote.WithRetryBackoff(remote.Backoff{Steps: 1}),
	}
}

func copyImage(l *lab.Lab, from, to string, login lab.Login) error {
	source, err := remote.Get(ref(from), as(l, lab.Login{})...)
	if err != nil {
		return err
	}
	return remote.Push(ref(to), source, as(l, login)...)
}

func status(err error) int {
	if refused, ok := errors.AsType[*transport.Error](err); ok {
		return refused.StatusCode
	}
	return 0
}

func TestUpstreamAnswersForAnyHost(t *testing.T) {
	l := lab.New(t)
	for seeded, pulled := range map[string]string{
		"nginx":                        "index.docker.io/library/nginx:latest",
		"docker.io/calico/node:v3":     "registry-1.docker.io/calico/node:v3",
		"quay.io/calico/cni:v3":        "quay.io:443/calico/cni:v3",
		"registry.example:5000/app:v1": "registry.example:5000/app:v1",
		"192.0.2.1/app:v1":             "192.0.2.1/app:v1",
	} {
		want := l.Upstream.Seed(seeded, "linux/amd64", "linux/arm64")
		index, err := remote.Index(ref(pulled), as(l, lab.Login{})...)
		if err != nil {
			t.Fatal(err)
		}
		if err := validate.Index(index); err != nil {
			t.Errorf("%s: %v", pulled, err)
		}
		if got := must(index.Digest()).String(); got != want.Digest.String() {
			t.Errorf("%s: digest %s, want %s", pulled, got, want.Digest)
		}
	}
	if cdn := l.Upstream.Log().Host(l.Upstream.CDNHost); cdn.BytesSent() == 0 || cdn[0].Proto != "HTTP/2.0" {
		t.Errorf("no blob came from the CDN over HTTP/2:\n%s", l.Upstream.Log())
	}
	if _, err := remote.Get(ref("ghcr.io/calico/cni:v3"), as(l, lab.Login{})...); status(err) != http.StatusNotFound {
		t.Errorf("another host's image: %v, want 404", err)
	}
}

func TestMirrorAuthentication(t *testing.T) {
	l := lab.New(t)
	image := l.Upstream.Seed("quay.io/a/b:1", "linux/amd64", "linux/arm64")
	for _, auth := range []lab.Auth{lab.AuthBasic, lab.AuthToken} {
		m := l.Mirror(t, lab.MirrorOptions{Auth: auth})
		for _, login := range []lab.Login{{}, {User: m.Login.User, Password: "wrong"}} {
			if err := copyImage(l, "quay.io/a/b:1", "mirror.test/b:1", login); status(err) != http.StatusUnauthorized {
				t.Errorf("auth %d as %v: %v, want 401", auth, login, err)
			}
		}
		if err := copyImage(l, "quay.io/a/b:1", "mirror.test/b:1", m.Login); err != nil {
			t.Fatal(err)
		}
		if got, err := m.Whole("mirror.test/b:1"); got != image.Digest {
			t.Errorf("auth %d: %s, %v", auth, got, err)
		}
	}
}

func TestPlainMirrorByNameAndAddress(t *testing.T) {
	l := lab.New(t)
	m := l.Mirror(t, lab.MirrorOptions{Plain: true})
	l.Upstream.Seed("quay.io/a/b:1")
	if err := copyImage(l, "quay.io/a/b:1", m.Addr+"/b:1", lab.Login{}); err != nil {
		t.Fatal(err)
	}
	byName := must(name.ParseReference("mirror.test/b:1", name.Insecure))
	if err := validate.Image(must(remote.Image(byName, as(l, lab.Login{})...))); err != nil {
		t.Error(err)
	}
}

func TestFakeTakesPushes(t *testing.T) {
	l := lab.New(t)
	fake := l.Registry(t, "harbor.test", lab.RegistryOptions{})
	image := l.Upstream.Seed("quay.io/a/b:1")
	if err := errors.Join(
		copyImage(l, "quay.io/a/b:1", "harbor.test/p/b:1", lab.Login{}),
		copyImage(l, "harbor.test/p/b:1", "harbor.test/p/c:1", lab.Login{}),
		fake.AllWhole("harbor.test/p/b:1@"+image.Digest.String(), "harbor.test/p/c:1@"+image.Digest.String()),
	); err != nil {
		t.Fatal(err)
	}
	if mounts := fake.Log().Kind(lab.KindMount).Status(http.StatusCreated); len(mounts) < 2 {
		t.Errorf("want both layers mounted:\n%s", fake.Log())
	}
	if writes := l.Upstream.Log().Writes(); len(writes) > 0 {
		t.Errorf("upstream's log has the fake's writes:\n%s", writes)
	}
}

func TestWholeFindsDamage(t *testing.T) {
	l := lab.New(t)
	index := lab.Sample("x", "linux/amd64", "linux/arm64")
	child := index.Children[1]
	for damage, apply := range map[string]func(*lab.Mirror) error{
		"altered blob":  func(m *lab.Mirror) error { return os.WriteFile(m.BlobFile(child.Blobs[1].Digest), []byte("x"), 0o644) },
		"unlinked blob": func(m *lab.Mirror) error { return m.Remove("mirror.test/x@" + child.Blobs[0].Digest.String()) },
		"deleted child": func(m *lab.Mirror) error { return m.Remove("mirror.test/x@" + child.Digest.String()) },
		"untagged and collected": func(m *lab.Mirror) error {
			return errors.Join(m.Remove("mirror.test/x:1"), m.CollectGarbage(t.Context()))
		},
	} {
		m, pinned := l.Mirror(t, lab.MirrorOptions{}), "mirror.test/x@"+index.Digest.String()
		if err := errors.Join(m.Put("mirror.test/x:1", index), m.CollectGarbage(t.Context()), m.AllWhole(pinned), apply(m)); err != nil {
			t.Fatalf("%s: %v", damage, err)
		}
		if _, err := m.Whole(pinned); err == nil {
			t.Errorf("%s went unnoticed", damage)
		}
	}
}

func TestStoppedServerCountsAttempts(t *testing.T) {
	l := lab.New(t)
	l.Upstream.Seed("quay.io/a/b:1")
	l.Upstream.Stop()
	if _, err := remote.Head(ref("quay.io/a/b:1"), as(l, lab.Login{})...); err == nil || l.Upstream.Connections() == 0 {
		t.Errorf("stopped: error %v, %d attempts", err, l.Upstream.Connections())
	}
	l.Upstream.Resume()
	if _, err := remote.Head(ref("quay.io/a/b:1"), as(l, lab.Login{})...); err != nil {
		t.Error(err)
	}
}
