package lab

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"sync"

	"github.com/distribution/distribution/v3/configuration"
	"github.com/distribution/distribution/v3/registry/handlers"
	"github.com/distribution/distribution/v3/registry/storage"
	"github.com/distribution/distribution/v3/registry/storage/driver/filesystem"
	"github.com/opencontainers/go-digest"
	"github.com/sirupsen/logrus"
)

// MirrorOptions configure a real registry. The zero value is an open one at
// https://mirror.test that allows deletion.
type MirrorOptions struct {
	// Host is its name behind the proxy; mirror.test by default.
	Host string
	// Plain serves HTTP instead of HTTPS.
	Plain bool
	// Auth is AuthNone by default. AuthBasic is htpasswd; AuthToken takes
	// tokens from a server of their own, behind the proxy.
	Auth Auth
	// Login is the one account that Auth admits; [DefaultLogin] by default.
	Login Login
	// ClientCert admits only clients with a [Lab.Certificate].
	ClientCert bool
	// NoDelete turns deletion off, as distribution has it by default.
	NoDelete bool
	// ForeignLayers allows manifests whose layers have URLs, which distribution refuses by default.
	ForeignLayers bool
	// Dir holds the storage; by default a new directory of the lab's.
	Dir string
}

// DefaultLogin is the account of a mirror whose options name none.
var DefaultLogin = Login{User: "robot", Password: "lab-s3cret-passw0rd"}

// A Mirror is a real distribution registry on the filesystem driver.
type Mirror struct {
	*Server
	Inspector
	// Dir is the root of its storage.
	Dir string
	// Login is the account it admits, if it has authentication.
	Login Login
	// Tokens is the token server, with AuthToken.
	Tokens *Server

	pushed sync.Map // the repository that Put last gave each blob, to mount it from
}

// distribution logs through logrus's global logger.
var quietDistribution = sync.OnceFunc(func() {
	logrus.SetOutput(io.Discard)
	logrus.SetLevel(logrus.PanicLevel)
})

// StartMirror starts a real registry, which takes its host's name over from any
// server that had it.
func (l *Lab) StartMirror(opts MirrorOptions) (*Mirror, error) {
	quietDistribution()
	opts.Host = cmp.Or(opts.Host, "mirror.test")
	scratch, err := os.MkdirTemp(l.dir, "mirror-")
	if err != nil {
		return nil, err
	}
	m := &Mirror{Dir: cmp.Or(opts.Dir, filepath.Join(scratch, "storage")), Login: cmp.Or(opts.Login, DefaultLogin)}
	if err := os.MkdirAll(m.Dir, 0o755); err != nil {
		return nil, err
	}
	auth, err := l.mirrorAuth(m, opts, scratch)
	if err != nil {
		return nil, err
	}
	m.Inspector = Inspector{l.newDistribution(m.Dir, nil, MirrorOptions{ForeignLayers: true})}
	public := l.newDistribution(m.Dir, auth, opts)
	m.Server, err = l.startServer(opts.Host, public, serverOptions{plain: opts.Plain, clientCert: opts.ClientCert})
	if err != nil {
		return nil, err
	}
	return m, nil
}

// newDistribution configures no cache, so several instances, the garbage
// collector and a test that damages files can share dir.
func (l *Lab) newDistribution(dir string, auth configuration.Auth, opts MirrorOptions) http.Handler {
	config := &configuration.Configuration{
		Storage: configuration.Storage{
			"filesystem":  {"rootdirectory": dir},
			"delete":      {"enabled": !opts.NoDelete},
			"maintenance": {"uploadpurging": map[any]any{"enabled": false}},
		},
		Auth:    auth,
		Catalog: configuration.Catalog{MaxEntries: 1000},
		Tags:    configuration.Tags{MaxTags: 1000},
	}
	if opts.ForeignLayers {
		config.Validation.Manifests.URLs.Allow = []string{"."}
	}
	app := handlers.NewApp(context.Background(), config)
	l.onClose(func() { _ = app.Shutdown() })
	return app
}

// CollectGarbage runs distribution's garbage-collect --delete-untagged.
func (m *Mirror) CollectGarbage(ctx context.Context) error {
	driver, err := filesystem.FromParameters(map[string]any{"rootdirectory": m.Dir})
	if err != nil {
		return err
	}
	registry, err := storage.NewRegistry(ctx, driver)
	if err != nil {
		return err
	}
	return storage.MarkAndSweep(ctx, driver, registry, storage.GCOpts{RemoveUntagged: true, Quiet: true})
}

// BlobFile returns the file that holds a blob or manifest, for a test to damage.
func (m *Mirror) BlobFile(d digest.Digest) string {
	return filepath.Join(m.Dir, "docker/registry/v2/blobs", d.Algorithm().String(), d.Encoded()[:2], d.Encoded(), "data")
}

// Put pushes an image, as another tool would have, without a trace in the log.
func (m *Mirror) Put(ref string, image Manifest) error {
	n, err := parseName(ref)
	if err != nil {
		return err
	}
	return m.push(n.repoName, cmp.Or(n.tag, image.Digest.String()), image)
}

// Remove deletes a tag, or, given a digest, the manifest with all its tags or
// the repository's link to the blob.
func (m *Mirror) Remove(ref string) error {
	n, err := parseName(ref)
	if err != nil {
		return err
	}
	collection := "manifests/"
	if n.digest != "" && m.Digest(ref) == "" {
		collection = "blobs/"
	}
	_, err = m.do(newAPIRequest(http.MethodDelete, n.repoName, collection+n.version(), nil), io.Discard)
	return err
}

func (m *Mirror) push(repo repoName, version string, image Manifest) error {
	for _, child := range image.Children {
		if err := m.push(repo, child.Digest.String(), child); err != nil {
			return err
		}
	}
	for _, b := range image.Blobs {
		if err := m.pushBlob(repo, b); err != nil {
			return err
		}
	}
	put := newAPIRequest(http.MethodPut, repo, "manifests/"+version, bytes.NewReader(image.Body))
	put.Header.Set("Content-Type", image.MediaType)
	_, err := m.do(put, io.Discard)
	return err
}

func (m *Mirror) pushBlob(repo repoName, b Blob) error {
	path := "blobs/uploads/"
	if from, ok := m.pushed.Swap(b.Digest, repo.path); ok {
		path += fmt.Sprintf("?mount=%s&from=%s", b.Digest, from)
	}
	header, err := m.do(newAPIRequest(http.MethodPost, repo, path, nil), io.Discard)
	if mounted := header.Get("Docker-Content-Digest") != ""; err != nil || mounted {
		return err
	}
	put, err := http.NewRequest(http.MethodPut, fmt.Sprintf("%s&digest=%s", header.Get("Location"), b.Digest), b.Open())
	if err != nil {
		return err
	}
	_, err = m.do(put, io.Discard)
	return err
}
