package source

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/relmirror/relmirror/mirror/internal/lists"
	"github.com/relmirror/relmirror/mirror/release/internal/checkout"
	"github.com/relmirror/relmirror/mirror/release/internal/fetch"
	"github.com/relmirror/relmirror/payload"
)

// A Repo is all that following read. Following it again gives the same release, with no disk and no network.
// Its JSON is a stored format.
type Repo struct {
	checkout.Tree
	Downloads []fetch.Download `json:"downloads,omitempty"`
	// Charts has the folder of each chart that no holder installs, by its name.
	Charts map[string]string `json:"charts,omitempty"`
	// Overrides are the options that were given for followed charts.
	Overrides []Override `json:"sites,omitempty"`

	// neverFollowed is set for a release that was stored without any of this.
	neverFollowed bool
}

// Source returns the source that yields the files which the user named.
func (r *Repo) Source() Known {
	files := byPath(r.Files)
	var known Known
	for _, s := range r.Sources {
		f := File{Document: files[s.File], InRepository: "/" + s.File, Root: "/" + s.Root}
		f.Path = s.Path
		known.Files = append(known.Files, f)
	}
	return known
}

// The files of [payload.Sources.Followed], beside those of the tree.
const (
	indexName    = "index.json"
	downloadsDir = "downloads/"
)

// An index is a Repo as it is stored.
type index struct {
	Repo
	// Content has the digest of each download's data, which names its file.
	Content []digest.Digest `json:"content,omitempty"`
}

func overrideFile(override, file int) string { return fmt.Sprintf("values/%d/%d", override, file) }

func downloadFile(content digest.Digest) string {
	return downloadsDir + strings.TrimPrefix(content.String(), "sha256:")
}

// encode returns the files that store r. Those that are among documents already are left out.
func (r *Repo) encode(documents []payload.Document) []payload.Document {
	stored := index{Repo: *r}
	stored.Tree = r.Escaped()
	inDocuments, paths := map[string]bool{}, byPath(documents)
	for _, s := range r.Sources {
		_, isDocument := paths[s.Path]
		inDocuments[s.File] = inDocuments[s.File] || isDocument
	}
	files := slices.DeleteFunc(slices.Clone(r.Files), func(f payload.Document) bool { return inDocuments[f.Path] })
	for _, d := range r.Downloads {
		content := digest.FromBytes(d.Data)
		if !slices.Contains(stored.Content, content) {
			files = append(files, payload.Document{Path: downloadFile(content), Data: d.Data})
		}
		stored.Content = append(stored.Content, content)
	}
	for i, override := range r.Overrides {
		for j, values := range override.Values {
			files = append(files, payload.Document{Path: overrideFile(i, j), Data: values.Data})
		}
	}
	data, _ := json.MarshalIndent(stored, "", "  ") // It holds nothing that cannot be encoded.
	return append([]payload.Document{{Path: indexName, Data: data}}, files...)
}

func byPath(docs []payload.Document) map[string]payload.Document {
	return lists.Index(docs, func(doc payload.Document) string { return doc.Path })
}

// StoredRepo returns what stored sources hold for following.
func StoredRepo(sources *payload.Sources) (*Repo, error) {
	if sources == nil || len(sources.Followed) == 0 {
		return &Repo{neverFollowed: true}, nil
	}
	files := byPath(sources.Followed)
	var stored index
	if err := json.Unmarshal(files[indexName].Data, &stored); err != nil {
		return nil, fmt.Errorf("damaged sources archive: %s: %w", indexName, err)
	}
	stored.Tree = stored.Unescaped()
	if lacking := stored.fill(files, byPath(sources.Documents)); lacking != "" {
		return nil, fmt.Errorf("damaged sources archive: it lacks %s", lacking)
	}
	return &stored.Repo, nil
}

// FollowedFiles returns every file that sources hold for following, under the name that the user knows: its path in
// the repository, or the request that downloaded it. A file that the index does not explain keeps its stored name.
func FollowedFiles(sources *payload.Sources) (files []payload.Document) {
	var stored index
	_ = json.Unmarshal(byPath(sources.Followed)[indexName].Data, &stored) // Without an index, no file is explained.
	names := map[string][]string{}
	for i, content := range stored.Content[:min(len(stored.Content), len(stored.Downloads))] {
		names[downloadFile(content)] = append(names[downloadFile(content)], stored.Downloads[i].Request)
	}
	for i, override := range stored.Overrides {
		for j, values := range override.Values {
			names[overrideFile(i, j)] = []string{values.Path}
		}
	}
	for _, f := range sources.Followed {
		if names[f.Path] == nil && f.Path != indexName {
			names[f.Path] = []string{originPath(f.Path)}
		}
		for _, name := range names[f.Path] {
			files = append(files, payload.Document{Path: name, Data: f.Data})
		}
	}
	return files
}

// fill gives the index its content, and returns the name of a file that is not there, if there is one.
func (x *index) fill(files, documents map[string]payload.Document) (lacking string) {
	get := func(name string) []byte {
		if _, found := files[name]; !found {
			lacking = cmp.Or(lacking, name)
		}
		return files[name].Data
	}
	for _, s := range x.Sources {
		if doc, isDocument := documents[s.Path]; isDocument && isInTree(s.File) {
			doc.Path = s.File
			files[s.File] = doc
		}
		get(s.File)
	}
	for name, f := range files {
		if isInTree(name) {
			x.Files = append(x.Files, f)
		}
	}
	slices.SortFunc(x.Files, func(a, b payload.Document) int { return cmp.Compare(a.Path, b.Path) })
	if len(x.Content) != len(x.Downloads) {
		return downloadsDir
	}
	for i, content := range x.Content {
		x.Downloads[i].Data = get(downloadFile(content))
	}
	for i, override := range x.Overrides {
		for j := range override.Values {
			override.Values[j].Data = get(overrideFile(i, j))
		}
	}
	return lacking
}

// isInTree keeps a hostile archive from putting a file anywhere else in the output.
func isInTree(name string) bool {
	top, _, below := strings.Cut(name, "/")
	return below && name == path.Clean(name) && (top == checkout.TreeDir || top == checkout.ReposDir)
}

// Followed reports whether the release was stored with what following needs.
func (r *Repo) Followed() bool { return !r.neverFollowed }

// warnOfNeverFollowed says what a release lacks that was stored before its holders could be followed. It installs
// as it did then.
func warnOfNeverFollowed(followed []Yield) (y Yield) {
	for _, p := range Join(followed...).Problems {
		if p.Code == CodeNotFollowed {
			p.Severity, p.Hint = payload.Warning, "the relmirror that stored this release did not follow such objects: pack or publish it again to get their charts and images"
			y.Report(p)
		}
	}
	return y
}
