package payload

import (
	"archive/tar"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	// sourcesFormat is the newest version of the archive. Version 2 added [Sources.Followed].
	sourcesFormat = 2
	sourcesIndex  = "sources.json"
)

type storedSources struct {
	FormatVersion int `json:"formatVersion"`
	Sources
	// RawPaths has the paths that are not UTF-8, by their document's index in [Sources.documents].
	RawPaths map[int][]byte `json:"rawPaths,omitempty"`
}

// A member is one file of the archive, and the field that holds its bytes.
type member struct {
	name string
	data *[]byte
}

func (s *Sources) members() ([]member, error) {
	var all []member
	var errs []error
	add := func(folder, name string, data *[]byte) {
		if !staysInside(name) {
			errs = append(errs, fmt.Errorf("%q is not a relative path inside its folder", name))
		}
		all = append(all, member{folder + "/" + name, data})
	}
	for i := range s.Documents {
		add("documents", s.Documents[i].Path, &s.Documents[i].Data)
	}
	for i := range s.Builds {
		add("builds", s.Builds[i].Path, &s.Builds[i].Data)
	}
	for i := range s.Followed {
		add("followed", s.Followed[i].Path, &s.Followed[i].Data)
	}
	for i := range s.Charts {
		c := &s.Charts[i]
		add("charts", c.Name+"/chart.tgz", &c.Archive)
		for j := range c.Values {
			add(fmt.Sprintf("charts/%s/values/%d", c.Name, j), c.Values[j].Path, &c.Values[j].Data)
		}
	}
	return all, errors.Join(errs...)
}

// staysInside reports whether name is a clean relative path that cannot leave its folder, on any system.
func staysInside(name string) bool {
	elements := strings.Split(strings.ReplaceAll(name, `\`, "/"), "/")
	return name != "." && fs.ValidPath(inJSON(name)) && filepath.IsLocal(name) && !slices.Contains(elements, "..")
}

// inJSON returns name as a JSON string keeps it, with U+FFFD for each byte that is not UTF-8.
func inJSON(name string) string { return string([]rune(name)) }

// documents returns every document of s.
func (s *Sources) documents() (all []*Document) {
	lists := [][]Document{s.Documents, s.Builds, s.Followed}
	for _, c := range s.Charts {
		lists = append(lists, c.Values)
	}
	for _, list := range lists {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}

// Encode returns the sources as a tar archive: sources.json, then each file as it was read.
// Equal sources give equal bytes.
func (s *Sources) Encode() ([]byte, error) {
	members, err := s.members()
	if err != nil {
		return nil, err
	}
	stored := storedSources{FormatVersion: sourcesFormat, Sources: *s, RawPaths: map[int][]byte{}}
	for i, doc := range s.documents() {
		if !utf8.ValidString(doc.Path) {
			stored.RawPaths[i] = []byte(doc.Path)
		}
	}
	// The oldest version that fits keeps the bytes, by which a published release is recognised.
	if len(s.Followed) == 0 {
		stored.FormatVersion = 1
	}
	index, err := encodeJSON(stored)
	if err != nil {
		return nil, err
	}
	var buf bytes.Buffer
	archive := tar.NewWriter(&buf)
	for _, m := range append([]member{{sourcesIndex, &index}}, members...) {
		if err := archive.WriteHeader(&tar.Header{Name: m.name, Mode: 0o644, Size: int64(len(*m.data))}); err != nil {
			return nil, fmt.Errorf("%s: %w", m.name, err)
		}
		if _, err := archive.Write(*m.data); err != nil {
			return nil, fmt.Errorf("%s: %w", m.name, err)
		}
	}
	err = archive.Close()
	return buf.Bytes(), err
}

// DecodeSources reads what [Sources.Encode] wrote. The archive may be hostile: the result holds
// regular files only, at paths that stay inside the folder that they are written to.
func DecodeSources(data []byte) (*Sources, error) {
	files, err := untar(data)
	if err != nil {
		return nil, fmt.Errorf("damaged sources archive: %w", err)
	}
	if err := checkFormat(files[sourcesIndex], "sources archive", sourcesFormat); err != nil {
		return nil, err
	}
	var stored storedSources
	if err := json.Unmarshal(files[sourcesIndex], &stored); err != nil {
		return nil, fmt.Errorf("damaged sources archive: %w", err)
	}
	for i, doc := range stored.documents() {
		doc.Path = cmp.Or(string(stored.RawPaths[i]), doc.Path)
	}
	members, err := stored.members()
	if err != nil {
		return nil, fmt.Errorf("damaged sources archive: %w", err)
	}
	for _, m := range members {
		content, ok := files[m.name]
		if !ok {
			return nil, fmt.Errorf("damaged sources archive: it lacks %s", m.name)
		}
		*m.data = content
	}
	for _, img := range stored.Images {
		if err := validateTags(img.Tags...); err != nil {
			return nil, fmt.Errorf("damaged sources archive: %s: %w", img.Source, err)
		}
	}
	return &stored.Sources, nil
}

func untar(data []byte) (map[string][]byte, error) {
	files := map[string][]byte{}
	archive := tar.NewReader(bytes.NewReader(data))
	// Sparse members could otherwise expand without bound.
	remaining := int64(len(data))
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		}
		if err != nil {
			return nil, err
		}
		if remaining -= header.Size; header.Typeflag != tar.TypeReg || remaining < 0 {
			return nil, fmt.Errorf("%q is not a whole regular file", header.Name)
		}
		if files[header.Name], err = io.ReadAll(archive); err != nil {
			return nil, fmt.Errorf("%s: %w", header.Name, err)
		}
	}
}
