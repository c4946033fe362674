package release_test

import (
	"context"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"

	"github.com/distribution/distribution/v3/configuration"
	"github.com/distribution/distribution/v3/registry/handlers"
	_ "github.com/distribution/distribution/v3/registry/storage/driver/inmemory"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/sirupsen/logrus"

	"github.com/relmirror/relmirror/mirror/release"
	"github.com/relmirror/relmirror/payload"
)

// A site is the world of one example: a registry on loopback, and a working directory with two versions of a
// release. v1/ has quay.io/shop/web:1.0, v2/ has web:2.0, and both have quay.io/shop/db:4.
type site struct {
	// env reads quay.io from the registry on loopback. A program with the real upstream can leave Env out.
	env release.Env
	// mirror is empty, and is written as HOST/PATH.
	mirror string
	close  func()
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func newSite() site {
	logrus.SetOutput(io.Discard) // distribution logs through the global logger.
	server := httptest.NewServer(handlers.NewApp(context.Background(), &configuration.Configuration{
		Storage: configuration.Storage{"inmemory": {}, "delete": {"enabled": true}, "maintenance": {"uploadpurging": map[any]any{"enabled": false}}},
		Tags:    configuration.Tags{MaxTags: 1000},
	}))
	host := server.Listener.Addr().String()
	for _, ref := range []string{"web:1.0", "web:2.0", "db:4"} {
		image := must(mutate.AppendLayers(empty.Image, static.NewLayer([]byte(ref), types.DockerLayer)))
		check(remote.Write(must(name.ParseReference(host+"/upstream/shop/"+ref)), image))
	}
	before, dir := must(os.Getwd()), must(os.MkdirTemp("", "example"))
	check(os.Chdir(dir))
	for folder, web := range map[string]string{"v1": "1.0", "v2": "2.0"} {
		check(os.Mkdir(folder, 0o755))
		check(os.WriteFile(filepath.Join(folder, "pod.yaml"), []byte(`apiVersion: v1
kind: Pod
metadata: {name: shop}
spec:
  containers:
  - image: quay.io/shop/web:`+web+`
  - image: quay.io/shop/db:4
`), 0o644))
	}
	quay := release.SourceMirror{Upstream: payload.Mirror{Host: "quay.io"}, Mirror: payload.Mirror{Host: host, Path: "upstream"}}
	return site{
		env: release.Env{SourceMirrors: []release.SourceMirror{quay}}, mirror: host + "/k8s",
		close: func() {
			server.Close()
			check(os.Chdir(before))
			check(os.RemoveAll(dir))
		},
	}
}

// publish syncs the folder of a version to the mirror under the name shop, and returns its record.
func (s site) publish(version string) release.Lock {
	result := must(release.Sync(context.Background(), release.SyncOptions{
		Env:     s.env,
		Input:   release.Input{From: release.Sources{Paths: []string{version}}},
		Target:  release.Target{To: s.mirror, Name: "shop"},
		Publish: release.Publication{Version: version},
	}))
	return release.Lock(result.Record.Ref.String())
}

// pack writes v1 to media in the folder usb.
func (s site) pack() {
	must(release.Pack(context.Background(), release.PackOptions{Env: s.env, Input: release.Input{From: release.Sources{Paths: []string{"v1"}}}, Dir: "usb"}))
}
