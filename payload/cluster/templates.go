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
	// documentSize bounds the templates that share one document, since each document costs the scanner some setup.
	documentSize = 64 << 10
)

// lastApplied is kubectl's copy of an earlier manifest. Nothing pulls from it.
const lastApplied = "kubectl.kubernetes.io/last-applied-configuration"

var (
	// nonImageFields are the fields of a pod's spec that cannot name an image. Without them there is much less to scan,
	// and the pods of one template are equal.
	nonImageFields = raw.Filter{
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
	occurrences []occurrence
	problems    payload.Problems
}

// An occurrence is one place in a template that names an image. Interning its fields saves memory, and frees the scanned
// text.
type occurrence struct {
	image  unique.Handle[payload.Ref]
	origin unique.Handle[payload.Origin]
}

func (t *template) addImage(image payload.Ref, origin payload.Origin) {
	t.occurrences = append(t.occurrences, occurrence{unique.Make(image), unique.Make(origin)})
}

// jsonLines is a document for the scanner, with one template on each line.
type jsonLines struct {
	text  []byte
	lines []pendingTemplate
}

// A pendingTemplate is a template that is not scanned yet, and the first object that had it.
type pendingTemplate struct {
	*template
	first payload.Origin
}

type templates struct {
	opts  scan.Options
	known map[[sha256.Size]byte]*template
	// pending are the documents not yet scanned, which hold size bytes in all. Each is scanned with its index as its path.
	pending []jsonLines
	size    int
	text    []byte
}

// of returns o's template, which is complete after the next flush.
func (ts *templates) of(o payload.Object, s sections) *template {
	ts.text = appendTemplate(ts.text[:0], o, s)
	key := sha256.Sum256(ts.text)
	t := ts.known[key]
	if t == nil {
		t = &template{}
		ts.known[key] = t
		ts.enqueue(ts.text, pendingTemplate{t, o.Origin()})
	}
	return t
}

func (ts *templates) enqueue(text []byte, w pendingTemplate) {
	// In JSON, a line break is never part of a value.
	for i, b := range text {
		if b == '\n' || b == '\r' {
			text[i] = ' '
		}
	}
	room := int(min(documentSize, ts.opts.Limits.OrDefault().FileSize))
	if n := len(ts.pending); n == 0 || len(ts.pending[n-1].text)+len(text) >= room {
		ts.pending = append(ts.pending, jsonLines{text: make([]byte, 0, room)})
	}
	last := &ts.pending[len(ts.pending)-1]
	last.text, last.lines = append(append(last.text, text...), '\n'), append(last.lines, w)
	ts.size += len(text)
}

func appendTemplate(out []byte, o payload.Object, s sections) []byte {
	out = strconv.AppendQuote(append(out, `{"apiVersion":`...), o.APIVersion)
	out = strconv.AppendQuote(append(out, `,"kind":`...), o.Kind)
	out = append(out, `,"metadata":{`...)
	// A pod's annotations are left out: webhooks have already applied them to its spec.
	if isPod(o) && len(s.spec) > 0 {
		return append(nonImageFields.Append(append(out, `},"spec":`...), s.spec), '}')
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
	docs := make([]payload.Document, len(ts.pending))
	for i, s := range ts.pending {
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
			t.addImage(img.Source, origin)
		}
	}
	for _, p := range result.Problems() {
		// An API server accepts any text as an image, so this is no fault of the input.
		p.Severity = min(p.Severity, payload.Finding)
		t := ts.at(p.Origins[0])
		t.problems = append(t.problems, p)
	}
	ts.pending, ts.size = nil, 0
	return nil
}

func (ts *templates) at(origin payload.Origin) pendingTemplate {
	i, _ := strconv.Atoi(origin.File) // The path is ours.
	return ts.pending[i].lines[max(origin.Line, 1)-1]
}
