package registry_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/relmirror/relmirror/mirror/registry"
	"github.com/relmirror/relmirror/payload"
)

func Example() {
	// A stand-in for a registry. On loopback, plain HTTP needs no option.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"tags": ["1.8", "1.9"]}`)
	}))
	defer server.Close()

	client, err := registry.New(registry.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	repo := payload.Repo{Host: server.Listener.Addr().String(), Path: "shop/web"}
	tags, err := client.Tags(context.Background(), repo)
	fmt.Println(tags, err)
	// Output: [1.8 1.9] <nil>
}
