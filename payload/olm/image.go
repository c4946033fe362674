package olm

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/internal/layers"
)

// buildImage puts the same layers on top of each platform of a catalog image, whose catalog is in dir.
func buildImage(ctx context.Context, source payload.Ref, root *layers.Root, dir string, added ...layers.Layer) (*payload.Artifact, error) {
	commands := func(config *layers.Config) (map[string][]string, error) {
		if own, err := catalogDir(config); err != nil || own != dir {
			return nil, layers.Malformed(fmt.Errorf("its platform %s keeps no catalog in /%s, as the others do", config.Architecture, dir))
		}
		edited := map[string][]string{}
		for name, args := range map[string][]string{"Entrypoint": config.Config.Entrypoint, "Cmd": config.Config.Cmd} {
			if len(args) > 0 {
				edited[name] = withoutCache(args)
			}
		}
		return edited, nil
	}
	artifact, err := layers.Append(ctx, source, root, layers.Addition{Layers: added, CreatedBy: "relmirror: filter the catalog", Commands: commands})
	if err != nil {
		return nil, err
	}
	artifact.UpstreamDigest = root.Digest
	return artifact, nil
}

var cacheFlags = regexp.MustCompile(`(^|\s+)(--cache-dir[= ]+[^\s;&|]+|--cache-enforce-integrity(=\w+)?)`)

// withoutCache takes the image's cache from opm's arguments, or from a shell command. That cache is of the
// whole catalog, and opm exits when it does not match. Without one, opm builds its own as it starts.
func withoutCache(args []string) []string {
	kept := []string{}
	for i := 0; i < len(args); i++ {
		if args[i] == "--cache-dir" {
			i++
			continue
		}
		if arg := cacheFlags.ReplaceAllString(args[i], ""); arg == args[i] || strings.TrimSpace(arg) != "" {
			kept = append(kept, arg)
		}
	}
	return kept
}
