package transport

import (
	"math/rand/v2"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

// user returns someone with the bed's images in a list, and the arguments that mirror them.
func (b *bed) user() (*cli.User, []string) {
	u := cli.New(b.T, b.Lab)
	u.Write("images.txt", strings.Join(b.refs, "\n")+"\n")
	return u, []string{"sync", "images.txt", "--to", "mirror.test"}
}

func TestVerboseShowsNoSecret(t *testing.T) {
	b := newLab(t)
	m := b.useDistribution(lab.MirrorOptions{Auth: lab.AuthToken})
	pull := lab.Login{User: "puller", Password: "pull-s3cret"}
	b.up.RequireLogin("quay.io", pull)
	b.seed(3, 100*kib)
	b.up.Inject(downloads.Every(2).First(2), lab.CutReply(100))
	b.up.Inject(anything.Every(7), unavailable)
	m.Inject(commits.First(1), lab.LoseReply)
	u, args := b.user()
	u.Write("auth.json", string(lab.AuthFile(map[string]lab.Login{"quay.io": pull, "mirror.test": m.Login})))
	result := u.Want(0, append(args, "--verbose", "--authfile", "auth.json")...)
	b.wantWhole()

	shown := result.Stdout + result.Stderr + u.Read("relmirror-out/lock.json")
	b.wantWords(shown, b.up.CDNHost, "retrying")
	secrets := []string{pull.Password, m.Login.Password, "signature=", "_state="}
	for _, s := range []*lab.Server{b.up.Server, m.Server, m.Tokens} {
		for _, r := range s.Log().Where(authorized) {
			_, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
			secrets = append(secrets, secret)
		}
	}
	for _, secret := range secrets {
		if strings.Contains(shown, secret) {
			t.Fatalf("%q is in the output", secret)
		}
	}
}

func TestNodesGetTheAuthorityFromTheEnvironment(t *testing.T) {
	b := newFakeBed(t)
	b.seed(1, kib)
	u, args := b.user() // The lab's authority is known through SSL_CERT_FILE alone.
	u.Want(0, args...)
	b.wantWords(u.Read("relmirror-out/config/install-config.yaml"), "additionalTrustBundle", "BEGIN CERTIFICATE")
}

// Each run is killed after some more writes, until one is left to finish.
func TestKilledRunsLoseNothing(t *testing.T) {
	b := newBed(t)
	b.seed(12, 100*kib)
	b.add("quay.io/shop/multi:1", lab.Sample("multi", "linux/amd64", "linux/arm64"))
	u, args := b.user()
	random := rand.New(rand.NewPCG(1, 2))
	runs := 0
	for finished := false; !finished; {
		stored := b.storedLayers()
		b.up.ResetLog()
		killAt := writes.Every(10 + random.Int64N(40)).First(1)
		mortal := runs < 8
		running := make(chan *cli.Process, 1)
		idle := b.trackRequests()
		remove := b.target.Use(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if mortal && killAt(lab.Classify(r)) {
					(<-running).Signal(os.Kill)
				}
				next.ServeHTTP(w, r)
			})
		})
		process := u.Start(args...)
		running <- process
		result := process.Wait()
		remove()
		idle()
		if finished = result.Code == 0; result.Code > 0 {
			t.Fatal(result)
		}
		b.wantRequests(b.up.Log().Where(downloads.About(stored...)), 0)
		b.wantVisibleTagsWhole()
		runs++
	}
	if runs < 3 {
		t.Errorf("only %d runs", runs)
	}
	b.wantWhole()
}

// trackRequests returns a function that waits for the mirror to finish what it was asked since.
func (b *bed) trackRequests() (idle func()) {
	var busy sync.RWMutex
	remove := b.target.Use(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			busy.RLock()
			defer busy.RUnlock()
			next.ServeHTTP(w, r)
		})
	})
	return func() {
		remove()
		busy.Lock()
		defer busy.Unlock()
	}
}

// storedLayers lists the images' own layers that the mirror has.
func (b *bed) storedLayers() (digests []string) {
	for i, layer := range b.layers {
		if _, err := b.stored.Blob(b.repo(inMirror(b.refs[i])).String() + "@" + layer.Digest.String()); err == nil {
			digests = append(digests, layer.Digest.String())
		}
	}
	return digests
}

func (b *bed) wantVisibleTagsWhole() {
	b.Helper()
	for _, ref := range b.refs {
		repo := b.repo(inMirror(ref)).String()
		tags, _ := b.stored.Tags(repo) // A repository that nothing has reached yet has no list.
		for _, tag := range tags {
			if b.stored.Digest(repo+":"+tag) != "" {
				b.check(b.stored.AllWhole(repo + ":" + tag))
			}
		}
	}
}
