package rewrite

import (
	"slices"
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/rewrite/internal/emit"
)

// Codes of the problems that [Config] reports, beside [payload.CodeUpstream] and [payload.CodeCollision].
const (
	CodeFormatOmitted payload.Code = emit.CodeOmitted  // a format that would be wrong was left out
	CodeFallback      payload.Code = emit.CodeFallback // a format cannot forbid falling back to upstream
	CodeNodeSetup     payload.Code = emit.CodeSetup    // nodes need something that no emitted file gives them
	// CodeOpenShiftInstaller says what was chosen, such as the fallback policy, to agree with the mirror sets that
	// a cluster gets from its installer or from oc-mirror.
	CodeOpenShiftInstaller payload.Code = emit.CodeInstaller
)

// ConfigOptions describe how nodes reach the mirror. The zero value means TLS with the nodes' own roots,
// and no fallback.
type ConfigOptions struct {
	// CA is the mirror's certificate authority, as PEM. Only its certificates are carried, never a key.
	CA []byte
	// PlainHTTP says that the mirror has no TLS.
	PlainHTTP bool
	// AllowFallback lets nodes try upstream for what the mirror lacks. OpenShift's formats always do if a
	// lock has a release before 4.21, whose installer cannot forbid it.
	AllowFallback bool
	// Nodes limits the files and the notes to these kinds of node; the default is all. The objects for mirrored
	// catalogs, OpenShift releases and Crossplane packages are written in any case.
	Nodes []payload.NodeType
}

// Config returns mapping.txt and everything under config/, sorted by path relative to the output folder.
//
// The first lock is this run's. The others, newest first and of any owner, are further releases that the
// configuration must also cover; mapping.txt and the findings concern the first alone. Every lock needs a
// placement, and its images may be unresolved. With a problem of bad input there are no documents.
func Config(locks []*payload.Lock, opts ConfigOptions) ([]payload.Document, payload.Problems) {
	docs, problems := emit.All(locks, emit.Options(opts))
	slices.SortFunc(docs, func(a, b payload.Document) int { return strings.Compare(a.Path, b.Path) })
	return docs, problems
}
