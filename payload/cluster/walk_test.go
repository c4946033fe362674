package cluster_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/cluster"
)

// faultyServer has the faults that a real API server cannot be made to show quickly.
var faultyServer = map[string]string{
	"/api": `{"versions": ["v1"]}`,
	"/apis": `{"groups": [{"name": "down.test", "versions": [{"groupVersion": "down.test/v1", "version": "v1"}]},
		{"name": "metrics.k8s.io", "versions": [{"groupVersion": "metrics.k8s.io/v1", "version": "v1"}]}]}`,
	"/api/v1": `{"groupVersion": "v1", "resources": [{"name": "pods", "kind": "Pod", "verbs": ["list"]},
		{"name": "podtemplates", "kind": "PodTemplate", "verbs": ["list"]}, {"name": "secrets", "kind": "Secret", "verbs": ["list"]}]}`,
	"/api/v1/pods":         `{"metadata": {"continue": "old"}, "items": [{"metadata": {"name": "a"}}]}`,
	"/api/v1/podsnew":      `{"metadata": {}, "items": [{"metadata": {"name": "b"}}]}`,
	"/api/v1/podtemplates": `{"items": [`,
}

func connectToFaults(t *testing.T) *cluster.Client {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		token := r.URL.Query().Get("continue")
		body, known := faultyServer[r.URL.Path+token]
		if token == "old" {
			w.WriteHeader(http.StatusGone)
			body = `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "Expired", "code": 410, "metadata": {"continue": "new"}}`
		} else if !known {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprint(w, body)
	}))
	t.Cleanup(server.Close)
	kubeconfig := filepath.Join(t.TempDir(), "config")
	text := fmt.Sprintf("{current-context: c, clusters: [{name: c, cluster: {server: %q}}], contexts: [{name: c, context: {cluster: c}}]}", server.URL)
	if err := os.WriteFile(kubeconfig, []byte("---\n"+text), 0o600); err != nil {
		t.Fatal(err)
	}
	client, err := cluster.Connect(t.Context(), cluster.Options{Kubeconfig: kubeconfig})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func TestWalkOutlivesAnExpiredListAndReportsWhatItCouldNotRead(t *testing.T) {
	var seen, unread []string
	problems, err := connectToFaults(t).Walk(t.Context(), func(o payload.Object) error {
		seen = append(seen, o.String())
		return nil
	})
	if err != nil || !slices.Equal(seen, []string{"Pod a", "Pod b"}) {
		t.Errorf("saw %q, %v", seen, err)
	}
	for _, p := range problems {
		unread = append(unread, fmt.Sprint(p.Severity, " ", p.Origins[0]))
	}
	if want := []string{"failure cluster/down.test/v1", "failure cluster/podtemplates"}; !slices.Equal(unread, want) {
		t.Errorf("got %v, want %q", problems, want)
	}
}

func TestWalkStopsAtTheVisitorsError(t *testing.T) {
	enough := errors.New("enough")
	if _, err := connectToFaults(t).Walk(t.Context(), func(payload.Object) error { return enough }); !errors.Is(err, enough) {
		t.Errorf("got %v", err)
	}
}

func TestAnObjectOfAGroupThatIsDownIsNotAbsent(t *testing.T) {
	client := connectToFaults(t)
	for apiVersion, absent := range map[string]bool{"down.test/v1": false, "unknown.test/v1": true} {
		_, err := client.Get(t.Context(), payload.Object{APIVersion: apiVersion, Kind: "Cache", Name: "a"})
		if err == nil || errors.Is(err, payload.ErrNotFound) != absent {
			t.Errorf("%s: got %v", apiVersion, err)
		}
	}
}
