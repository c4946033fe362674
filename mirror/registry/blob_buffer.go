package registry

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/mirror/registry/internal/wire"
	"github.com/relmirror/relmirror/payload"
)

// inMemory is the size up to which Blob holds a blob in memory, and not in a temporary file.
const inMemory = 1 << 20

// Blob returns a blob once all of it has been checked, and fetches it again if the bytes are wrong. If
// they stay wrong, reading ends in [payload.ErrCorrupt]. A large blob waits in a temporary file. Where
// there is no room for that, it is streamed, and has one attempt.
func (c *Client) Blob(ctx context.Context, repo payload.Repo, d ocispec.Descriptor) (io.ReadCloser, error) {
	var buffered io.ReadCloser
	var opened bool
	err := c.wire.Retry(ctx, func(ctx context.Context) error {
		body, err := c.verifiedBlob(ctx, repo, d)
		if opened = err == nil; !opened {
			return wire.Final(err)
		}
		defer body.Close()
		if buffered, err = bufferBlob(body, d.Size); errors.Is(err, payload.ErrCorrupt) {
			return wire.Retryable(err, corruptAttempts)
		}
		return err
	})
	switch {
	case !opened:
		return nil, err
	case errors.As(err, new(*fs.PathError)):
		c.log.DebugContext(ctx, "streaming a blob", "digest", d.Digest, "error", err)
		return c.verifiedBlob(ctx, repo, d)
	case err != nil:
		return io.NopCloser(readerFunc(func([]byte) (int, error) { return 0, err })), nil //nolint:nilerr // Reading returns it.
	}
	return buffered, nil
}

// bufferBlob reads body to its end. A failure of the temporary file is an [*fs.PathError].
func bufferBlob(body io.Reader, size int64) (io.ReadCloser, error) {
	if size <= inMemory {
		data, err := io.ReadAll(body)
		return io.NopCloser(bytes.NewReader(data)), err
	}
	file, err := os.CreateTemp("", "relmirror-blob-")
	if err != nil {
		return nil, err
	}
	// Where an open file can be removed, not even a killed process leaves it behind.
	buffered := &tempFile{SectionReader: io.NewSectionReader(file, 0, size), file: file, named: os.Remove(file.Name()) != nil}
	// The wrapper hides ReadFrom, which would report the download's errors as the file's.
	if _, err := io.Copy(struct{ io.Writer }{file}, body); err != nil {
		buffered.Close()
		return nil, err
	}
	return buffered, nil
}

type tempFile struct {
	*io.SectionReader
	file  *os.File
	named bool
}

func (f *tempFile) Close() error {
	err := f.file.Close()
	if f.named {
		err = errors.Join(err, os.Remove(f.file.Name()))
	}
	return err
}
