package rewrite

import (
	"fmt"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/rewrite/internal/drift"
)

// A Change says how a live object departs from its manifest.
type Change string

// The changes.
const (
	ChangeAbsent  Change = "absent"  // the whole object is not there
	ChangeLacks   Change = "lacks"   // the manifest sets the field, and the live object does not
	ChangeDiffers Change = "differs" // the live object has another value
	ChangeKept    Change = "kept"    // the previous manifest set the field, this one does not, and the live object does
)

// A Difference is one departure of a live object from its manifest.
type Difference struct {
	// Origin is the manifest's. In Field, the element of a merged list is named by its key: containers[name=web].
	payload.Origin
	Change Change `json:"change"`
	// Want and Live are JSON, and empty for a value that is not there.
	Want string `json:"want,omitempty"`
	Live string `json:"live,omitempty"`
}

// Drift compares a live object with its manifest, and with the previous release's manifest unless that is
// the zero Object. What schema says the server does by itself is no drift. The error is for invalid JSON.
func Drift(manifest, previous, live payload.Object, schema *payload.Schema) ([]Difference, error) {
	fields, err := drift.Compare(manifest.JSON, previous.JSON, live.JSON, schema)
	if err != nil {
		return nil, fmt.Errorf("comparing %s: %w", manifest, err)
	}
	var differences []Difference
	for _, f := range fields {
		d := Difference{Origin: manifest.Origin(), Change: ChangeDiffers, Want: f.Want, Live: f.Live}
		d.Field = f.Path
		if f.Want == "" {
			d.Change = ChangeKept
		} else if f.Live == "" {
			d.Change = ChangeLacks
		}
		differences = append(differences, d)
	}
	return differences, nil
}
