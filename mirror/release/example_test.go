package release_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"slices"

	"github.com/relmirror/relmirror/mirror/release"
	"github.com/relmirror/relmirror/payload"
)

func ExampleSync() {
	site := newSite()
	defer site.close()

	result, err := release.Sync(context.Background(), release.SyncOptions{
		Env:     site.env,
		Input:   release.Input{From: release.Sources{Paths: []string{"v1"}}},
		Target:  release.Target{To: site.mirror, Name: "shop"},
		Out:     "out",
		Publish: release.Publication{Version: "1.0", Floats: []string{"latest"}},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("copied", result.Copied, "images, and published", result.Record.Ref.Tag, result.Record.Floats)
	fmt.Println(result.Steps[0])
	// Output:
	// copied 2 images, and published shop_1.0 [latest]
	// install from out/manifests, which names only the mirror
}

// An error holds all of a run's problems, and a result beside it says how far the run got.
func ExampleSync_problems() {
	site := newSite()
	defer site.close()

	absent, err := payload.ParseRef("quay.io/shop/cache:7")
	if err != nil {
		log.Fatal(err)
	}
	result, err := release.Sync(context.Background(), release.SyncOptions{
		Env:    site.env,
		Input:  release.Input{From: release.Sources{Paths: []string{"v1"}, Images: []release.Image{{Ref: absent}}}},
		Target: release.Target{To: site.mirror},
	})
	if problems, ok := errors.AsType[payload.Problems](err); ok {
		for _, p := range problems {
			fmt.Println(p.Severity, p.Code, p.Image)
		}
	}
	if result != nil {
		fmt.Println("copied:", result.Copied, "committed:", result.Committed)
	}
	// Output:
	// failure not-found quay.io/shop/cache:7
	// copied: 2 committed: false
}

// Inside an air gap, the release comes from media, and nothing is read upstream.
func ExampleSync_media() {
	site := newSite()
	defer site.close()
	site.pack()

	result, err := release.Sync(context.Background(), release.SyncOptions{
		Input:  release.Input{From: release.Media{Dirs: []string{"usb"}}},
		Target: release.Target{To: site.mirror},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("copied", result.Copied, "images, and wrote", result.Out)
	// Output: copied 2 images, and wrote relmirror-out
}

func ExampleFind() {
	site := newSite()
	defer site.close()

	found, err := release.Find(context.Background(), release.FindOptions{Input: release.Input{From: release.Sources{Paths: []string{"v1"}}}})
	if err != nil {
		log.Fatal(err)
	}
	for _, img := range found.Images {
		fmt.Println(img.Source, "at", img.Origins[0])
	}
	// Output:
	// quay.io/shop/db:4 at v1/pod.yaml:7
	// quay.io/shop/web:1.0 at v1/pod.yaml:6
}

func ExampleResolve() {
	site := newSite()
	defer site.close()

	lock, err := release.Resolve(context.Background(), release.ResolveOptions{
		Env:   site.env,
		Input: release.Input{From: release.Sources{Paths: []string{"v1"}}},
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, img := range lock.Content.Images {
		fmt.Printf("%s is %.12s\n", img.Source, img.Digest.Encoded())
	}
	// Other verbs take the file as release.Lock("lock.json").
	data, err := lock.Encode()
	if err == nil {
		err = os.WriteFile("lock.json", data, 0o644)
	}
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// quay.io/shop/db:4 is 6390b6128a16
	// quay.io/shop/web:1.0 is 4961f43fab91
}

func ExampleRewrite() {
	site := newSite()
	defer site.close()

	result, err := release.Rewrite(context.Background(), release.RewriteOptions{
		Input:  release.Input{From: release.Sources{Paths: []string{"v1/pod.yaml"}}},
		Target: release.Target{To: "mirror.example/k8s"},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s", result.Data)
	// Output:
	// apiVersion: v1
	// kind: Pod
	// metadata: {name: shop}
	// spec:
	//   containers:
	//   - image: mirror.example/k8s/shop/web:1.0
	//   - image: mirror.example/k8s/shop/db:4
}

func ExamplePack() {
	site := newSite()
	defer site.close()

	result, err := release.Pack(context.Background(), release.PackOptions{
		Env:   site.env,
		Input: release.Input{From: release.Sources{Paths: []string{"v1"}}},
		Dir:   "usb",
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("packed", result.Copied, "images into", result.Media)
	// Output: packed 2 images into usb
}

func ExampleServe() {
	site := newSite()
	defer site.close()
	site.pack()

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	bootNodes := func(server release.ServeResult) {
		defer stop()
		reply, err := http.Head(server.URL + "/v2/shop/web/manifests/1.0")
		if err != nil {
			log.Fatal(err)
		}
		defer reply.Body.Close()
		fmt.Println("serving", server.Images, "images; shop/web:1.0 is", reply.Status)
	}
	_, err := release.Serve(ctx, release.ServeOptions{
		Media:  release.Media{Dirs: []string{"usb"}},
		Listen: "127.0.0.1:0",
		Ready:  func(server release.ServeResult) { go bootNodes(server) },
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: serving 2 images; shop/web:1.0 is 200 OK
}

func ExampleVerify() {
	site := newSite()
	defer site.close()
	record := site.publish("v1")

	result, err := release.Verify(context.Background(), release.VerifyOptions{Lock: record, Rehash: true})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Images, "images,", len(result.Defects), "defects")
	// Output: 2 images, 0 defects
}

func ExampleAudit() {
	site := newSite()
	defer site.close()
	record := site.publish("v1")

	// Set Cluster in place of Paths to audit a live cluster. A finding is an error, and the result has the details.
	result, err := release.Audit(context.Background(), release.AuditOptions{Paths: []string{"v2"}, Lock: record})
	if result == nil {
		log.Fatal(err)
	}
	for _, verdict := range result.Images {
		fmt.Println(verdict.Image, "is", verdict.State)
	}
	// Output:
	// quay.io/shop/web:2.0 is upstream
	// quay.io/shop/db:4 is redirected
}

func ExampleDiff() {
	site := newSite()
	defer site.close()

	result, err := release.Diff(context.Background(), release.DiffOptions{Old: site.publish("v1"), New: site.publish("v2")})
	if err != nil {
		log.Fatal(err)
	}
	for _, change := range result.Changes {
		fmt.Println(change.Name, change.Kind, "from", change.Old.Image.Tag, "to", change.New.Image.Tag)
	}
	fmt.Println(result.Unchanged, "unchanged")
	// Output:
	// quay.io/shop/web changed from 1.0 to 2.0
	// 1 unchanged
}

func ExampleRecords() {
	site := newSite()
	defer site.close()
	site.publish("v1")
	site.publish("v2")

	result, err := release.Records(context.Background(), release.RecordsOptions{Target: release.Target{To: site.mirror}})
	if err != nil {
		log.Fatal(err)
	}
	for _, r := range result.Releases {
		fmt.Println(r.Name, r.Version)
	}
	// Output:
	// shop v1
	// shop v2
}

func ExampleConfigure() {
	site := newSite()
	defer site.close()
	site.publish("v1")

	result, err := release.Configure(context.Background(), release.ConfigureOptions{Target: release.Target{To: site.mirror}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Out, "covers", len(result.Releases), "release")
	fmt.Println("for containerd:", slices.Contains(result.Files, "config/containerd/certs.d/quay.io/hosts.toml"))
	// Output:
	// relmirror-config covers 1 release
	// for containerd: true
}

func ExamplePrune() {
	site := newSite()
	defer site.close()
	site.publish("v1")
	site.publish("v2")

	result, err := release.Prune(context.Background(), release.PruneOptions{
		Target: release.Target{To: site.mirror, Name: "shop"},
		Keep:   1,
		Delete: true,
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("dropped", result.Dropped[0].Version, "and retained", result.Retained[0].Version)
	for _, deleted := range result.Deletions {
		fmt.Println("deleted", deleted.Ref.Repo.Path, deleted.Tags)
	}
	// Output:
	// dropped v1 and retained v2
	// deleted k8s/shop/web [1.0]
}

func ExampleReport() {
	site := newSite()
	defer site.close()

	result, err := release.Report(context.Background(), release.ReportOptions{Lock: site.publish("v2"), Since: []release.Lock{site.publish("v1")}})
	if err != nil {
		log.Fatal(err)
	}
	for _, image := range result.Images {
		fmt.Println(image.Source, "has", len(image.Attachments), "attachments")
	}
	fmt.Println(result.Unchanged, "unchanged")
	// Output:
	// quay.io/shop/web:2.0 has 0 attachments
	// 1 unchanged
}
