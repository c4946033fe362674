package packages

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"path"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/internal/manifest"
	"github.com/relmirror/relmirror/mirror/internal/tarball"
	"github.com/relmirror/relmirror/mirror/release/internal/fetch"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
)

// content is one platform of a package. They all have the same files.
type content struct {
	*manifest.Document
	// digest is that of the whole image.
	digest digest.Digest
	reader payload.Reader
	repo   payload.Repo
	limit  int64
}

func open(ctx context.Context, env source.Env, img payload.Image) (*content, error) {
	if env.Offline {
		return nil, fetch.ErrOffline
	}
	remote, err := env.Connect()
	if err != nil {
		return nil, err
	}
	c := &content{reader: env.Pins.Reader(remote.Images), repo: img.Source.Repo, limit: env.Limits.OrDefault().FileSize}
	for ref := img.Source; ; {
		desc, body, err := c.reader.Manifest(ctx, ref)
		if err != nil {
			return nil, err
		}
		if c.Document, err = manifest.Parse(body); err != nil {
			return nil, err
		}
		c.digest = cmp.Or(c.digest, desc.Digest)
		i := slices.IndexFunc(c.Manifests, func(d ocispec.Descriptor) bool { return d.Platform == nil || d.Platform.OS != "unknown" })
		if i < 0 {
			return c, nil
		}
		ref = payload.Ref{Repo: c.repo, Digest: c.Manifests[i].Digest}
	}
}

// files returns the files of a layer that wanted selects. A layer that is no archive is one file, named plain.
func (c *content) files(ctx context.Context, layer ocispec.Descriptor, plain string, wanted func(name string) bool) ([]payload.Document, error) {
	blob, err := c.reader.Blob(ctx, c.repo, layer)
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	stream := bufio.NewReader(blob)
	if magic, _ := stream.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		unzipped, err := gzip.NewReader(stream)
		if err != nil {
			return nil, err
		}
		stream = bufio.NewReader(unzipped)
	}
	collected := collector{left: c.limit}
	const tarMagicEnd = 262
	if head, _ := stream.Peek(tarMagicEnd); bytes.HasSuffix(head, []byte("ustar")) {
		err = collected.addArchive(stream, wanted)
	} else if wanted(plain) {
		err = collected.add(plain, stream)
	}
	if err == nil {
		_, err = io.Copy(io.Discard, blob) // The digest is checked at the end.
	}
	return collected.files, err
}

// A collector keeps files in memory, up to a limit on their total size.
type collector struct {
	files []payload.Document
	left  int64
}

func (c *collector) addArchive(archive io.Reader, wanted func(string) bool) error {
	return tarball.Walk(archive, func(entry *tar.Header, content io.Reader) error {
		if name := path.Clean("/" + entry.Name)[1:]; entry.Typeflag == tar.TypeReg && wanted(name) {
			return c.add(name, content)
		}
		return nil
	})
}

func (c *collector) add(name string, file io.Reader) error {
	data, err := io.ReadAll(io.LimitReader(file, c.left+1))
	if c.left -= int64(len(data)); c.left < 0 {
		return report.OverLimit(fmt.Sprintf("with %s, the package's files are larger than the limit", name), "raise the limit with --max-file-size")
	}
	c.files = append(c.files, payload.Document{Path: name, Data: data})
	return err
}
