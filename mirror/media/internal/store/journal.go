package store

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/internal/disk"
	"github.com/relmirror/relmirror/mirror/media/internal/format"
)

const journalName = format.PartialName + "/journal"

// An entry is one line of the journal, in which an unfinished pack notes its volumes and its progress.
// It is a hint: content is hashed again before anything relies on it.
type entry struct {
	Limit  int64          `json:"limit,omitempty"`
	Volume *format.Volume `json:"volume,omitempty"`
	// Dead is a volume that the new release does not need.
	Dead    *format.Volume `json:"dead,omitempty"`
	Content digest.Digest  `json:"content,omitempty"`
	pending
}

// pending is content that has been given an extent, and is not yet known to be written completely.
type pending struct {
	format.Extent
	Filled int64 `json:"filled"`
}

// readJournal calls visit for each entry. It skips lines that a crash left incomplete.
func readJournal(root *os.Root, visit func(entry)) error {
	f, err := disk.Open(root, journalName, os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer f.Close()
	lines := bufio.NewReader(f)
	for {
		line, _, err := lines.ReadLine()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		var e entry
		if json.Unmarshal(line, &e) == nil {
			visit(e)
		}
	}
}

// UnfinishedLimit returns the volume size of an unfinished pack in root, or zero if there is none in volumes.
func UnfinishedLimit(root *os.Root) (limit int64, err error) {
	err = readJournal(root, func(e entry) {
		if e.Limit >= format.MinVolumeSize {
			limit = e.Limit
		}
	})
	return limit, err
}

// appendJournal appends to the journal. The caller holds the lock.
func (w *VolumeWriter) appendJournal(e entry) (err error) {
	if w.journal == nil {
		if w.journal, err = disk.Open(w.root, journalName, os.O_WRONLY|os.O_CREATE|os.O_APPEND); err != nil {
			return err
		}
		e.Limit = w.table.Limit
	}
	line, err := json.Marshal(e)
	if err != nil {
		return err
	}
	// The line break comes first, in case a crash left the last line incomplete.
	_, err = w.journal.Write(append([]byte{'\n'}, line...))
	return err
}

// applyJournalEntry applies one entry of an earlier run's journal.
func (w *VolumeWriter) applyJournalEntry(e entry) {
	last := w.last()
	switch {
	case e.Dead != nil:
		w.orphans = append(w.orphans, *e.Dead)
	case e.Volume != nil && e.Volume.Number == last.Number && last.Digest == "":
		if e.Volume.Valid() && e.Volume.Size > last.Size {
			w.table.Files[len(w.table.Files)-1].Size = e.Volume.Size
		}
	case e.Volume != nil:
		if e.Volume.Follows(last) {
			e.Volume.Digest = ""
			w.table.Files = append(w.table.Files, *e.Volume)
			w.dirty[e.Volume.Number] = true
		}
	case e.Content.Validate() == nil && e.Valid() && w.table.Covers(e.Extent) && e.Filled >= 0 && e.Filled <= e.Size:
		w.markPending(e.Content, e.pending)
	}
}
