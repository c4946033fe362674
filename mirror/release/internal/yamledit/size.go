package yamledit

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/relmirror/relmirror/payload"
)

// valueCost is the memory, in bytes, that a key or a value takes while it is followed: it is a node, is decoded, and is copied.
const valueCost = 800

// CheckSize returns a problem with [payload.CodeLimit] if following the document, which is in file, would take more
// memory than limit. It estimates that from the characters which end a key or a value.
func (d Document) CheckSize(file string, limit int64) error {
	values := strings.Count(d.Text, "\n") + strings.Count(d.Text, ",") + strings.Count(d.Text, ": ") + strings.Count(d.Text, `":`)
	if int64(values)*valueCost <= limit {
		return nil
	}
	return payload.Problem{
		Severity: payload.BadInput, Code: payload.CodeLimit, Origins: []payload.Origin{{File: file, Line: d.Line}},
		Message: "parsing this document takes more memory than the limit of " + humanize.IBytes(uint64(limit)),
		Hint:    fmt.Sprintf("raise it with --max-parse-memory, to %d MiB or more", int64(values)*valueCost>>20+1),
	}
}

// CheckSize is [Document.CheckSize] for each document of a file.
func CheckSize(file string, data []byte, limit int64) error {
	if int64(len(data))*valueCost <= limit {
		return nil
	}
	for _, doc := range Split(string(payload.Text(data))) {
		if err := doc.CheckSize(file, limit); err != nil {
			return err
		}
	}
	return nil
}
