package cluster

import (
	"context"
	"crypto/sha256"
	"errors"
	"strconv"
	"unique"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/cluster/internal/raw"
	"github.com/relmirror/relmirror/payload/scan"
)

const (
	// batchSize bounds the text that waits to be scanned.
	batchSize = 2 << 20
	// sheetSize bounds the templates that share one document, since each document costs the scanner some setup.
	sheetSize = 64 << 10
)

// lastApplied is kubectl's copy of an earlier manifest. Nothing pulls from it.
const lastApplied = "kubectl.kubernetes.io/last-applied-configuration"

var (
	// imageless are the fields of a pod's specification that have no room for an image. They are most of its
	// text, and all in which the pods of one template differ.
	imageless = raw.Filter{
		"nodeName": nil, "hostname": nil, "subdomain": nil, "affinity": nil, "nodeSelector": nil, "tolerations": nil,
		"topologySpreadConstraints": nil, "schedulerName": nil, "priority": nil, "priorityClassName": nil, "preemptionPolicy": nil,
		"dnsPolicy": nil, "restartPolicy": nil, "enableServiceLinks": nil, "terminationGracePeriodSeconds": nil,
		"securityContext": nil, "serviceAccount": nil, "serviceAccountName": nil, "imagePullSecrets": nil,
		"volumes":    {"name": nil, "persistentVolumeClaim": nil, "projected": nil, "configMap": nil, "secret": nil, "downwardAPI": nil},
		"containers": inContainer, "initContainers": inContainer, "ephemeralContainers": inContainer,
	}
	inContainer = raw.Filter{
		"volumeMounts": nil, "resources": nil, "ports": nil, "securityContext": nil,
		"imagePullPolicy": nil, "terminationMessagePath": nil, "terminationMessagePolicy": nil,
		"livenessProbe": inProbe, "readinessProbe": inProbe, "startupProbe": inProbe,
	}
	inProbe = raw.Filter{
		"httpGet": nil, "tcpSocket": nil, "grpc": nil,
		"initialDelaySeconds": nil, "periodSeconds": nil, "timeoutSeconds": nil, "successThreshold": nil, "failureThreshold": nil,
	}
	perObject   = raw.Filter{"apiVersion": nil, "kind": nil, "metadata": nil, "status": nil}
	annotations = raw.Filter{lastApplied: nil}
)

// A template is what is left of an object without its identity and its status. Each is scanned once.
type template struct {
	sightings []sighting
	problems  payload.Problems
}

// A sighting shares its parts with all that are equal, and does not keep the scanned text alive.
type sighting struct {
	image  unique.Handle[payload.Ref]
	origin unique.Handle[payload.Origin]
}

func (t *template) see(image payload.Ref, origin payload.Origin) {
	t.sightings = append(t.sightings, sighting{unique.Make(image), unique.Make(origin)})
}

// A sheet is a document with a template on each line.
type sheet struct {
	text  []byte
	lines []waiting
}

// waiting is a template that is not scanned yet, and the first object that had it.
type waiting struct {
	*template
	first payload.Origin
}

type templates struct {
	opts  scan.Options
	known map[[sha256.Size]byte]*template
	// sheets hold size bytes. Each is scanned with its index as its path.
	sheets []sheet
	size   int
	text   []byte
}

// of returns o's template, which is complete after the next flush.
func (ts *templates) of(o payload.Object, s sections) *template {
	ts.text = appendTemplate(ts.text[:0], o, s)
	key := sha256.Sum256(ts.text)
	t := ts.known[key]
	if t == nil {
		t = &template{}
		ts.known[key] = t
		ts.enqueue(ts.text, waiting{t, o.Origin()})
	}
	return t
}

func (ts *templates) enqueue(text []byte, w waiting) {
	// In JSON, a line break is never part of a value.
	for i, b := range text {
		if b == '\n' || b == '\r' {
			text[i] = ' '
		}
	}
	room := int(min(sheetSize, ts.opts.Limits.OrDefault().FileSize))
	if n := len(ts.sheets); n == 0 || len(ts.sheets[n-1].text)+len(text) >= room {
		ts.sheets = append(ts.sheets, sheet{text: make([]byte, 0, room)})
	}
	last := &ts.sheets[len(ts.sheets)-1]
	last.text, last.lines = append(append(last.text, text...), '\n'), append(last.lines, w)
	ts.size += len(text)
}

func appendTemplate(out []byte, o payload.Object, s sections) []byte {
	out = strconv.AppendQuote(append(out, `{"apiVersion":`...), o.APIVersion)
	out = strconv.AppendQuote(append(out, `,"kind":`...), o.Kind)
	out = append(out, `,"metadata":{`...)
	// A pod's annotations have done their work: it pulls what its specification names.
	if isPod(o) && len(s.spec) > 0 {
		return append(imageless.Append(append(out, `},"spec":`...), s.spec), '}')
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
	docs := make([]payload.Document, len(ts.sheets))
	for i, s := range ts.sheets {
		docs[i] = payload.Document{Path: strconv.Itoa(i), Data: s.text}
	}
	result, err := scan.Scan(ctx, docs, ts.opts)
	if limit, ok := errors.AsType[payload.Problem](err); ok && len(limit.Origins) > 0 {
		limit.Origins = []payload.Origin{ts.at(limit.Origins[0]).first}
		return limit
	} else if err != nil {
		return err
	}
	for _, img := range result.Images() {
		for _, origin := range img.Origins {
			t := ts.at(origin)
			origin.File, origin.Line, origin.Object = "", 0, ""
			t.see(img.Source, origin)
		}
	}
	for _, p := range result.Problems() {
		// An API server accepts any text as an image, so this is no fault of the input.
		p.Severity = min(p.Severity, payload.Finding)
		t := ts.at(p.Origins[0])
		t.problems = append(t.problems, p)
	}
	ts.sheets, ts.size = nil, 0
	return nil
}

func (ts *templates) at(origin payload.Origin) waiting {
	i, _ := strconv.Atoi(origin.File) // The path is ours.
	return ts.sheets[i].lines[max(origin.Line, 1)-1]
}
