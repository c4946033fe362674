package openshift_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/openshift"
)

func describe(refs []payload.Ref, err error) string {
	if p, ok := errors.AsType[payload.Problem](err); ok {
		return fmt.Sprintf("%s: %s (%s)", p.Severity, p.Message, p.Hint)
	}
	var tags []string
	for _, ref := range refs {
		tags = append(tags, ref.Tag)
	}
	return strings.Join(tags, " ")
}

func TestChannelSelect(t *testing.T) {
	var nodes []string
	for _, version := range []string{"4.1.10", "4.1.2", "4.1.1", "4.1.9", "4.1.3", "4.1.11"} {
		nodes = append(nodes, fmt.Sprintf(`{"version": %q, "payload": "quay.io/ocp/release:%[1]s"}`, version))
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.RawQuery == "arch=amd64&channel=stable-4.1" && r.Header.Get("Accept") == "application/json":
			_, _ = fmt.Fprintf(w, `{"nodes": [%s], "edges": [[2,1], [2,4], [1,3], [1,0], [4,0], [3,0]],
				"conditionalEdges": [{"edges": [{"from": "4.1.1", "to": "4.1.10"}, {"from": "4.1.10", "to": "4.1.11"}]}]}`, strings.Join(nodes, ","))
		case r.URL.Query().Get("channel") == "broken":
			_, _ = fmt.Fprint(w, `{"nodes": [], "edges": [[0, 1]]}`)
		default:
			_, _ = fmt.Fprint(w, `{"nodes": []}`)
		}
	}))
	defer server.Close()
	for want, channel := range map[string]openshift.Channel{
		"4.1.11":                                {},
		"4.1.1 4.1.2 4.1.3 4.1.9 4.1.10 4.1.11": {Full: true},
		"4.1.3 4.1.9 4.1.10":                    {MinVersion: "4.1.3", MaxVersion: "4.1.10"},
		"4.1.1 4.1.3 4.1.10":                    {MinVersion: "4.1.1", MaxVersion: "4.1.10", ShortestPath: true},
		"4.1.2":                                 {MinVersion: "4.1.2", MaxVersion: "4.1.2", ShortestPath: true},
		"bad-input: the channel stable-4.1 recommends no update from 4.1.1 to 4.1.11 (every path has":    {MinVersion: "4.1.1", ShortestPath: true},
		"bad-input: the channel stable-4.1 has no OpenShift version 4.1.4 to update from":                {MinVersion: "4.1.4", ShortestPath: true},
		"bad-input: the channel stable-4.1 has no OpenShift version from 5.0.0 (it has 4.1.1 to 4.1.11)": {MinVersion: "5.0.0"},
		"bad-input: the channel stable-4.1 has no OpenShift versions":                                    {Architecture: "s390x"},
		`bad-input: "4.1" is not a full version`:                                                         {MaxVersion: "4.1"},
		"failure: channel broken: the graph's edge [0 1]":                                                {Name: "broken"},
	} {
		channel.Graph = server.URL
		if channel.Name == "" {
			channel.Name = "stable-4.1"
		}
		refs, err := channel.Select(t.Context(), server.Client())
		if got := describe(refs, err); got != want && (err == nil || !strings.HasPrefix(got, want)) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestUpdatesLeadThroughEarlierChannels(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Each release updates to the next of its channel.
		var nodes, edges []string
		for i, version := range map[string][]string{
			"stable-4.1": {"4.1.1", "4.1.2"}, "stable-4.2": {"4.1.2", "4.2.0", "4.2.1", "4.2.2"}, "stable-4.3": {"4.2.1", "4.3.0"}, "stable-4.5": {"4.5.0"},
		}[r.URL.Query().Get("channel")] {
			nodes = append(nodes, fmt.Sprintf(`{"version": %q, "payload": "quay.io/ocp/release:%[1]s"}`, version))
			edges = append(edges, fmt.Sprintf("[%d, %d]", max(i-1, 0), i))
		}
		_, _ = fmt.Fprintf(w, `{"nodes": [%s], "edges": [%s]}`, strings.Join(nodes, ","), strings.Join(edges, ","))
	}))
	defer server.Close()
	far := openshift.Channel{Name: "stable-4.3", MinVersion: "4.1.1", ShortestPath: true, Graph: server.URL}
	if got := describe(far.Select(t.Context(), server.Client())); got != "4.1.1 4.1.2 4.2.0 4.2.1 4.3.0" {
		t.Errorf("got %s", got)
	}
	for newest, want := range map[string]string{
		"stable-4.3": "4.1.2 4.2.0 4.2.1 4.3.0",
		"stable-4.5": "bad-input: the channel stable-4.5 recommends no update from 4.1.2 to 4.5.0 (choose another maxVersion)",
	} {
		channels := []openshift.Channel{{Name: newest, Graph: server.URL}, {Name: "stable-4.1"}}
		if got := describe(openshift.Join(t.Context(), server.Client(), channels)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestUpdatesLeadAcrossAMajorVersion(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var nodes, edges []string
		for i, version := range map[string][]string{
			"stable-4.21": {"4.20.9", "4.21.3"}, "stable-4.22": {"4.21.3", "4.22.1"}, "stable-5.0": {"4.22.1", "5.0.2"}, "stable-5.1": {"5.0.2", "5.1.0"},
			"eus-4.18": {"4.18.5"}, "eus-4.20": {"4.18.5", "4.20.9"}, "eus-4.22": {"4.20.9", "4.21.3", "4.22.1"}, "eus-5.2": {"4.22.1", "5.2.0"},
		}[r.URL.Query().Get("channel")] {
			nodes = append(nodes, fmt.Sprintf(`{"version": %q, "payload": "quay.io/ocp/release:%[1]s"}`, version))
			edges = append(edges, fmt.Sprintf("[%d, %d]", max(i-1, 0), i))
		}
		_, _ = fmt.Fprintf(w, `{"nodes": [%s], "edges": [%s]}`, strings.Join(nodes, ","), strings.Join(edges, ","))
	}))
	defer server.Close()
	for want, channel := range map[string]openshift.Channel{
		"4.20.9 4.21.3 4.22.1 5.0.2 5.1.0":  {Name: "stable-5.1", MinVersion: "4.20.9"},
		"4.18.5 4.20.9 4.21.3 4.22.1 5.2.0": {Name: "eus-5.2", MinVersion: "4.18.5"},
	} {
		channel.Graph, channel.ShortestPath = server.URL, true
		if got := describe(channel.Select(t.Context(), server.Client())); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestNightlyLatest(t *testing.T) {
	mux := http.NewServeMux()
	for stream, phase := range map[string]string{"good": "Accepted", "bad": "Rejected"} {
		mux.HandleFunc("/api/v1/releasestream/"+stream+"/latest", func(w http.ResponseWriter, _ *http.Request) {
			_, _ = fmt.Fprintf(w, `{"name": "n1", "phase": %q, "pullSpec": "ci.test/ocp/release:n1"}`, phase)
		})
	}
	server := httptest.NewServer(mux)
	defer server.Close()
	for stream, want := range map[string]string{
		"good": "n1", "bad": "failure: stream bad: its latest build, n1, is Rejected", "none": "bad-input: the stream none has no accepted build",
	} {
		ref, err := openshift.Nightly{Stream: stream, Controller: server.URL}.Latest(t.Context(), server.Client())
		if got := describe([]payload.Ref{ref}, err); !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
