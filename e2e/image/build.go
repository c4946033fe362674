package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/x509"
	"debug/buildinfo"
	"errors"
	"fmt"
	"io"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

const (
	entrypoint = "/usr/bin/relmirror"
	// A number, since Kubernetes cannot tell whether a name is root's.
	userID = 65532
	home   = "/work"
)

// A file is an entry of the image's one layer. A name that ends in a slash is a directory's.
type file struct {
	name    string
	mode    int64
	owner   int
	content []byte
}

// build gives the same image for the same two files.
func build(binaryFile, bundleFile string) (v1.Image, error) {
	binary, err := os.ReadFile(binaryFile)
	if err != nil {
		return nil, err
	}
	arch, err := architecture(binary)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", binaryFile, err)
	}
	bundle, err := readBundle(bundleFile)
	if err != nil {
		return nil, fmt.Errorf("%w; name a bundle of certificates with -ca-bundle", err)
	}
	layer, err := newLayer([]file{
		{name: "etc/", mode: 0o755},
		{name: "etc/ssl/", mode: 0o755},
		{name: "etc/ssl/certs/", mode: 0o755},
		{name: "etc/ssl/certs/ca-certificates.crt", mode: 0o644, content: bundle},
		{name: "tmp/", mode: 0o1777},
		{name: "usr/", mode: 0o755},
		{name: "usr/bin/", mode: 0o755},
		{name: entrypoint[1:], mode: 0o755, content: binary},
		{name: home[1:] + "/", mode: 0o755, owner: userID},
	})
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: arch, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{entrypoint}, User: fmt.Sprintf("%d:%[1]d", userID),
			WorkingDir: home, Env: []string{"HOME=" + home, "PATH=/usr/bin"},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

// architecture refuses a binary that could not start in an image without a C library.
func architecture(binary []byte) (string, error) {
	info, err := buildinfo.Read(bytes.NewReader(binary))
	if err != nil {
		return "", err
	}
	settings := map[string]string{}
	for _, s := range info.Settings {
		settings[s.Key] = s.Value
	}
	if settings["GOOS"] != "linux" || settings["CGO_ENABLED"] != "0" {
		return "", errors.New("not a static Linux binary; build it with GOOS=linux CGO_ENABLED=0")
	}
	return settings["GOARCH"], nil
}

func readBundle(name string) ([]byte, error) {
	bundle, err := os.ReadFile(name)
	switch {
	case err != nil:
		return nil, err
	case bytes.Contains(bundle, []byte("PRIVATE KEY-----")):
		return nil, fmt.Errorf("%s holds a private key", name)
	case !x509.NewCertPool().AppendCertsFromPEM(bundle):
		return nil, fmt.Errorf("%s holds no PEM certificate", name)
	}
	return bundle, nil
}

func newLayer(files []file) (v1.Layer, error) {
	var compressed bytes.Buffer
	zw := gzip.NewWriter(&compressed)
	tw := tar.NewWriter(zw)
	for _, f := range files {
		header := &tar.Header{Name: f.name, Mode: f.mode, Uid: f.owner, Gid: f.owner, Size: int64(len(f.content))}
		if err := tw.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := tw.Write(f.content); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(tw.Close(), zw.Close()); err != nil {
		return nil, err
	}
	return tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(compressed.Bytes())), nil })
}
