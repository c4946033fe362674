package fetch

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path"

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
	files, err = untar(tar.NewReader(bounded))
	switch {
	case bounded.N == 0:
		return nil, payload.Problem{
			Severity: payload.BadInput, Code: payload.CodeLimit, Hint: "raise it with --max-decoded-size",
			Message: fmt.Sprintf("%s unpacks to more than the limit of %d bytes", d.Request, limit),
		}
	case err != nil:
		return nil, fmt.Errorf("unpacking %s: %w", d.Request, err)
	}
	return files, nil
}

func untar(entries *tar.Reader) (files []payload.Document, _ error) {
	for {
		entry, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		} else if err != nil {
			return nil, err
		}
		if entry.Typeflag != tar.TypeReg {
			continue
		}
		data, err := io.ReadAll(entries)
		if err != nil {
			return nil, err
		}
		files = append(files, payload.Document{Path: path.Join("/", entry.Name)[1:], Data: data})
	}
}
