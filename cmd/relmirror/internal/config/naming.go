package config

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/relmirror/relmirror/mirror/release"
	"github.com/relmirror/relmirror/payload"
)

// Naming says what images are called in the mirror.
type Naming = release.Target

// A SourceMirror is a [release.SourceMirror] in the file, or in a flag.
type SourceMirror release.SourceMirror

// UnmarshalText reads "UPSTREAM=HOST[/PATH]".
func (s *SourceMirror) UnmarshalText(text []byte) error {
	upstream, through, ok := strings.Cut(string(text), "=")
	if !ok {
		return fmt.Errorf("%q is not UPSTREAM=HOST[/PATH], such as docker.io=cache.example/hub", text)
	}
	var upstreamErr, mirrorErr error
	s.Upstream, upstreamErr = payload.ParseMirror(upstream)
	s.Mirror, mirrorErr = payload.ParseMirror(through)
	return cmp.Or(upstreamErr, mirrorErr)
}
