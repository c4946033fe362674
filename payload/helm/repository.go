package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"

	"github.com/opencontainers/go-digest"
	"go.yaml.in/yaml/v4"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/internal/weburl"
)

// A download reads one chart from the web.
type download struct {
	*Fetcher
	place string // the chart's address, without credentials
}

func (f *Fetcher) fetchFromWeb(ctx context.Context, ref string) (payload.Chart, error) {
	address, err := weburl.Parse(ref)
	if err != nil {
		return payload.Chart{}, badInput("--chart", err, chartForms)
	}
	d := download{Fetcher: f, place: weburl.Public(address)}
	var archive []byte
	if strings.HasSuffix(address.Path, ".tgz") || strings.HasSuffix(address.Path, ".tar.gz") {
		archive, err = d.get(ctx, address)
	} else {
		archive, err = d.throughIndex(ctx, address)
	}
	if err != nil {
		return payload.Chart{}, err
	}
	return fromArchive(d.place, archive)
}

// An indexEntry is one version of a chart in a repository's index.yaml.
type indexEntry struct {
	Version string   `yaml:"version"`
	Digest  string   `yaml:"digest"`
	URLs    []string `yaml:"urls"`
}

func (d download) throughIndex(ctx context.Context, address *url.URL) ([]byte, error) {
	chartPath, version := cutVersion(address.Path)
	dir, name := path.Split(chartPath)
	if name == "" {
		return nil, badInput(d.place, errors.New("the address names no chart"), chartForms)
	}
	index := *address
	index.Path, index.RawPath = dir+"index.yaml", ""
	entry, err := d.find(ctx, &index, name, version)
	if err != nil {
		return nil, err
	}
	location, err := d.locate(&index, entry)
	if err != nil {
		return nil, err
	}
	archive, err := d.get(ctx, location)
	if err != nil {
		return nil, err
	}
	listed := strings.TrimPrefix(entry.Digest, "sha256:")
	if listed != "" && !strings.EqualFold(listed, digest.FromBytes(archive).Encoded()) {
		return nil, fetchFailure(d.place, fmt.Errorf("%s: %w in index.yaml", weburl.Public(location), payload.ErrCorrupt))
	}
	return archive, nil
}

func (d download) find(ctx context.Context, address *url.URL, name, version string) (indexEntry, error) {
	index, err := d.indexes.Do(address.String(), func() (map[string][]indexEntry, error) { return d.readIndex(ctx, address) })
	if _, malformed := errors.AsType[indexError](err); malformed {
		return indexEntry{}, badInput(d.place, err, chartForms)
	} else if err != nil {
		problem := fetchFailure(d.place, err)
		if problem.Code == payload.CodeNotFound {
			problem.Hint = "check the repository's address, and that the chart's name follows it, as in https://REPOSITORY/NAME"
		}
		return indexEntry{}, problem
	}
	entries := index[name]
	if len(entries) == 0 {
		return indexEntry{}, fetchFailure(d.place, fmt.Errorf("chart %q %w in %s", name, payload.ErrNotFound, weburl.Public(address)))
	}
	versions := make([]string, len(entries))
	for i, entry := range entries {
		versions[i] = entry.Version
	}
	best, err := chooseVersion(d.place, versions, version)
	return entries[best], err
}

// An indexError says that a repository served something else than an index.
type indexError struct{ error }

// readIndex returns the versions of each chart.
func (f *Fetcher) readIndex(ctx context.Context, address *url.URL) (map[string][]indexEntry, error) {
	data, err := f.download(ctx, address)
	if err != nil {
		return nil, err
	}
	var index struct {
		Entries map[string][]indexEntry `yaml:"entries"`
	}
	if err := yaml.Unmarshal(data, &index); err != nil {
		return nil, indexError{fmt.Errorf("%s is not the index of a chart repository: %w", weburl.Public(address), err)}
	}
	return index.Entries, nil
}

func (f *Fetcher) download(ctx context.Context, address *url.URL) ([]byte, error) {
	return payload.Download(ctx, f.Web, address.String(), "*/*", f.Limits.OrDefault().FileSize)
}

// locate returns the address of entry's archive. Credentials in the index's address go to its own host only.
func (d download) locate(index *url.URL, entry indexEntry) (*url.URL, error) {
	if len(entry.URLs) == 0 {
		return nil, badInput(d.place, fmt.Errorf("index.yaml gives no address for version %s", entry.Version), "")
	}
	location, err := index.Parse(entry.URLs[0])
	switch {
	case err != nil:
		return nil, badInput(d.place, fmt.Errorf("index.yaml gives no valid address for version %s", entry.Version), "")
	case location.Scheme == "oci":
		return nil, badInput(d.place, errors.New("the Helm repository only links to this chart, which is stored in an OCI registry"), "use --chart "+weburl.Public(location))
	case location.Scheme == index.Scheme && location.Host == index.Host:
		location.User = cmp.Or(location.User, index.User)
		location.RawQuery = cmp.Or(location.RawQuery, index.RawQuery)
	}
	return location, nil
}

func (d download) get(ctx context.Context, address *url.URL) ([]byte, error) {
	data, err := d.archives.Do(address.String(), func() ([]byte, error) { return d.download(ctx, address) })
	if err != nil {
		return nil, fetchFailure(d.place, err)
	}
	return data, nil
}
