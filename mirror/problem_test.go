package mirror_test

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/payload"
)

func TestEveryProblemComesInOneRunAndStopsNoOtherImage(t *testing.T) {
	w := newWorld(t)
	good := w.up.seed("quay.io/a/good:1", image("good"))
	w.up.seed("quay.io/a/old:1", blob("", `{"schemaVersion":1,"fsLayers":[]}`))
	w.up.seed("quay.io/a/junk:1", blob("", `{"schemaVersion":2,"layers":[{"digest":"sha256:../../x"}]}`))
	sparse := w.up.seed("quay.io/a/sparse:1", multiArch("sparse"))
	delete(w.up.manifests, w.up.key(ref("quay.io/a/sparse").Repo, sparse.children[0].Digest))
	w.up.before = func(ctx context.Context, c call) error {
		return errors.Join(failing("private", payload.ErrDenied)(ctx, c), failing("dead.test", payload.ErrUnreachable)(ctx, c))
	}
	list := images("quay.io/guess/gone:1", "quay.io/guess/private:1", "dead.test/guess:1", "quay.io/a/sparse:1",
		"quay.io/a/gone:1", "quay.io/a/private:1", "dead.test/a:1", "quay.io/a/old:1", "quay.io/a/junk:1", "quay.io/a/good:1")
	for _, img := range list[:4] {
		img.Origins[0].Guess = true
	}
	result := w.copy(list, mirror.Options{})
	w.wantProblems(result.Problems,
		"warning dropped-guess quay.io/guess/gone:1", "finding denied quay.io/guess/private:1", "finding unreachable dead.test/guess:1",
		"failure not-found quay.io/a/sparse:1", "failure not-found quay.io/a/gone:1", "failure denied quay.io/a/private:1",
		"failure unreachable dead.test/a:1", "failure schema-1 quay.io/a/old:1", "failure copy-failed quay.io/a/junk:1")
	w.wantTag("mirror.test/a/good:1", good.Digest)
	if len(result.Images) != 1 || len(result.Dropped) != 1 || result.Stats.ImagesFailed != 8 {
		t.Errorf("result: %+v", result)
	}
}

type hinted struct{ error }

func (hinted) Hint() string { return "create the project" }

func TestABrokenRepositoryDoesNotFailThoseThatShareItsLayers(t *testing.T) {
	base := layer("base 0").Digest
	first := ref("quay.io/ocp/app0000").Repo
	for name, tc := range map[string]struct {
		breakIt          func(*world)
		code, side, hint string
	}{
		"blob gone":    {func(w *world) { delete(w.up.blobs, w.up.key(first, base)) }, "not-found", "source: ", "quay.io"},
		"blob corrupt": {func(w *world) { w.up.blobs[w.up.key(first, base)] = []byte("rotten") }, "damaged", "source: ", "quay.io"},
		"wrong size": {
			func(w *world) {
				wrong := layer("base 0")
				wrong.Size++
				w.up.seed("quay.io/ocp/app0000:1", manifestOf(ocispec.Manifest{}, layer("config"), wrong))
			},
			"damaged", "source: ", "quay.io",
		},
		"push refused": {
			func(w *world) {
				w.down.before = failing("mount mirror.test/ocp/app0000", hinted{errors.New("no project")})
			},
			"copy-failed", "destination: ", "create the project",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			list := w.release(9)
			tc.breakIt(w)
			result := w.copy(list, mirror.Options{Jobs: 1})
			w.wantProblems(result.Problems, "failure "+tc.code+" quay.io/ocp/app0000:1")
			if p := result.Problems[0]; !strings.HasPrefix(p.Message, tc.side) || !strings.Contains(p.Hint, tc.hint) {
				t.Errorf("%v; %s", p, p.Hint)
			}
			w.wantTag("mirror.test/ocp/app0000:1", "")
			if result.Stats.ImagesCopied != 8 {
				t.Errorf("stats: %+v", result.Stats)
			}
		})
	}
}

func TestADeadRegistryIsNotTriedForEveryImage(t *testing.T) {
	for _, side := range []string{"source", "destination"} {
		t.Run(side, func(t *testing.T) {
			w := newWorld(t)
			dead := map[string]*memStore{"source": w.up, "destination": w.down}[side]
			dead.before = failing("", payload.ErrUnreachable)
			result := w.copy(w.release(200), mirror.Options{Jobs: 2})
			if calls := len(dead.calls()); result.Stats.ImagesFailed != 200 || calls > 20 {
				t.Errorf("%d images failed after %d calls", result.Stats.ImagesFailed, calls)
			}
			if p := result.Problems[199]; !errors.Is(p, payload.ErrUnreachable) || !strings.HasPrefix(p.Message, side) {
				t.Error(p)
			}
		})
	}
}

func TestManifestOverTheLimitIsBadInput(t *testing.T) {
	w := newWorld(t)
	w.up.seed("quay.io/a/big:1", image(strings.Fields("a b c d e f g h i j k l")...))
	result := w.copy(append(w.release(3), images("quay.io/a/big:1")...), mirror.Options{Limits: payload.Limits{ManifestSize: 1000}})
	w.wantProblems(result.Problems, "bad-input limit quay.io/a/big:1")
	w.wantCalls(w.down, 0, writeOps...)
}

func TestAnEditedLockIsRefused(t *testing.T) {
	for name, edit := range map[string]func(*payload.Image){
		"lacks a layer": func(img *payload.Image) { img.Manifests[1].Blobs = img.Manifests[1].Blobs[:1] },
		"lacks a child": func(img *payload.Image) { img.Manifests = img.Manifests[:2] },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.up.seed("quay.io/a/b:1", multiArch("b"))
			list := stored(must(mirror.Resolve(t.Context(), w.up, images("quay.io/a/b:1"), bare)))
			edit(&list[0])
			w.wantProblems(w.copy(list, bare).Problems, "failure damaged quay.io/a/b:1")
			w.wantCalls(w.down, 0, writeOps...)
		})
	}
}

func TestAPinnedGuessIsDroppedEvenIfItsDigestIsKnown(t *testing.T) {
	w := newWorld(t)
	img := w.up.seed("quay.io/a/b:1", image("b"))
	first := w.sync(images("quay.io/a/b:1"), bare)
	guess := images("quay.io/a/other@" + img.Digest.String())
	guess[0].Origins[0].Guess = true
	w.wantProblems(w.copy(guess, knowing(first)).Problems, fmt.Sprint("warning dropped-guess ", guess[0].Source))
}

func TestASampleIsDroppedWhateverTheRegistryAnswers(t *testing.T) {
	for _, cause := range []error{payload.ErrDenied, payload.ErrRefused, payload.ErrUnreachable} {
		t.Run(cause.Error(), func(t *testing.T) {
			w := newWorld(t)
			w.up.before = failing("quay.io", cause)
			list := images("quay.io/a/sample:1", "quay.io/a/shown:1", "quay.io/a/used:1")
			sample := payload.Origin{File: "csv.yaml", Field: "metadata.annotations.alm-examples[0].spec.image", Guess: true}
			list[0].Origins = []payload.Origin{sample}
			list[1].Origins = []payload.Origin{{
				File: "quay.io/a/bundle:1!/csv.yaml", Object: "ClusterServiceVersion a", Field: "metadata.annotations.containerImage", Guess: true,
			}}
			list[2].Origins = append(list[2].Origins, sample)
			result := w.copy(list, mirror.Options{})
			if len(result.Dropped) != 2 || result.Stats.ImagesFailed != 1 || result.Problems[2].Image != "quay.io/a/used:1" || result.Problems[:2].Worst() != payload.Warning {
				t.Errorf("result: %+v", result)
			}
		})
	}
}

func TestInvalidOptionsAreBadInput(t *testing.T) {
	for _, opts := range []mirror.Options{
		{Jobs: -1}, {Shard: mirror.Shard{Index: 4, Count: 4}}, {Shard: mirror.Shard{Index: 1}},
		{Platforms: []string{"amd64"}}, {Keys: []crypto.PublicKey{"text"}},
	} {
		_, err := mirror.Resolve(t.Context(), newStore(), nil, opts)
		if p, _ := errors.AsType[payload.Problem](err); p.Severity != payload.BadInput || p.Hint == "" {
			t.Errorf("%+v: %v", opts, err)
		}
	}
}

func TestNothingToCopy(t *testing.T) {
	w := newWorld(t)
	w.sync(nil, mirror.Options{})
	w.wantCalls(w.down, 0)
}

func TestADryRunSaysWhatItCouldNotSee(t *testing.T) {
	w := newWorld(t)
	w.down.before = failing("", payload.ErrDenied)
	result := w.copy(w.release(3), mirror.Options{DryRun: true})
	w.wantProblems(result.Problems, "warning denied quay.io/ocp/app0000:1")
	if result.Stats.BlobsFetched != 9 {
		t.Errorf("stats: %+v", result.Stats)
	}
}

func TestADamagedCopyInTheMirrorIsNotPassedOn(t *testing.T) {
	w := newWorld(t)
	w.down.noMounts = true
	list := w.release(4)
	w.sync(list[:3], bare)
	w.down.blobs[w.down.key(ref("mirror.test/ocp/app0000").Repo, layer("base 0").Digest)] = []byte("rotten")
	result := w.copy(list, bare)
	w.wantProblems(result.Problems)
	result.Images = result.Images[3:]
	w.wantProblems(w.verify(result))
}
