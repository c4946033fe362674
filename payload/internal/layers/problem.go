package layers

import (
	"errors"
	"fmt"
	"io"

	"github.com/relmirror/relmirror/payload"
)

// ErrMalformed marks content that arrived whole and cannot be read, so that trying again will not help.
var ErrMalformed = errors.New("malformed content")

type malformed struct{ error }

func (m malformed) Unwrap() []error { return []error{m.error, ErrMalformed} }

// Malformed marks err as [ErrMalformed] and keeps its text.
func Malformed(err error) error { return malformed{err} }

// Problem describes a failure to read img. A cause that is a problem already keeps its code and hint.
func Problem(img payload.Image, err error) payload.Problem {
	severity := payload.Failure
	if errors.Is(err, ErrMalformed) {
		severity = payload.BadInput
	}
	p := payload.Classify(err, severity, payload.CodeUnreadable)[0]
	p.Image = img.Source.String()
	if len(p.Origins) == 0 {
		p.Origins = img.Origins
	}
	return p
}

// TooLarge is the error for content in an image that passes the limit on one source file.
func TooLarge(what string, limit int64) error {
	return payload.Problem{
		Severity: payload.BadInput, Code: payload.CodeLimit,
		Message: fmt.Sprintf("%s is larger than the limit of %d bytes", what, limit),
		Hint:    "raise the limit with --max-file-size",
	}
}

// A Collector keeps files in memory, up to a limit on their total size.
type Collector struct {
	Limit     int64
	Documents []payload.Document

	size int64
}

// Add reads one file.
func (c *Collector) Add(file File) error {
	if c.size += file.Size; c.size > c.Limit {
		return TooLarge("the directory of "+file.Path, c.Limit)
	}
	data, err := io.ReadAll(file)
	if err != nil {
		return err
	}
	c.Documents = append(c.Documents, payload.Document{Path: file.Path, Data: data})
	return nil
}

// Within returns the origins of files that were found in an image, as "image!/file".
func Within(image payload.Ref, origins []payload.Origin) []payload.Origin {
	within := make([]payload.Origin, len(origins))
	for i, o := range origins {
		o.File = FileName(image, o.File)
		within[i] = o
	}
	return within
}

// FileName names a file in an image, for an origin.
func FileName(image payload.Ref, file string) string { return image.String() + "!/" + file }

// Advisory returns what the scanner said of files in an image as warnings at most: the user cannot edit them.
func Advisory(image payload.Ref, problems payload.Problems) payload.Problems {
	var advisory payload.Problems
	for _, p := range problems {
		p.Severity, p.Origins, p.Hint = min(p.Severity, payload.Warning), Within(image, p.Origins), ""
		advisory = append(advisory, p)
	}
	return advisory
}
