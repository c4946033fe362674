// Package tarball reads tar archives.
package tarball

import (
	"archive/tar"
	"errors"
	"io"
)

// Walk calls visit for each entry of an uncompressed archive, until one fails. The caller bounds the archive's size.
func Walk(archive io.Reader, visit func(entry *tar.Header, content io.Reader) error) error {
	for entries := tar.NewReader(archive); ; {
		entry, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = visit(entry, entries)
		}
		if err != nil {
			return err
		}
	}
}
