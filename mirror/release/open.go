package release

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/relmirror/relmirror/mirror/media"
	"github.com/relmirror/relmirror/mirror/release/internal/outdir"
	"github.com/relmirror/relmirror/mirror/release/internal/output"
	"github.com/relmirror/relmirror/mirror/release/internal/record"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/payload"
)

// open reads whatever a [Lock] may name.
func (s *session) open(ctx context.Context, name string) (storedRelease, error) {
	if name == "" {
		return storedRelease{}, report.Usagef("an empty name was given for a lock: give a lock.json, media or a release record")
	}
	info, err := os.Stat(name)
	// A name is taken for a record only if it has its host and a tag or digest, so that a mistyped path is not.
	if ref, notRef := payload.ParseRef(name); err != nil && notRef == nil && strings.EqualFold(ref.String(), name) {
		return s.openRecord(ctx, ref)
	}
	if err == nil && info.IsDir() {
		return s.openDir(name)
	}
	return s.openFile(name)
}

func (s *session) openLocks(ctx context.Context, names ...Lock) (locks []*payload.Lock, err error) {
	for _, name := range names {
		stored, err := s.open(ctx, string(name))
		if err != nil {
			return nil, err
		}
		locks = append(locks, stored.lock)
	}
	return locks, nil
}

func (s *session) openRecord(ctx context.Context, ref payload.Ref) (storedRelease, error) {
	stored := storedRelease{name: ref.String(), trusted: true}
	client, err := s.client()
	if err != nil {
		return stored, err
	}
	rec, err := record.Open(ctx, client, ref)
	if at, ok := record.MirrorOf(ref.Repo); ok && errors.Is(err, payload.ErrNotFound) {
		return stored, payload.Problem{Severity: payload.Failure, Code: payload.CodeNotFound, Err: err,
			Message: fmt.Sprintf("there is no release record %s", ref), Hint: listHint(at)}
	}
	if err == nil {
		stored.lock, err = rec.ReadLock(ctx, client)
	}
	if err == nil {
		stored.sources, err = rec.ReadSources(ctx, client)
	}
	if err != nil {
		return stored, report.Unreadable(err)
	}
	return stored, nil
}

func listHint(m payload.Mirror) string {
	return "to list the release records, run: relmirror releases --to " + m.String()
}

// openDir reads media, or the output of a sync.
func (s *session) openDir(dir string) (storedRelease, error) {
	m, err := media.Open([]string{dir}, media.OpenOptions{Limits: s.env.Limits})
	if out := outdir.Dir(dir); errors.Is(err, media.ErrNotMedia) && out.IsOutput() {
		return s.openFile(out.Join(output.LockName))
	}
	if err != nil {
		return storedRelease{}, err
	}
	return storedRelease{name: dir, lock: m.Lock(), sources: m.Sources()}, m.Close()
}

func (s *session) openFile(name string) (storedRelease, error) {
	stored := storedRelease{name: name}
	data, err := s.files.Read(name)
	if err == nil {
		stored.lock, err = decodeLock(data, s.env.Limits.FileSize)
	}
	if err != nil {
		return stored, report.Unreadable(fmt.Errorf("%s: %w", name, err))
	}
	return stored, nil
}

// decodeLock also takes a gzipped lock, which is how a large one fits in a ConfigMap.
func decodeLock(data []byte, limit int64) (*payload.Lock, error) {
	if !bytes.HasPrefix(data, []byte{0x1f, 0x8b}) {
		return payload.DecodeLock(data)
	}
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
