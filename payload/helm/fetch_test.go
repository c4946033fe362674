package helm_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/helm"
)

func chartAt(t *testing.T, version string) payload.Chart {
	return load(t, writeChart(t, "-- Chart.yaml --\napiVersion: v2\nname: demo\nversion: "+version+"\n"))
}

// upstream is one repository's artifacts by tag.
type upstream map[string]payload.Artifact

func (u upstream) Manifest(_ context.Context, ref payload.Ref) (ocispec.Descriptor, []byte, error) {
	for tag, a := range u {
		if a.Root.Digest == ref.Digest || (ref.Digest == "" && tag == ref.Tag) {
			return a.Root, a.Content[a.Root.Digest], nil
		}
	}
	return ocispec.Descriptor{}, nil, payload.ErrNotFound
}

func (u upstream) Blob(_ context.Context, _ payload.Repo, d ocispec.Descriptor) (io.ReadCloser, error) {
	for _, a := range u {
		if data, found := a.Content[d.Digest]; found {
			return io.NopCloser(bytes.NewReader(data)), nil
		}
	}
	return nil, payload.ErrNotFound
}

func (u upstream) Tags(context.Context, payload.Repo) ([]string, error) {
	return slices.Sorted(maps.Keys(u)), nil
}

func TestFetchFromARegistry(t *testing.T) {
	registry := upstream{"20240101": {Root: ocispec.Descriptor{Digest: digest.FromString("an image")}}}
	for _, version := range []string{"1.9.0", "1.9.4+b1", "1.10.0", "2.0.0-rc.1"} {
		c := chartAt(t, version)
		artifact, err := helm.Artifact(c)
		if err != nil {
			t.Fatal(err)
		}
		registry[c.Source.Tag] = artifact
	}
	const name = "charts.test:5000/acme/demo"
	pinned := "@" + registry["1.9.0"].Root.Digest.String()
	for asked, tag := range map[string]string{
		"": "1.10.0", ":1.9.0": "1.9.0", ":1.9.4+b1": "1.9.4_b1", ":~1.9": "1.9.4_b1", ":1.x": "1.10.0", ":2.0.0-rc.1": "2.0.0-rc.1", pinned: "1.9.0",
	} {
		c, read, err := helm.Fetch(t.Context(), "oci://"+name+asked, registry, nil, payload.Limits{})
		want := name + ":" + tag
		if asked == pinned {
			want = name + pinned
		}
		if err != nil || c.Source.String() != want || read != registry[tag].Root.Digest || registry[tag].Content[digest.FromBytes(c.Archive)] == nil {
			t.Errorf("%q: got %s at %s, %v; want %s", asked, c.Source, read, err, want)
		}
	}
	for asked, code := range map[string]payload.Code{
		":3.0.0": payload.CodeNotFound, ":^3": payload.CodeNotFound, ":20240101": payload.CodeUnreadable, "@sha256:abc": payload.CodeUnreadable,
	} {
		_, _, err := helm.Fetch(t.Context(), "oci://"+name+asked, registry, nil, payload.Limits{})
		wantProblem(t, err, code, name+asked)
	}
	_, _, err := helm.Fetch(t.Context(), "oci://"+name, registry, nil, payload.Limits{FileSize: 10})
	wantProblem(t, err, payload.CodeLimit, "--max-file-size")
	_, _, err = helm.Fetch(t.Context(), "acme/demo", registry, nil, payload.Limits{})
	wantProblem(t, err, payload.CodeUnreadable, "oci://HOST/PATH")
}

func TestFetchFromARepository(t *testing.T) {
	files := map[string][]byte{}
	serve := func(password string) *httptest.Server {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch _, given, _ := r.BasicAuth(); {
			case given != password:
				w.WriteHeader(http.StatusUnauthorized)
			case files[r.URL.Path] == nil:
				w.WriteHeader(http.StatusNotFound)
			default:
				_, _ = w.Write(files[r.URL.Path])
			}
		}))
		t.Cleanup(server.Close)
		return server
	}
	repository, elsewhere := serve("hunter2"), serve("")
	index := "entries:\n  damaged: [{version: 1.0.0, urls: [demo-1.0.0.tgz], digest: abc}]\n  demo:\n"
	for version, base := range map[string]string{"1.0.0": "", "1.1.0": elsewhere.URL + "/stable/", "2.0.0-rc.1": "/stable/"} {
		archive := chartAt(t, version).Archive
		files["/stable/demo-"+version+".tgz"] = archive
		index += fmt.Sprintf("  - {version: %s, urls: ['%sdemo-%[1]s.tgz'], digest: %[3]s}\n", version, base, digest.FromBytes(archive).Encoded())
	}
	files["/stable/index.yaml"] = []byte(index)
	address := strings.Replace(repository.URL, "://", "://me:hunter2@", 1) + "/stable/"

	for asked, version := range map[string]string{
		"demo": "1.1.0", "demo:1.0.0": "1.0.0", "demo:>=1.0 <1.1": "1.0.0", "demo:2.0.0-rc.1": "2.0.0-rc.1", "demo-1.0.0.tgz": "1.0.0",
	} {
		c, _, err := helm.Fetch(t.Context(), address+asked, nil, repository.Client(), payload.Limits{})
		if want := "relmirror.invalid/charts/demo:" + version; err != nil || c.Source.String() != want {
			t.Errorf("%s: got %s, %v; want %s", asked, c.Source, err, want)
		}
	}
	for asked, code := range map[string]payload.Code{
		address + "damaged": payload.CodeDamaged, address + "absent": payload.CodeNotFound, address + "demo:9.0.0": payload.CodeNotFound,
		address + "absent.tgz": payload.CodeNotFound, address: payload.CodeUnreadable, repository.URL + "/stable/demo": payload.CodeDenied,
	} {
		_, _, err := helm.Fetch(t.Context(), asked, nil, repository.Client(), payload.Limits{})
		wantProblem(t, err, code, "/stable/")
		if strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the password is in: %v", err)
		}
	}
}
