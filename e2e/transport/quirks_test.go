package transport

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/e2e/internal/lab"
	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/payload"
)

var manifests = lab.Is("", lab.KindManifest)

func setHeader(when lab.Match, name, value string) lab.Quirk {
	return lab.Quirk{When: when, Does: lab.EditReply(func(reply *httptest.ResponseRecorder) {
		if reply.Code < http.StatusMultipleChoices {
			reply.Header().Set(name, value)
		}
	})}
}

// Each quirk is on both sides, and a second run must find nothing to write.
func TestQuirksAreWorkedAround(t *testing.T) {
	t.Parallel()
	uploads := []lab.Kind{lab.KindUpload, lab.KindMount}
	for name, quirk := range map[string]func() lab.Quirk{
		"no digest header": func() lab.Quirk { return lab.WithoutHeader("Docker-Content-Digest") },
		"sha512 digest header": func() lab.Quirk {
			return setHeader(lab.Is("HEAD", lab.KindManifest), "Docker-Content-Digest", digest.SHA512.FromString("x").String())
		},
		"made-up content type": func() lab.Quirk { return setHeader(manifests, "Content-Type", "text/plain; charset=utf-8") },
		"no HEAD": func() lab.Quirk {
			return lab.Quirk{When: lab.Is("HEAD", lab.KindManifest), Does: lab.Refuse(http.StatusMethodNotAllowed, "UNSUPPORTED")}
		},
		"404 to every HEAD": lab.HeadFindsNothing,
		"403 for absent":    func() lab.Quirk { return lab.Status(lab.Is("HEAD"), http.StatusNotFound, http.StatusForbidden) },
		"no mount":          lab.NoMount,
		"mount refused": func() lab.Quirk {
			return lab.Quirk{When: lab.Is("", lab.KindMount), Does: lab.Refuse(http.StatusForbidden, "DENIED")}
		},
		"mount fails": func() lab.Quirk {
			return lab.Quirk{When: lab.Is("", lab.KindMount), Does: lab.Refuse(http.StatusInternalServerError, "UNKNOWN")}
		},
		"relative Location": func() lab.Quirk {
			return lab.Locations(func(u *url.URL) { u.Scheme, u.Host = "", "" }, uploads...)
		},
		"http Location behind TLS": func() lab.Quirk { return lab.Locations(func(u *url.URL) { u.Scheme = "http" }, uploads...) },
		"Location with its port":   func() lab.Quirk { return lab.Locations(func(u *url.URL) { u.Host += ":443" }, uploads...) },
		"one scope a token":        lab.OneScope,
		"batches get 400":          func() lab.Quirk { return lab.RefusesBatches(http.StatusBadRequest) },
		"batches get 403":          func() lab.Quirk { return lab.RefusesBatches(http.StatusForbidden) },
		"open ping": func() lab.Quirk {
			return lab.Quirk{When: lab.Is("", lab.KindPing), Does: func(http.ResponseWriter, *http.Request, http.Handler) {}}
		},
		"Harbor's immutable tags": func() lab.Quirk { return lab.ImmutableTags(http.StatusPreconditionFailed, "PRECONDITION") },
		"no OCI-Subject":          func() lab.Quirk { return lab.WithoutHeader("OCI-Subject", lab.KindManifest) },
		"the loser of two uploads": func() lab.Quirk {
			return lab.Quirk{When: commits, Does: func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				next.ServeHTTP(httptest.NewRecorder(), r)
				lab.WriteError(w, http.StatusBadRequest, "BLOB_UPLOAD_INVALID", "another upload won")
			}}
		},
		"blob unknown for a moment": func() lab.Quirk {
			return lab.Quirk{When: lab.Is("PUT", lab.KindManifest).OnceEach(), Does: lab.Refuse(http.StatusBadRequest, "MANIFEST_BLOB_UNKNOWN")}
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newFakeBed(t)
			b.hurry()
			b.seed(5, kib)
			index := b.add("quay.io/shop/multi:1", lab.Sample("multi", "linux/amd64", "linux/arm64"))
			sbom := b.up.PutUntagged("quay.io/shop/multi", lab.NewArtifact("application/x.sbom", &index))
			b.up.Adopt(quirk())
			met := b.target.Adopt(quirk())
			b.mustMirror()
			b.wantStruck(met)
			b.check(b.stored.AllWhole(inMirror(sbom)))
			b.target.ResetLog()
			b.mustMirror()
			b.wantRequests(b.target.Log().Writes(), 0)
		})
	}
}

func TestHarborAnswersAnExpiredTokenWithBasic(t *testing.T) {
	b := newLab(t)
	harbor := b.useFake(lab.RegistryOptions{})
	harbor.RequireLogin("", lab.DefaultLogin)
	b.login(map[string]lab.Login{"mirror.test": lab.DefaultLogin})
	b.seed(4, kib)
	harbor.Adopt(lab.BasicOnBadToken())
	expired := harbor.Inject(commits.Every(3).First(1), expireTokens(harbor))
	b.mustMirror()
	b.wantStruck(expired)
}

func TestOneScopeServerIsLearnt(t *testing.T) {
	b := newLab(t)
	b.seed(20, kib)
	b.up.Adopt(lab.OneScope())
	c := b.client()
	var repos []payload.Repo
	for _, ref := range b.refs {
		repos = append(repos, b.repo(ref))
	}
	c.Prepare(t.Context(), repos, false)
	for _, ref := range b.refs {
		_, err := c.Head(t.Context(), b.ref(ref))
		b.check(err)
	}
	b.wantAtMost(b.up.Log().Kind(lab.KindManifest).Status(http.StatusUnauthorized), 3)
}

func TestRedirectedRegistry(t *testing.T) {
	b := newFakeBed(t)
	image := b.up.Seed("backend.test/pause:3", "linux/amd64", "linux/arm64")
	b.add("registry.k8s.io/pause:3", image)
	b.login(map[string]lab.Login{"registry.k8s.io": lab.DefaultLogin})
	b.up.Adopt(lab.Redirects("registry.k8s.io", "backend.test"))
	b.mustMirror()
	b.wantRequests(b.up.Log().Where(hasPassword), 0)
}

func TestBadRedirects(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ location, words string }{
		"loop":       {"https://quay.io/v2/shop/app/manifests/1", "redirects"},
		"out of TLS": {"http://other.test/v2/shop/app/manifests/1", "--plain-http other.test"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newLab(t)
			b.up.Inject(manifests, lab.Refuse(http.StatusTemporaryRedirect, "", "Location", c.location))
			_, _, err := b.client().Manifest(t.Context(), b.ref("quay.io/shop/app:1"))
			b.wantError(err, payload.ErrUnreachable, c.words)
			b.wantAtMost(b.up.Log().Kind(lab.KindManifest), 11)
		})
	}
}

func TestRefusalsSayWhatTheyAre(t *testing.T) {
	t.Parallel()
	inRepository := lab.Match(func(r lab.Request) bool { return r.Repository != "" })
	for name, c := range map[string]struct {
		quirk lab.Quirk
		words []string
	}{
		"no project":    {lab.Quirk{When: inRepository, Does: lab.Refuse(http.StatusUnauthorized, "UNAUTHORIZED")}, []string{`"shop" must exist`, "--authfile"}},
		"no repository": {lab.Quirk{When: inRepository, Does: lab.Refuse(http.StatusNotFound, "NAME_UNKNOWN")}, []string{"mirror.test/shop/old does not exist", "create it"}},
		"too deep":      {lab.MaxDepth(1), []string{"too deep", "--layout flat"}},
		"Docker types":  {lab.OCIOnly(), []string{"refuses Docker media types", "docker2s2"}},
		"read-only":     {lab.Quirk{When: writes, Does: lab.Refuse(http.StatusMethodNotAllowed, "UNSUPPORTED")}, []string{"read-only"}},
		"rewrites":      {setHeader(lab.Is("PUT", lab.KindManifest), "Docker-Content-Digest", digest.FromString("x").String()), []string{"rewrites manifests"}},
		"large manifest": {
			lab.Quirk{When: lab.Is("PUT", lab.KindManifest), Does: lab.Refuse(http.StatusRequestEntityTooLarge, "")}, []string{"too large", "raise the size limit"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newFakeBed(t)
			b.add("quay.io/shop/old:1", lab.NewImage(lab.Image{Docker: true, Files: map[string]string{"a": "b"}}))
			b.target.Adopt(c.quirk)
			b.mustFail(c.words...)
		})
	}
}

func TestImmutableTagCannotMove(t *testing.T) {
	t.Parallel()
	for status, code := range map[int]string{http.StatusPreconditionFailed: "PRECONDITION", http.StatusBadRequest: "BLOB_UPLOAD_INVALID"} {
		t.Run(code, func(t *testing.T) {
			b := newBed(t)
			b.target.Adopt(lab.ImmutableTags(status, code))
			first := b.add("quay.io/shop/web:1", lab.Sample("first"))
			b.mustMirror()
			b.check(b.client().PutManifest(t.Context(), b.ref("mirror.test/shop/web:1"), first.Descriptor, first.Body))
			b.up.Put(b.refs[0], lab.Sample("second"))
			b.mustFail("refuses to move it", "immutable")
		})
	}
}

func TestUnusableManifests(t *testing.T) {
	b := newLab(t)
	b.hurry()
	b.opts.Limits.ManifestSize = 2000
	b.up.Put("quay.io/a/b:old", lab.RawManifest("application/vnd.docker.distribution.manifest.v1+prettyjws", []byte(`{"schemaVersion":1}`)))
	b.up.Put("quay.io/a/b:page", lab.RawManifest("text/html", []byte(`<h1>Sign in</h1>`)))
	b.up.Put("quay.io/a/b:huge", lab.NewImage(lab.Image{Annotations: map[string]string{"a": strings.Repeat("a", 2000)}}))
	b.up.Deny("docker.io/library/ngnix")
	c := b.client()
	get := func(name string) error {
		_, _, err := c.Manifest(t.Context(), b.ref(name))
		return err
	}
	b.wantError(get("quay.io/a/b:old"), errors.ErrUnsupported, "schema 1")
	b.wantError(get("quay.io/a/b:page"), payload.ErrUnreachable, "not a manifest")
	b.wantError(get("ngnix"), payload.ErrDenied, "the same answer for a repository that does not exist")
	b.wantError(get(payload.LocalHost+"/chart:1"), payload.ErrNotFound, "is not a real registry")
	b.wantRequests(b.up.Log().Host(payload.LocalHost), 0)
	if problem, ok := errors.AsType[payload.Problem](get("quay.io/a/b:huge")); !ok || problem.Code != payload.CodeLimit {
		t.Errorf("a manifest past the limit gave %v", problem)
	}
}

func TestQuayRefusesReferrersOfAnUnknownSubject(t *testing.T) {
	b := newLab(t)
	b.up.Inject(lab.Is("", lab.KindReferrers), lab.Refuse(http.StatusBadRequest, "MANIFEST_INVALID"))
	listed, err := b.client().Referrers(t.Context(), b.repo("quay.io/shop/web"), digest.FromString("absent"))
	if len(listed) != 0 || err != nil {
		t.Errorf("listed %v: %v", listed, err)
	}
}

func TestPagedLists(t *testing.T) {
	b := newLab(t)
	b.up.Configure(func(o *lab.RegistryOptions) { o.PageSize = 2 })
	image, want := lab.Sample("paged"), []string{"a", "b", "c", "d", "e"}
	for _, tag := range want {
		b.up.Put("quay.io/shop/web:"+tag, image)
		b.up.PutUntagged("quay.io/shop/web", lab.NewArtifact("application/x."+tag, &image))
	}
	c, repo := b.client(), b.repo("quay.io/shop/web")
	if tags, err := c.Tags(t.Context(), repo); !slices.Equal(tags, want) {
		t.Errorf("tags %v: %v", tags, err)
	}
	if referrers, err := c.Referrers(t.Context(), repo, image.Digest); len(referrers) != len(want) {
		t.Errorf("referrers %v: %v", referrers, err)
	}
	b.up.Adopt(setHeader(lab.Is("", lab.KindTags), "Link", `<list?last=a>; rel="next"`))
	if _, err := c.Tags(t.Context(), repo); err == nil {
		t.Error("pages that loop gave no error")
	}
}

func TestUncachedTagsPassQuaysCacheAndStopAfterThePrefix(t *testing.T) {
	b := newLab(t)
	b.up.Configure(func(o *lab.RegistryOptions) { o.PageSize = 2 })
	b.up.CacheTagsLikeQuay()
	c, repo, image := b.client(), b.repo("quay.io/shop/web"), lab.Sample("paged")
	b.up.Put("quay.io/shop/web:a", image)
	_, err := c.Tags(t.Context(), repo)
	b.check(err)
	for _, tag := range []string{"ka", "kb", "kb1", "kb2", "m", "n", "o", "p"} {
		b.up.Put("quay.io/shop/web:"+tag, image)
	}
	if tags, err := c.Tags(t.Context(), repo); len(tags) != 1 {
		t.Errorf("the cache gave %v: %v", tags, err)
	}
	if tags, err := c.UncachedTags(t.Context(), repo, ""); len(tags) != 9 {
		t.Errorf("all tags are %v: %v", tags, err)
	}
	b.up.ResetLog()
	if tags, err := c.UncachedTags(t.Context(), repo, "kb"); !slices.Equal(tags, []string{"kb", "kb1", "kb2"}) {
		t.Errorf("the tags with the prefix are %v: %v", tags, err)
	}
	b.wantRequests(b.up.Log().Kind(lab.KindTags), 3)
}

// Each kind of reference is the client's first request, so nothing is known of the host yet.
func TestHeadFindsWhatOnlyGETDoes(t *testing.T) {
	b := newLab(t)
	image := b.up.Seed("quay.io/shop/web:1")
	signature := "quay.io/shop/web:sha256-" + image.Digest.Encoded() + ".sig"
	b.up.Put(signature, image)
	b.up.Adopt(lab.HeadFindsNothing())
	for _, name := range []string{"quay.io/shop/web:1", "quay.io/shop/web@" + image.Digest.String(), signature} {
		if d, err := b.client().Head(t.Context(), b.ref(name)); d.Digest != image.Digest {
			t.Errorf("%s is %q: %v", name, d.Digest, err)
		}
	}
	_, err := b.client().Head(t.Context(), b.ref("quay.io/shop/web:2"))
	b.wantError(err, payload.ErrNotFound)
}

func TestAbsentSignaturesCostNoGETWhereHeadWorks(t *testing.T) {
	b := newLab(t)
	image, c := b.up.Seed("quay.io/shop/web:1"), b.client()
	for _, suffix := range []string{".sig", ".att", ".sbom"} {
		_, err := c.Head(t.Context(), b.ref("quay.io/shop/web:sha256-"+image.Digest.Encoded()+suffix))
		b.wantError(err, payload.ErrNotFound)
	}
	b.wantRequests(b.up.Log().Kind(lab.KindManifest).Method("GET"), 0)
	b.wantRequests(b.up.Log().Kind(lab.KindManifest).Method("HEAD"), 3+1)
}

func TestFallbackIndexLosesNoReferrer(t *testing.T) {
	b := newLab(t)
	m := b.useDistribution(lab.MirrorOptions{})
	image, c, repo := lab.Sample("signed"), b.client(), b.repo("mirror.test/web")
	b.check(m.Put("mirror.test/web:1", image))
	b.check(m.Put("mirror.test/web:empty", lab.NewArtifact("application/x.empty", nil)))
	var writers sync.WaitGroup
	for n := range 6 {
		writers.Go(func() {
			artifact := lab.NewArtifact(fmt.Sprint("application/x.", n), &image)
			if err := c.PutReferrers(t.Context(), repo, image.Digest, []mirror.Referrer{{Descriptor: artifact.Descriptor, Body: artifact.Body}}); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	listed, err := b.client().Referrers(t.Context(), repo, image.Digest)
	if len(listed) != 6 || listed[0].ArtifactType == "" {
		t.Errorf("listed %v: %v", listed, err)
	}
}

func TestDelete(t *testing.T) {
	b := newLab(t)
	m := b.useDistribution(lab.MirrorOptions{Auth: lab.AuthToken})
	off := b.Mirror(t, lab.MirrorOptions{Host: "off.test", NoDelete: true})
	b.login(map[string]lab.Login{"mirror.test": m.Login})
	image, c := lab.Sample("old"), b.client()
	b.check(errors.Join(m.Put("mirror.test/web:1", image), m.Put("mirror.test/web:2", image), off.Put("off.test/web:1", image)))

	b.check(c.Delete(t.Context(), b.ref("mirror.test/web:1@"+image.Digest.String())))
	if m.Digest("mirror.test/web:1") != "" || m.Digest("mirror.test/web:2") != image.Digest {
		t.Error("deleting a tag must remove that tag alone")
	}
	lost := m.Inject(lab.Is("DELETE").First(2), lab.LoseReply)
	b.check(c.Delete(t.Context(), b.ref("mirror.test/web@"+image.Digest.String())))
	b.wantStruck(lost)
	if m.Digest("mirror.test/web:2") != "" {
		t.Error("the manifest is still there")
	}
	b.wantError(c.Delete(t.Context(), b.ref("mirror.test/web:1")), payload.ErrNotFound)
	b.wantError(c.Delete(t.Context(), b.ref("off.test/web@"+image.Digest.String())), errors.ErrUnsupported, "storage.delete.enabled")
}
