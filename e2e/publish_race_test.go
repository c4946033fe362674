package e2e

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

// userAt is another machine, rtt away from the mirror.
func (h *history) userAt(rtt time.Duration) *cli.User {
	proxy, err := h.lab.StartProxy()
	if err != nil {
		h.Fatal(err)
	}
	proxy.Shape(h.mirror.Server, lab.Link{RTT: rtt})
	user := cli.New(h.T, h.lab)
	user.Env = append(user.Env, proxy.Env()...)
	return user
}

func publishAs1(image string) []string {
	return []string{"sync", "--no-attachments", "--to", "mirror.test", "--name", "red", "--publish", "1", "--image", "quay.io/shop/" + image}
}

// wantPublished checks that version 1 has the given image, and no other.
func (h *history) wantPublished(image string) {
	h.Helper()
	listed := h.user.Want(0, "list", "--lock", records+":red_1", "-o", "name").Stdout
	if !strings.HasPrefix(listed, "quay.io/shop/"+image) || strings.Count(listed, "\n") != 1 {
		h.Errorf("version 1 should have %s, and has:\n%s", image, listed)
	}
}

// Both runs are let go when they have found the version free and are about to stage their records.
func TestOneOfTwoRunsPublishesAVersionAtAnyDistance(t *testing.T) {
	const ms = time.Millisecond
	for _, c := range []struct{ first, second, offset time.Duration }{
		{0, 0, 0}, {100 * ms, 100 * ms, 0}, {100 * ms, 100 * ms, 50 * ms}, {100 * ms, 100 * ms, 250 * ms}, {30 * ms, 30 * ms, 130 * ms},
		{100 * ms, 0, 0}, {100 * ms, 0, 450 * ms}, {100 * ms, 0, 750 * ms}, {100 * ms, 20 * ms, 300 * ms},
	} {
		t.Run(fmt.Sprint(c.first, c.second, c.offset), func(t *testing.T) {
			t.Parallel()
			h, images := newHistory(t), []string{"web:1", "db:1"}
			var runs []*cli.Process
			var resumes []func()
			for i, rtt := range []time.Duration{c.first, c.second} {
				h.lab.Upstream.Seed("quay.io/shop/" + images[i])
				held, resume := h.holdFirst(http.MethodPut, "/_staged_")
				resumes = append(resumes, resume)
				runs = append(runs, h.userAt(rtt).Start(publishAs1(images[i])...))
				runs[i].Until(held)
			}
			resumes[0]()
			time.Sleep(c.offset)
			resumes[1]()
			results := []cli.Result{runs[0].Wait(), runs[1].Wait()}
			winner := slices.IndexFunc(results, func(r cli.Result) bool { return r.Code == 0 })
			if winner < 0 || results[1-winner].Code != 1 || !strings.Contains(results[1-winner].Stderr, "with other content") {
				t.Fatalf("want one success and one refusal:\n%s\n%s", results[0], results[1])
			}
			h.wantPublished(images[winner])
		})
	}
}

// The first run's last write is on its way for as long as the whole second run takes.
func TestARunThatLosesAVersionMovesNoTag(t *testing.T) {
	t.Parallel()
	h := newHistory(t)
	old := h.lab.Upstream.Seed("quay.io/shop/db:1")
	h.user.Want(0, "sync", "--to", "mirror.test", "--image", "quay.io/shop/db:1")
	h.lab.Upstream.Put("quay.io/shop/db:1", lab.Sample("moved"))
	h.lab.Upstream.Seed("quay.io/shop/web:1")
	held, resume := h.holdFirst(http.MethodPut, "/red_1")
	slow := h.userAt(0).Start(publishAs1("web:1")...)
	slow.Until(held)
	if said := h.user.Want(1, publishAs1("db:1")...).Stderr; !strings.Contains(said, "another run is publishing red 1 with other content") {
		t.Error(said)
	}
	resume()
	slow.Want(0)
	h.wantPublished("web:1")
	if h.mirror.Digest("mirror.test/shop/db:1") != old.Digest {
		t.Error("the run that lost has moved a tag")
	}
}

func TestAVersionIsFreeAgainAfterACommitThatFailed(t *testing.T) {
	for name, opts := range map[string]lab.MirrorOptions{"deletion on": {}, "deletion off": {NoDelete: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newUncachedHistory(t)
			h.mirror = h.lab.Mirror(t, opts)
			h.lab.Upstream.Seed("quay.io/shop/db:1")
			h.user.Want(0, "sync", "--to", "mirror.test", "--image", "quay.io/shop/db:1")
			h.lab.Upstream.Put("quay.io/shop/db:1", lab.Sample("moved"))
			h.mirror.Inject(lab.Is(http.MethodPut, lab.KindManifest).About("1"), func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if strings.Contains(r.URL.Path, "/db/") {
					lab.WriteError(w, http.StatusPreconditionFailed, "PRECONDITION", "the tag is immutable")
					return
				}
				next.ServeHTTP(w, r)
			})
			h.user.Want(1, publishAs1("db:1")...)
			h.lab.Upstream.Seed("quay.io/shop/web:1")
			h.user.Want(0, publishAs1("web:1")...)
			h.wantPublished("web:1")
		})
	}
}

func TestForceTakesAVersionFromAKilledRun(t *testing.T) {
	t.Parallel()
	h := newHistory(t)
	h.lab.Upstream.Seed("quay.io/shop/web:1")
	h.lab.Upstream.Seed("quay.io/shop/db:1")
	hung := h.mirror.Inject(lab.Is(http.MethodPut, lab.KindManifest).About("red_1").First(1), lab.Hang)
	run := h.user.Start(publishAs1("web:1")...)
	run.Until(func() bool { return hung.Load() > 0 })
	run.Signal(os.Kill)
	run.Wait()
	if said := h.user.Want(1, publishAs1("db:1")...).Stderr; !strings.Contains(said, "--force") {
		t.Error(said)
	}
	h.user.Want(0, append(publishAs1("db:1"), "--force")...)
	h.wantPublished("db:1")
	if tags := strings.Join(h.recordTags(), " "); strings.Contains(tags, "claim") {
		t.Errorf("a claim is left: %s", tags)
	}
}
