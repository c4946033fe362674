package media_test

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/mirror/media"
	"github.com/relmirror/relmirror/payload"
)

func handlerFor(t *testing.T, dir, to string, log *slog.Logger) http.Handler {
	m := open(t, dir)
	placement, _ := payload.Place(m.Lock().Content.Images, must(payload.ParseMirror(to)))
	return m.Handler(m.Lock().Content.Images, placement, log)
}

func TestHandler(t *testing.T) {
	eachForm(t, func(t *testing.T, dir string, opts media.WriteOptions) {
		r := shop("1")
		r.pack(t, dir, opts)
		handler := handlerFor(t, dir, "boot.test/k8s", nil)
		web, layer := r.images[1], r.webLayer().Digest
		sig, manifest, data := web.Attachments[1].Tag, string(r.content[web.Digest]), string(r.content[layer])
		const repo = "/v2/k8s/shop/web/"
		for _, c := range []struct {
			request, rangeOf string
			status           int
			body, header     string
		}{
			{"GET /v2/", "", 200, "{}", "registry/2.0"},
			{"GET " + repo + "manifests/1", "", 200, manifest, web.Digest.String()},
			{"HEAD " + repo + "manifests/" + web.Digest.String(), "", 200, "", fmt.Sprintf("Content-Length:[%d]", len(manifest))},
			{"GET " + repo + "manifests/" + sig, "", 200, "layers", "image.manifest.v1+json"},
			{"GET " + repo + "manifests/2", "", 404, "MANIFEST_UNKNOWN", ""},
			{"GET " + repo + "manifests/sha256:zz", "", 400, "DIGEST_INVALID", ""},
			{"GET " + repo + "blobs/" + layer.String(), "", 200, data, "Accept-Ranges"},
			{"GET " + repo + "blobs/" + layer.String(), "bytes=10000-39999", 206, data[10_000:40_000], "bytes 10000-39999/45000"},
			{"GET " + repo + "blobs/" + layer.String(), "bytes=44000-", 206, data[44_000:], "bytes 44000-44999/45000"},
			{"GET " + repo + "blobs/" + layer.String(), "bytes=45000-", 416, "", ""},
			{"GET /v2/k8s/shop/db/blobs/" + layer.String(), "", 404, "BLOB_UNKNOWN", ""},
			{"GET " + repo + "blobs/..%2f..%2frelmirror.json", "", 404, "errors", ""},
			{"GET " + repo + "tags/list?n=1", "", 200, `"tags":["1"]`, `tags/list?last=1&n=1>; rel="next"`},
			{"GET " + repo + "tags/list?last=l", "", 200, `"tags":["` + sig + `"]`, ""},
			{"GET " + repo + "tags/list?n=0", "", 200, `"tags":[]`, ""},
			{"GET " + repo + "tags/list?n=-1", "", 400, "errors", ""},
			{"GET " + repo + "referrers/" + web.Digest.String(), "", 200, "spdx", "image.index.v1+json"},
			{"GET " + repo + "referrers/" + web.Digest.String() + "?artifactType=x", "", 200, `"manifests":[]`, "Filters-Applied"},
			{"GET " + repo + "referrers/" + layer.String(), "", 200, `"manifests":[]`, ""},
			{"GET /v2/_catalog", "", 200, `["k8s/shop/db","k8s/shop/web"]`, ""},
			{"GET /v2/shop/web/manifests/1", "", 404, "NAME_UNKNOWN", ""},
			{"GET /v2/shop/web/manifests/1?ns=quay.io", "", 200, manifest, ""},
			{"GET " + repo + "manifests/1?ns=quay.io", "", 200, manifest, ""},
			{"GET " + repo + "manifests/1?ns=boot.test", "", 200, manifest, ""},
			{"GET " + repo + "manifests/1?ns=docker.io", "", 404, "NAME_UNKNOWN", ""},
			{"PUT " + repo + "manifests/1", "", 405, "read-only", "GET, HEAD"},
			{"POST " + repo + "blobs/uploads/", "", 405, "read-only", ""},
		} {
			method, target, _ := strings.Cut(c.request, " ")
			request, got := httptest.NewRequest(method, target, nil), httptest.NewRecorder()
			request.Header.Set("Range", c.rangeOf)
			handler.ServeHTTP(got, request)
			if got.Code != c.status || !strings.Contains(got.Body.String(), c.body) || !strings.Contains(fmt.Sprint(got.Header()), c.header) {
				t.Errorf("%s %s: got %d %v %.200q", c.request, c.rangeOf, got.Code, got.Header(), got.Body)
			}
		}
	})
}

func TestHandlerCutsADamagedBlobShort(t *testing.T) {
	dir, r := t.TempDir(), shop("1")
	r.pack(t, dir, media.WriteOptions{})
	flip(r.webFile(dir, media.WriteOptions{}), 0)
	var log bytes.Buffer
	server := httptest.NewServer(handlerFor(t, dir, "boot.test", slog.New(slog.NewTextHandler(&log, nil))))
	resp, err := server.Client().Get(server.URL + "/v2/shop/web/blobs/" + r.webLayer().Digest.String())
	check(err)
	defer resp.Body.Close()
	_, err = io.ReadAll(resp.Body)
	server.Close()
	if wantError(t, err, io.ErrUnexpectedEOF); !strings.Contains(log.String(), r.webLayer().Digest.Encoded()) {
		t.Errorf("the log does not name the file: %s", &log)
	}
}
