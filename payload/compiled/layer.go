package compiled

import (
	"bufio"
	"bytes"
	"context"
	"debug/elf"
	"io"
	"path"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/internal/layers"
	"github.com/relmirror/relmirror/payload/scan"
)

// A larger manifest is searched as plain bytes, so that memory stays bounded.
const maxManifestSize = 4 << 20

var (
	manifestTypes = []string{".yaml", ".yml", ".json"}
	textTypes     = []string{".tmpl", ".tpl", ".template", ".gotmpl", ".j2", ".toml", ".conf", ".env", ".properties", ".py", ".sh"}
	// These directories hold documentation and build records, which nothing executes.
	proseDirs = []string{"usr/share/doc/", "usr/share/man/", "usr/share/licenses/", "usr/share/buildinfo/", "root/buildinfo/"}
)

// A hit is a possible reference in a file. One of exact, hostless, candidate and base is set.
type hit struct {
	file string
	line int
	// exact is what a manifest names, and hostless a string of a program that may name an image on Docker Hub.
	exact, hostless payload.Ref
	candidate       candidate
	base            base
	// uses is how many places in a Go program refer to the string.
	uses int
}

func (h hit) in(image payload.Ref) occurrence {
	why := "a file in another image names it"
	if !h.hostless.IsZero() {
		why = "a program in another image names it without a host, and Docker Hub has it"
	}
	return occurrence{hit: h, image: image, origin: payload.Origin{
		File: layers.FileName(image, h.file), Line: h.line, Role: payload.RoleCompiledIn, Guess: true, Why: why,
	}}
}

// A query is what the search of a layer knows beforehand.
type query struct {
	scan  scan.Options
	hosts hosts
	// repos are the repositories that rules know.
	repos []payload.Repo
}

type layerHits struct {
	hits []hit
	mask layers.Mask
}

func searchLayer(ctx context.Context, img layers.Image, layer ocispec.Descriptor, q query) (*layerHits, error) {
	found := &layerHits{}
	if !strings.Contains(layer.MediaType, "tar") {
		return found, nil // An artifact's blob has no files.
	}
	window := bufio.NewReaderSize(nil, windowSize)
	var err error
	found.mask, err = img.WalkLayer(ctx, layer, func(f layers.File) error {
		if !f.Regular() || slices.ContainsFunc(proseDirs, func(dir string) bool { return strings.HasPrefix(f.Path, dir) }) {
			return nil
		}
		window.Reset(f)
		hits, err := searchFile(ctx, f, window, q)
		found.hits = append(found.hits, hits...)
		return err
	})
	return found, err
}

func searchFile(ctx context.Context, f layers.File, content *bufio.Reader, q query) ([]hit, error) {
	extension := path.Ext(f.Path)
	manifest := slices.Contains(manifestTypes, extension)
	if manifest && f.Size <= maxManifestSize {
		data, err := io.ReadAll(content)
		if err != nil {
			return nil, err
		}
		// A file that the scanner refuses is still searched as bytes.
		if found, err := scan.Scan(ctx, []payload.Document{{Path: f.Path, Data: data}}, q.scan); err == nil && found.Problems().Worst() < payload.Failure {
			return exactHits(f.Path, found.Images()), nil
		}
		content.Reset(bytes.NewReader(data))
	}
	magic, _ := content.Peek(4) // A read error comes again below.
	switch isELF := string(magic) == elf.ELFMAG; {
	case isELF && f.Size >= minGoProgramSize:
		return searchProgram(f.Path, content, q)
	case manifest, bytes.HasPrefix(magic, []byte("#!")), slices.Contains(textTypes, extension):
		return textHits(f.Path, content)
	case isELF, f.Mode&0o111 != 0, extension == ".exe":
		return candidateHits(f.Path, content)
	}
	return nil, nil
}

const (
	// configFile stands for an image's configuration among its files.
	configFile   = "(configuration)"
	dockerConfig = "application/vnd.docker.container.image.v1+json"
)

// searchConfig searches the variables and arguments that an image gives its containers by default.
func searchConfig(ctx context.Context, img layers.Image) ([]hit, error) {
	if !slices.Contains([]string{ocispec.MediaTypeImageConfig, dockerConfig}, img.Manifest.Config.MediaType) {
		return nil, nil
	}
	config, err := img.Config(ctx)
	if err != nil {
		return nil, err
	}
	text := strings.Join(slices.Concat(config.Config.Env, config.Config.Entrypoint, config.Config.Cmd), "\n")
	return textHits(configFile, bufio.NewReaderSize(strings.NewReader(text), windowSize))
}

// textHits is candidateHits for text that people wrote, in which nothing is glued to a tag.
func textHits(file string, content *bufio.Reader) ([]hit, error) {
	hits, err := candidateHits(file, content)
	for i := range hits {
		hits[i].candidate.tagEnds = true
	}
	return hits, err
}

func candidateHits(file string, content *bufio.Reader) ([]hit, error) {
	candidates, err := findCandidates(content)
	hits := make([]hit, len(candidates))
	for i, c := range candidates {
		hits[i] = hit{file: file, candidate: c}
	}
	return hits, err
}

func exactHits(file string, images []payload.Image) []hit {
	var hits []hit
	for _, img := range images {
		for _, o := range img.Origins {
			hits = append(hits, hit{file: file, line: o.Line, exact: img.Source})
		}
	}
	return hits
}
