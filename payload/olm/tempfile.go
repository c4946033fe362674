package olm

import (
	"fmt"
	"io"
	"os"
)

// A tempFile is written at its end, and read in sections.
type tempFile struct {
	file *os.File
	size int64
	// removed is set if the file was unlinked while open, so that it is gone even after a kill. Windows does not allow
	// that.
	removed bool
}

func newTempFile(dir string) (*tempFile, error) {
	file, err := os.CreateTemp(dir, "relmirror-catalog-")
	if err != nil {
		return nil, tempFileError(err)
	}
	return &tempFile{file: file, removed: os.Remove(file.Name()) == nil}, nil
}

func tempFileError(err error) error {
	return fmt.Errorf("cannot keep the catalog on disk; set TMPDIR to a directory with room: %w", err)
}

func (t *tempFile) Write(p []byte) (int, error) {
	n, err := t.file.Write(p)
	if t.size += int64(n); err != nil {
		return n, tempFileError(err)
	}
	return n, nil
}

// since returns what was written after the file had the size start.
func (t *tempFile) since(start int64) *io.SectionReader {
	return io.NewSectionReader(t.file, start, t.size-start)
}

func (t *tempFile) Close() error {
	if err := t.file.Close(); err != nil || t.removed {
		return err
	}
	return os.Remove(t.file.Name())
}
