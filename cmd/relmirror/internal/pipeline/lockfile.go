package pipeline

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"

	"github.com/dustin/go-humanize"

	"github.com/relmirror/relmirror/payload"
)

var gzipMagic = []byte{0x1f, 0x8b}

// decodeLockFile also takes a gzipped lock, which is how a large one fits in a ConfigMap.
func (r *Run) decodeLockFile(data []byte) (*payload.Lock, error) {
	if !bytes.HasPrefix(data, gzipMagic) {
		return payload.DecodeLock(data)
	}
	limit := r.Limits.Effective().FileSize
	unpacked, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(unpacked, limit+1))
	}
	if err != nil {
		return nil, fmt.Errorf("damaged gzip data: %w", err)
	}
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("unpacks to more than the limit of %s; raise it with --max-file-size", humanize.IBytes(uint64(limit)))
	}
	return payload.DecodeLock(data)
}
