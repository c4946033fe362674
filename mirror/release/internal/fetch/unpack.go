package fetch

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"path"

	"github.com/relmirror/relmirror/mirror/internal/tarball"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/payload"
)

// Unpack returns the regular files of a download that is a gzipped tar archive.
func (d Download) Unpack(limits payload.Limits) (files []payload.Document, err error) {
	unzipped, err := gzip.NewReader(bytes.NewReader(d.Data))
	if err != nil {
		return nil, fmt.Errorf("%s is not a gzipped archive: %w", d.Request, err)
	}
	limit := limits.OrDefault().DecodedSize
	bounded := &io.LimitedReader{R: unzipped, N: limit}
	err = tarball.Walk(bounded, func(entry *tar.Header, content io.Reader) error {
		if entry.Typeflag != tar.TypeReg {
			return nil
		}
		data, err := io.ReadAll(content)
		files = append(files, payload.Document{Path: path.Join("/", entry.Name)[1:], Data: data})
		return err
	})
	switch {
	case bounded.N == 0:
		return nil, report.OverLimit(fmt.Sprintf("%s unpacks to more than the limit of %d bytes", d.Request, limit), "raise it with --max-decoded-size")
	case err != nil:
		return nil, fmt.Errorf("unpacking %s: %w", d.Request, err)
	}
	return files, nil
}
