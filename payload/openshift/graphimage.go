package openshift

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/internal/layers"
)

// The update service runs the image as an init container, which copies the data from graphDataDir to a shared volume.
const (
	graphDataDir = "var/lib/cincinnati-graph-data"
	graphCommand = "exec cp -rp /" + graphDataDir + "/* /var/lib/cincinnati/graph-data"

	maxGraphDataSize = 256 << 20
)

// GraphImage builds the image from which the OpenShift Update Service reads the update graph, under the name source:
// each platform of base, with the files of data on top. data is the gzipped tar archive that Red Hat publishes.
//
// The digest depends on base and on the files' names and contents, and not on their order, times or owners. The
// artifact's UpstreamDigest is that of base, whose repository has its other layers.
func GraphImage(ctx context.Context, r payload.Reader, source, base payload.Ref, data []byte) (*payload.Artifact, error) {
	files, err := readGraphData(data)
	if err != nil {
		return nil, fmt.Errorf("the graph data: %w", err)
	}
	layer, err := graphLayer(files)
	if err != nil {
		return nil, err
	}
	root, err := layers.Open(ctx, r, base)
	if err != nil {
		return nil, layers.Problem(payload.Image{Source: base}, err)
	}
	artifact, err := layers.Append(ctx, source, root, layers.Addition{
		Layers: []layers.Layer{layer}, CreatedBy: "relmirror: add the update graph data",
		Commands: func(*layers.Config) (map[string][]string, error) {
			return map[string][]string{"Entrypoint": nil, "Cmd": {"/bin/bash", "-c", graphCommand}}, nil
		},
	})
	if err != nil {
		return nil, layers.Problem(payload.Image{Source: base}, err)
	}
	artifact.UpstreamDigest = root.Digest
	return artifact, nil
}

// A graphFile is a file, a directory or a symbolic link of the graph data.
type graphFile struct {
	header  tar.Header
	content []byte
}

// readGraphData returns the archive's entries by their paths in the image, with every directory above them.
func readGraphData(data []byte) (map[string]graphFile, error) {
	unzipped, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("it is not a gzipped tar archive: %w", err)
	}
	files, archive, size := map[string]graphFile{}, tar.NewReader(unzipped), int64(0)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if size += header.Size + 512; header.Size > maxGraphDataSize || size > maxGraphDataSize {
			return nil, fmt.Errorf("it unpacks to more than %d bytes", maxGraphDataSize)
		}
		if err := addGraphFile(files, header, archive); err != nil {
			return nil, fmt.Errorf("%s: %w", header.Name, err)
		}
	}
	// The checksum is at the end, after what the tar reader needs.
	if _, err := io.Copy(io.Discard, io.LimitReader(unzipped, maxGraphDataSize)); err != nil {
		return nil, err
	}
	if _, ok := files[graphDataDir+"/channels"]; !ok {
		return nil, errors.New("it has no channels folder at its top, so the update service would offer no update")
	}
	return files, nil
}

func addGraphFile(files map[string]graphFile, from *tar.Header, content io.Reader) (err error) {
	name := path.Join(graphDataDir, layers.Clean(from.Name))
	file := graphFile{header: tar.Header{Typeflag: from.Typeflag, Name: name, Mode: 0o644, Linkname: from.Linkname}}
	switch from.Typeflag {
	case tar.TypeDir, tar.TypeXGlobalHeader:
		return nil
	case tar.TypeReg, tar.TypeSymlink:
		file.content, err = io.ReadAll(content)
	default:
		return errors.New("it is neither a file, a folder nor a symbolic link")
	}
	files[name] = file
	for dir := path.Dir(name); dir != path.Dir(graphDataDir); dir = path.Dir(dir) {
		files[dir] = graphFile{header: tar.Header{Typeflag: tar.TypeDir, Name: dir + "/", Mode: 0o755}}
	}
	return err
}

func graphLayer(files map[string]graphFile) (layers.Layer, error) {
	var zipped bytes.Buffer
	compressor, diffID := gzip.NewWriter(&zipped), digest.Canonical.Digester()
	archive := tar.NewWriter(io.MultiWriter(compressor, diffID.Hash()))
	for _, name := range slices.Sorted(maps.Keys(files)) {
		file := files[name]
		file.header.Size, file.header.ModTime = int64(len(file.content)), time.Unix(0, 0)
		if err := archive.WriteHeader(&file.header); err != nil {
			return layers.Layer{}, err
		}
		if _, err := archive.Write(file.content); err != nil {
			return layers.Layer{}, err
		}
	}
	err := cmp.Or(archive.Close(), compressor.Close())
	content := io.NewSectionReader(bytes.NewReader(zipped.Bytes()), 0, int64(zipped.Len()))
	return layers.Layer{Content: content, Digest: digest.FromBytes(zipped.Bytes()), DiffID: diffID.Digest()}, err
}
