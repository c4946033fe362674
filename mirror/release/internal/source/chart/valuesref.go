package chart

import (
	"fmt"

	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
)

// A ValuesRef is a holder's reference to values in a ConfigMap or a Secret.
type ValuesRef struct {
	// Ref is where the holder says so, and Name the kind and name that it gives.
	Ref  object.Value
	Name string
	// Target is absent if the sources do not have it.
	Target   object.Object
	Key      string
	Optional bool
}

// Text returns the entry, and keeps the scanner from it. If it is not there, that is reported, and ok is false.
func (r ValuesRef) Text(y *source.Yield) (_ object.Value, ok bool) {
	written, text := r.Target.DataEntry(r.Key)
	if !written.Exists() {
		r.reportMissing(y)
		return text, false
	}
	y.Covered = append(y.Covered, r.Target.Span("data", r.Key), r.Target.Span("stringData", r.Key))
	y.Kept = append(y.Kept, written.Places()...)
	return text, true
}

// Layers returns the entry as a values file. It reports one that is missing or does not parse.
func (r ValuesRef) Layers(y *source.Yield) []Layer {
	text, ok := r.Text(y)
	if !ok {
		return nil
	}
	layers, err := Layers(text.Documents())
	if err != nil {
		y.Report(source.NotFollowed(r.Ref.Origin(), fmt.Errorf("%s of %s: %w", r.Key, r.Name, err), "correct the values"))
	}
	return layers
}

func (r ValuesRef) reportMissing(y *source.Yield) {
	const hint = "add it to the sources; a copy with made-up passwords is enough"
	what := r.Name
	if r.Target.Exists() {
		what = r.Key + " in " + what
	}
	if at := r.Ref.Origin(); r.Optional {
		y.Report(source.Assumed(at, fmt.Sprintf("%s takes optional values from %s, which the sources do not have; relmirror assumes that the cluster does not have it either", at.Object, what), hint))
	} else {
		y.Report(source.NotFollowed(at, fmt.Errorf("it takes values from %s, which the sources do not have, and these may name images or turn on components", what), hint))
	}
}
