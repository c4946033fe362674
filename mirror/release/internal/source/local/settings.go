package local

import (
	"bytes"
	"path/filepath"

	"go.yaml.in/yaml/v4"

	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
)

// checkNoSettings reports a configuration file among the sources, since a scan finds only some of the
// images that it stands for. One that was named as a source is refused.
func checkNoSettings(f source.File) payload.Problems {
	var message string
	switch {
	case isImageSet(payload.Text(f.Data)):
		message = "an ImageSetConfiguration is a configuration file, not a source: unless it is given with -c, its OpenShift releases and operators are not mirrored"
	case filepath.Base(f.Name) == "relmirror.yaml":
		message = "a relmirror.yaml is a configuration file, not a source: unless it is given with -c, its sources and settings are ignored"
	default:
		return nil
	}
	severity := payload.Warning
	if f.InRepository == f.Root {
		severity = payload.BadInput
	}
	return payload.Problems{report.At(f.Name, severity, report.CodeUsage, message, "give it with -c")}
}

func isImageSet(text []byte) bool {
	const kind = "ImageSetConfiguration"
	var object struct{ Kind string }
	const largest = 1 << 20 // Anything longer is no configuration, and would be costly to parse.
	return len(text) <= largest && bytes.Contains(text, []byte(kind)) && yaml.Unmarshal(text, &object) == nil && object.Kind == kind
}
