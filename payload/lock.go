package payload

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/relmirror/relmirror/payload/internal/charset"
)

// lockFormat is the newest version of the lock that this release reads, and the one that it writes.
const lockFormat = 1

// ErrNewerFormat marks a stored file that only a later release can read whole.
var ErrNewerFormat = errors.New("written by a newer relmirror; upgrade to read it")

// A Lock is an inventory whose images are resolved, and optionally their place in one mirror.
type Lock struct {
	Content   Inventory  `json:"content"`
	Placement *Placement `json:"placement,omitempty"`
}

type storedLock struct {
	FormatVersion int `json:"formatVersion"`
	Lock
}

// Encode returns the lock as JSON. Equal locks give equal bytes.
func (l *Lock) Encode() ([]byte, error) {
	return encodeJSON(storedLock{FormatVersion: lockFormat, Lock: *l})
}

func encodeJSON[T any](v T) ([]byte, error) {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	enc.SetIndent("", "  ")
	err := enc.Encode(v)
	return buf.Bytes(), err
}

// DecodeLock reads a lock. Every name, tag and digest in the result is valid, so a lock from
// untrusted media cannot steer a path or a URL.
func DecodeLock(data []byte) (*Lock, error) {
	data = Text(data)
	if err := checkFormat(data, "lock", lockFormat); err != nil {
		return nil, err
	}
	var stored storedLock
	if err := json.Unmarshal(data, &stored); err != nil {
		return nil, fmt.Errorf("damaged lock: %w", atLine(data, err))
	}
	if err := stored.validate(); err != nil {
		return nil, fmt.Errorf("damaged lock: %w", err)
	}
	return &stored.Lock, nil
}

// checkFormat reads the version alone first, since a newer format may not fit today's types.
func checkFormat(data []byte, what string, newest int) error {
	var head struct {
		FormatVersion int `json:"formatVersion"`
	}
	switch err := json.Unmarshal(data, &head); {
	case err != nil:
		return fmt.Errorf("not a relmirror %s: %w", what, cmp.Or(charset.Check(string(data)), atLine(data, err)))
	case head.FormatVersion < 1:
		return fmt.Errorf("not a relmirror %s: it has no formatVersion", what)
	case head.FormatVersion > newest:
		return fmt.Errorf("%s format %d (this version of relmirror reads up to %d): %w", what, head.FormatVersion, newest, ErrNewerFormat)
	}
	return nil
}

// atLine adds the line to an error in decoding data, such as a merge's conflict marker.
func atLine(data []byte, err error) error {
	var offset int64
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset = syntax.Offset
	} else if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		offset, err = mismatch.Offset, fmt.Errorf("%s cannot be a JSON %s", cmp.Or(mismatch.Field, "the whole"), mismatch.Value)
	}
	if offset < 1 || offset > int64(len(data)) {
		return err
	}
	return fmt.Errorf("line %d: %w", 1+bytes.Count(data[:offset-1], []byte("\n")), err)
}

func (l *Lock) validate() error {
	for _, img := range l.Content.Images {
		if err := img.validate(); err != nil {
			return fmt.Errorf("%s: %w", img.Source, err)
		}
	}
	for _, f := range l.Content.Fetched {
		if err := f.Digest.Validate(); err != nil {
			return fmt.Errorf("%s: %w", f.Request, err)
		}
	}
	if l.Placement == nil {
		return nil
	}
	return l.Placement.validate()
}

func (img Image) validate() error {
	switch {
	case img.Source.IsZero():
		return errors.New("an image has no source")
	case len(img.Manifests) == 0 || img.Manifests[0].Digest != img.Digest:
		return errors.New("its first manifest does not have its digest")
	case img.Source.Digest != "" && img.Source.Digest != img.Digest && img.Source.Digest != img.UpstreamDigest:
		return errors.New("its digest is not the one in its name")
	}
	tags := slices.Clone(img.Tags)
	for _, a := range img.Attachments {
		if a.Subject.Validate() != nil || len(a.Manifests) == 0 {
			return errors.New("an attachment lacks its subject or its manifest")
		}
		if a.Tag == "" {
			continue
		}
		// No signature is asked of an attachment, so it must not get a tag that somebody would run.
		if !strings.HasPrefix(a.Tag, a.Subject.Algorithm().String()+"-"+a.Subject.Encoded()+".") {
			return fmt.Errorf("%q is not a tag that cosign gives to an attachment of %s", a.Tag, a.Subject)
		}
		tags = append(tags, a.Tag)
	}
	for m := range img.AllManifests() {
		if err := m.validate(); err != nil {
			return err
		}
	}
	return validateTags(tags...)
}

func (m Manifest) validate() error {
	all := slices.Concat([]ocispec.Descriptor{m.Descriptor}, m.Blobs, m.Foreign)
	for _, child := range m.Children {
		all = append(all, ocispec.Descriptor{Digest: child})
	}
	for _, d := range all {
		if d.Digest.Validate() != nil || d.Size < 0 {
			return fmt.Errorf("%q with size %d is not a valid descriptor", d.Digest, d.Size)
		}
	}
	return nil
}
