package cluster

import (
	"context"
	"crypto/sha256"
	"errors"
	"slices"
	"strconv"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/cluster/internal/raw"
	"github.com/relmirror/relmirror/payload/scan"
)

// batchSize bounds the text that waits to be scanned.
const batchSize = 2 << 20

// lastApplied is kubectl's copy of an earlier manifest. Nothing pulls from it.
const lastApplied = "kubectl.kubernetes.io/last-applied-configuration"

var (
	// perPod are the fields in which the pods of one template differ. None can hold an image.
	perPod = raw.Filter{
		"nodeName": nil, "hostname": nil, "affinity": nil,
		"volumes":    {"name": nil, "persistentVolumeClaim": nil, "projected": nil},
		"containers": perContainer, "initContainers": perContainer, "ephemeralContainers": perContainer,
	}
	perContainer = raw.Filter{"volumeMounts": nil, "resources": nil}
	perObject    = raw.Filter{"apiVersion": nil, "kind": nil, "metadata": nil, "status": nil}
	annotations  = raw.Filter{lastApplied: nil}
)

// A template is what is left of an object without its identity and its status. Each is scanned once.
type template struct {
	// first is the first object that had it.
	first     payload.Origin
	sightings []sighting
	problems  payload.Problems
}

type sighting struct {
	image  payload.Ref
	origin payload.Origin
}

type templates struct {
	opts  scan.Options
	known map[[sha256.Size]byte]*template
	// waiting are not scanned yet. The path of each of docs is its index in both.
	waiting []*template
	docs    []payload.Document
	size    int
	text    []byte
}

// of returns o's template, which is complete after the next flush.
func (ts *templates) of(o payload.Object, s sections) *template {
	ts.text = appendTemplate(ts.text[:0], o, s)
	key := sha256.Sum256(ts.text)
	t := ts.known[key]
	if t == nil {
		t = &template{first: o.Origin()}
		ts.known[key], ts.waiting = t, append(ts.waiting, t)
		ts.docs = append(ts.docs, payload.Document{Path: strconv.Itoa(len(ts.docs)), Data: slices.Clone(ts.text)})
		ts.size += len(ts.text)
	}
	return t
}

func appendTemplate(out []byte, o payload.Object, s sections) []byte {
	out = strconv.AppendQuote(append(out, `{"apiVersion":`...), o.APIVersion)
	out = strconv.AppendQuote(append(out, `,"kind":`...), o.Kind)
	out = append(out, `,"metadata":{`...)
	// A pod's annotations have done their work: it pulls what its specification names.
	if isPod(o) && len(s.spec) > 0 {
		return append(perPod.Append(append(out, `},"spec":`...), s.spec), '}')
	}
	if own := s.metadata.Get("annotations"); len(own) > 0 {
		out = annotations.Append(append(out, `"annotations":`...), own)
	}
	rest := perObject.Append(nil, o.JSON)
	if len(rest) <= len("{}") {
		return append(out, "}}"...)
	}
	return append(append(out, "},"...), rest[1:]...)
}

func (ts *templates) flush(ctx context.Context) error {
	result, err := scan.Scan(ctx, ts.docs, ts.opts)
	if limit, ok := errors.AsType[payload.Problem](err); ok && len(limit.Origins) > 0 {
		limit.Origins = []payload.Origin{ts.at(limit.Origins[0]).first}
		return limit
	} else if err != nil {
		return err
	}
	for _, img := range result.Images() {
		for _, origin := range img.Origins {
			t := ts.at(origin)
			t.sightings = append(t.sightings, sighting{img.Source, origin})
		}
	}
	for _, p := range result.Problems() {
		// An API server accepts any text as an image, so this is no fault of the input.
		p.Severity = min(p.Severity, payload.Finding)
		t := ts.at(p.Origins[0])
		t.problems = append(t.problems, p)
	}
	ts.waiting, ts.docs, ts.size = nil, nil, 0
	return nil
}

func (ts *templates) at(origin payload.Origin) *template {
	i, _ := strconv.Atoi(origin.File) // The path is ours.
	return ts.waiting[i]
}
