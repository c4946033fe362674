package transport

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

const (
	// nightly is where a nightly job mirrors to. Gitea wants the account's name first.
	nightly        = "mirror.test/robot/nightly"
	nightlyRecords = nightly + "/relmirror-releases"
	nightlyWeb     = nightly + "/shop/web"
	prod           = "mirror.test/robot/prod"
)

// A nightlyJob publishes a new build of one signed image each night, beside an image that never changes.
type nightlyJob struct {
	*bed
	user *cli.User
	// noReferrers leaves the SBOM out, for a registry that cannot hold one.
	noReferrers bool
}

// A build is what upstream has for one night. Its tag and its version have a capital letter, which Gitea lists in lower case.
type build struct {
	night                  int
	index, signature, sbom lab.Manifest
}

func (b build) signatureTag() string { return "sha256-" + b.index.Digest.Encoded() + ".sig" }

func (b *bed) nightlyJob() *nightlyJob {
	j := &nightlyJob{bed: b, user: cli.New(b.T, b.Lab)}
	j.user.Env = append(j.user.Env, "REGISTRY_AUTH_FILE="+b.write("auth.json", lab.AuthFile(map[string]lab.Login{"mirror.test": lab.DefaultLogin})))
	b.up.Put("quay.io/shop/db:1", lab.NewImage(lab.Image{Layers: []lab.Blob{lab.RandomLayer("base", kib), lab.RandomLayer("db", kib)}}))
	return j
}

func (j *nightlyJob) build(night int) build {
	var children []lab.Manifest
	for _, platform := range []string{"linux/amd64", "linux/arm64"} {
		layers := []lab.Blob{lab.RandomLayer("base", kib), lab.RandomLayer(fmt.Sprint(platform, night), kib)}
		children = append(children, lab.NewImage(lab.Image{Platform: platform, Layers: layers}))
	}
	b := build{night: night, index: j.up.Put(fmt.Sprint("quay.io/shop/web:N", night), lab.NewIndex(children...))}
	b.signature = j.up.Put("quay.io/shop/web:"+b.signatureTag(), lab.Sample(fmt.Sprint("signature", night)))
	if !j.noReferrers {
		b.sbom = lab.NewArtifact("application/spdx+json", &b.index, lab.NewBlob("application/spdx+json", fmt.Appendf(nil, `{"night": %d}`, night)))
		j.up.PutUntagged("quay.io/shop/web", b.sbom)
	}
	return b
}

func (b build) syncArgs() []string {
	return strings.Fields(fmt.Sprintf("sync --to %s --name shop --image quay.io/shop/db:1,quay.io/shop/web:N%d --publish N%[2]d --float latest", nightly, b.night))
}

var pruneArgs = strings.Fields("prune --to " + nightly + " --name shop --keep 1 --yes")

func (j *nightlyJob) do(format string, args ...any) cli.Result {
	j.Helper()
	return j.user.Want(0, strings.Fields(fmt.Sprintf(format, args...))...)
}

// wantHeld wants a build whole under a prefix, and its signature and SBOM where another client looks for them.
func (j *nightlyJob) wantHeld(prefix string, b build) {
	j.Helper()
	web := prefix + "/shop/web"
	j.check(j.stored.AllWhole(prefix+"/shop/db:1", fmt.Sprintf("%s:N%d@%s", web, b.night, b.index.Digest), fmt.Sprintf("%s:%s@%s", web, b.signatureTag(), b.signature.Digest)))
	if j.noReferrers {
		return
	}
	j.check(j.stored.AllWhole(web + "@" + b.sbom.Digest.String()))
	subject, err := name.NewDigest(web + "@" + b.index.Digest.String())
	j.check(err)
	login := &authn.Basic{Username: lab.DefaultLogin.User, Password: lab.DefaultLogin.Password}
	referrers, err := remote.Referrers(subject, remote.WithTransport(j.Transport()), remote.WithAuth(login))
	j.check(err)
	if listed, err := referrers.IndexManifest(); err != nil || len(listed.Manifests) != 1 || listed.Manifests[0].Digest.String() != b.sbom.Digest.String() {
		j.Fatalf("the referrers of %s are %v: %v", subject, listed, err)
	}
}

// wantPruned wants nothing left of the old build, and no tag that is not the new one's.
func (j *nightlyJob) wantPruned(old, kept build) {
	j.Helper()
	for _, m := range append([]lab.Manifest{old.index, old.signature, old.sbom}, old.index.Children...) {
		if m.Digest != "" && j.stored.Digest(nightlyWeb+"@"+m.Digest.String()) != "" {
			j.Errorf("the manifest %s is left", m.Digest)
		}
	}
	hex, record := kept.index.Digest.Encoded(), j.stored.Digest(nightlyRecords+":shop_latest")
	for repo, prefixes := range map[string][]string{
		nightlyWeb:     {fmt.Sprint("n", kept.night), "keep-" + hex[:12], "sha256-" + hex},
		nightlyRecords: {fmt.Sprint("shop_n", kept.night), "shop_latest", "sha256-recent.tags", "_staged_shop_" + record.Encoded()},
	} {
		tags, err := j.stored.Tags(repo)
		j.check(err)
		for _, tag := range tags {
			if !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(strings.ToLower(tag), prefix) }) {
				j.Errorf("the tag %s:%s is left", repo, tag)
			}
		}
	}
}

// keepsTheContract does all that relmirror does with a mirror. collect starts its garbage collection, and may be nil.
func (j *nightlyJob) keepsTheContract(collect func(...string)) {
	first, second := j.build(1), j.build(2)
	j.user.Want(0, first.syncArgs()...)
	j.wantHeld(nightly, first)

	j.target.ResetLog()
	j.user.Want(0, first.syncArgs()...)
	j.wantRequests(j.target.Log().Writes(), 0)

	j.user.Want(0, second.syncArgs()...)
	if listed := j.do("releases --to %s -o name", nightly).Stdout; listed != nightlyRecords+":shop_N1\n"+nightlyRecords+":shop_N2\n" {
		j.Errorf("the releases are:\n%s", listed)
	}
	j.promotes(second)
	j.user.Want(0, pruneArgs...)
	j.wantPruned(first, second)

	if collect != nil {
		collect()
		j.awaitCollected(nightlyWeb + "@" + first.index.Children[0].Blobs[2].Digest.String())
	}
	j.wantHeld(nightly, second)
	j.do("verify --rehash --lock %s:shop_latest", nightlyRecords)
	j.do("verify --rehash --lock %s/relmirror-releases:shop_1.0", prod)
}

func (j *nightlyJob) awaitCollected(blob string) {
	j.Helper()
	for deadline := time.Now().Add(3 * time.Minute); ; time.Sleep(100 * time.Millisecond) {
		if _, err := j.stored.Blob(blob); errors.Is(err, lab.ErrNotFound) {
			return
		} else if time.Now().After(deadline) {
			j.Fatalf("garbage collection has not freed %s: %v", blob, err)
		}
	}
}

// promotes copies a published build to another prefix of the mirror, without upstream.
func (j *nightlyJob) promotes(b build) {
	j.up.Stop()
	defer j.up.Resume()
	j.do("sync --from %s:shop_N%d --to %s --name shop --publish 1.0 --out promoted", nightlyRecords, b.night, prod)
	j.wantHeld(prod, b)
}

// TestRealRegistriesKeepTheContract has the programs that must be installed.
func TestModelledRegistriesKeepTheContract(t *testing.T) {
	t.Parallel()
	t.Run("Artifact Registry", func(t *testing.T) {
		b := newFakeBed(t)
		refused := b.target.Adopt(lab.KeepsTaggedManifests(b.stored))
		// The first release's claim keeps a tag, which the prune of that release does not know.
		b.target.Inject(lab.Match(func(r lab.Request) bool {
			return r.Method == http.MethodDelete && strings.HasSuffix(r.Reference, ".passed")
		}).First(1), lab.Refuse(http.StatusForbidden, "DENIED"))
		b.nightlyJob().keepsTheContract(nil)
		b.wantStruck(refused)
	})
	t.Run("crane", func(t *testing.T) {
		b := newLab(t)
		b.target, b.stored = b.Crane()
		b.nightlyJob().keepsTheContract(nil)
	})
	t.Run("GitLab", func(t *testing.T) {
		b := newLab(t)
		b.useFake(lab.RegistryOptions{NoReferrers: true})
		b.target.Adopt(lab.KnownTypesOnly())
		aliased, j := b.target.Adopt(lab.TagsAsDigests()), b.nightlyJob()
		j.noReferrers = true
		j.keepsTheContract(nil)
		b.wantStruck(aliased)
	})
	t.Run("Quay 3.11", func(t *testing.T) {
		b := newFakeBed(t)
		b.target.CacheTagsLikeQuay()
		b.target.Adopt(lab.KnownTypesOnly())
		j := b.nightlyJob()
		j.noReferrers = true
		j.keepsTheContract(nil)
	})
}

func TestRecordsKeepTheirOwnTypesWhereTheyAreAccepted(t *testing.T) {
	b := newFakeBed(t)
	j := b.nightlyJob()
	j.noReferrers = true
	j.user.Want(0, j.build(1).syncArgs()...)
	b.target.Adopt(lab.KnownTypesOnly())
	j.user.Want(0, j.build(2).syncArgs()...)
	for version, want := range map[string]bool{"1": true, "2": false} {
		record, err := b.stored.Manifest(nightlyRecords + ":shop_N" + version)
		if b.check(err); strings.Contains(string(record.Body), `"artifactType":"application/vnd.relmirror.release"`) != want {
			t.Errorf("release %s is stored as %s", version, record.Body)
		}
	}
	b.wantWords(j.do("diff %s:shop_N1 %[1]s:shop_N2", nightlyRecords).Stdout, "shop/web")
}

func TestReferrersWhereTheirTagIsReadAsADigest(t *testing.T) {
	b := newLab(t)
	b.useFake(lab.RegistryOptions{NoReferrers: true})
	b.target.Adopt(lab.TagsAsDigests())
	j := b.nightlyJob()
	args := j.build(1).syncArgs()
	b.wantWords(j.user.Want(1, args...).Stderr, "reads every tag of that form as a digest", "--no-attachments")
	j.user.Want(0, append(args, "--no-attachments")...)
}

func TestADeniedDeepPathIsNamed(t *testing.T) {
	b := newFakeBed(t)
	b.target.Adopt(lab.DeniesDepth(2))
	b.up.Seed("registry.k8s.io/pause:3.10")
	b.up.Seed("quay.io/acme/app:1")
	u := cli.New(t, b.Lab)
	sync := []string{"sync", "--image", "registry.k8s.io/pause:3.10,quay.io/acme/app:1", "--to"}
	b.wantWords(u.Want(1, append(sync, "mirror.test/team")...).Stderr, "mirror.test/team/acme/app denied", "too deep", "--layout flat")
	u.Want(0, append(sync, "mirror.test/team", "--layout", "flat", "--publish", "1")...)
	b.wantWords(u.Want(1, append(sync, "mirror.test/team/k8s", "--layout", "flat", "--publish", "1")...).Stderr, "too deep", "give --to a shorter one")
}

func TestAMalformedCredentialIsAWarning(t *testing.T) {
	b := newFakeBed(t)
	b.seed(1, kib)
	u, args := b.user()
	u.Write("docker/config.json", `{"auths": {"old.example": {"auth": "REDACTED"}}}`)
	u.Env = append(u.Env, "DOCKER_CONFIG="+u.Path("docker"))
	b.wantWords(u.Want(0, args...).Stderr, "warning: the entry for old.example in "+u.Path("docker/config.json"))
	b.wantWords(u.Want(0, append(args, "-o", "json")...).Stdout, `"code": "bad-credential"`)

	b.up.RequireLogin("old.example", lab.DefaultLogin)
	b.wantWords(u.Want(1, "lock", "--image", "old.example/app:1").Stderr, "hint: the entry for old.example")
}
