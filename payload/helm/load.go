package helm

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/ignore"

	"github.com/relmirror/relmirror/payload"
)

const chartFile = "Chart.yaml"

// IsChart reports whether path is a directory with a Chart.yaml, or a packaged chart under any name.
func IsChart(path string) bool {
	if isFile(filepath.Join(path, chartFile)) {
		return true
	}
	if !isFile(path) { // Reading from a pipe would consume it.
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return holdsChart(file)
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func holdsChart(r io.Reader) bool {
	const helmsLimit = 100 << 20 // Helm loads no chart that unpacks to more.
	unzipped, err := gzip.NewReader(r)
	if err != nil {
		return false
	}
	entries := tar.NewReader(io.LimitReader(unzipped, helmsLimit))
	for {
		entry, err := entries.Next()
		if err != nil {
			return false
		}
		if _, name, _ := strings.Cut(strings.ReplaceAll(entry.Name, `\`, "/"), "/"); name == chartFile {
			return true
		}
	}
}

// Load reads the chart at path. An archive is kept as it is. A directory is packaged, without the files
// that its .helmignore names, so that the same files give the same bytes on any machine.
// The chart's Source is under [payload.LocalHost].
func Load(ctx context.Context, path string, limits payload.Limits) (payload.Chart, error) {
	return LoadWithout(ctx, path, limits, func(string) bool { return false })
}

// LoadWithout is [Load], and also leaves out each file of a directory for whose path skip returns true.
func LoadWithout(ctx context.Context, path string, limits payload.Limits, skip func(file string) bool) (payload.Chart, error) {
	if err := ctx.Err(); err != nil {
		return payload.Chart{}, err
	}
	place, limit := filepath.ToSlash(path), limits.OrDefault().FileSize
	archive, err := readChart(path, limit, skip)
	if err != nil {
		return payload.Chart{}, badInput(place, err, "")
	}
	if int64(len(archive)) > limit {
		return payload.Chart{}, tooLarge(place, limit)
	}
	return fromArchive(place, archive)
}

// LoadFiles is [Load] for the files of a chart's directory, with paths from that directory. place names it in errors.
func LoadFiles(place string, files []payload.Document) (payload.Chart, error) {
	rules := ignore.Empty()
	if i := slices.IndexFunc(files, func(f payload.Document) bool { return f.Path == ignore.HelmIgnore }); i >= 0 {
		var err error
		if rules, err = ignore.Parse(bytes.NewReader(files[i].Data)); err != nil {
			return payload.Chart{}, badInput(place, err, "")
		}
	}
	rules.AddDefaults()
	var kept []*archive.BufferedFile
	for _, f := range files {
		if !isIgnored(rules, f.Path, tar.TypeReg) {
			kept = append(kept, &archive.BufferedFile{Name: f.Path, Data: bytes.TrimPrefix(f.Data, []byte("\ufeff"))})
		}
	}
	loaded, err := loader.LoadFiles(kept)
	if err != nil {
		return payload.Chart{}, badInput(place, err, "")
	}
	packed, err := pack(loaded)
	if err != nil {
		return payload.Chart{}, err
	}
	return fromArchive(place, packed)
}

// isIgnored reports whether rules leave out a file, or a directory above it.
func isIgnored(rules *ignore.Rules, name string, kind byte) bool {
	info := (&tar.Header{Name: name, Typeflag: kind}).FileInfo()
	return name != "." && (rules.Ignore(name, info) || isIgnored(rules, path.Dir(name), tar.TypeDir))
}

func readChart(path string, limit int64, skip func(string) bool) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		loaded, err := loader.LoadDir(path)
		if err != nil {
			return nil, err
		}
		loaded.Raw = slices.DeleteFunc(loaded.Raw, func(f *common.File) bool { return skip(filepath.Join(path, f.Name)) })
		return pack(loaded)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit+1))
}

// pack archives a chart's files as they were read, with no times, owners or modes of their own.
func pack(c *chart.Chart) ([]byte, error) {
	files := slices.SortedFunc(slices.Values(c.Raw), func(a, b *common.File) int { return strings.Compare(a.Name, b.Name) })
	var buf bytes.Buffer
	zipped := gzip.NewWriter(&buf)
	entries := tar.NewWriter(zipped)
	for _, file := range files {
		header := &tar.Header{Name: c.Name() + "/" + file.Name, Mode: 0o644, Size: int64(len(file.Data))}
		if err := entries.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := entries.Write(file.Data); err != nil {
			return nil, err
		}
	}
	if err := entries.Close(); err != nil {
		return nil, err
	}
	err := zipped.Close()
	return buf.Bytes(), err
}

var notInRepoName = regexp.MustCompile(`[^a-z0-9]+`)

// fromArchive checks that archive can be installed, and names it as a chart with no upstream name.
func fromArchive(place string, archive []byte) (payload.Chart, error) {
	loaded, err := unpack(place, archive)
	if err != nil {
		return payload.Chart{}, err
	}
	name := strings.ToLower(loaded.Name())
	if _, err := payload.ParseRepo(payload.LocalHost + "/" + name); err != nil {
		name = strings.Trim(notInRepoName.ReplaceAllString(name, "-"), "-")
	}
	source, err := payload.ParseRef(payload.LocalHost + "/charts/" + name + ":" + tagOf(loaded.Metadata.Version))
	if err != nil {
		return payload.Chart{}, badInput(place, err, "give the chart a name of letters, digits and hyphens in Chart.yaml")
	}
	return payload.Chart{Name: name, Source: source, Archive: archive}, nil
}

// tagOf spells a version as Helm does in a registry, where a tag cannot hold "+".
func tagOf(version string) string { return strings.ReplaceAll(version, "+", "_") }

func unpack(place string, archive []byte) (*chart.Chart, error) {
	loaded, err := loader.LoadArchive(bytes.NewReader(archive))
	if err != nil {
		return nil, badInput(place, fmt.Errorf("not a readable Helm chart: %w", err), "")
	}
	var missing []string
	for _, dependency := range loaded.Metadata.Dependencies {
		if !slices.ContainsFunc(loaded.Dependencies(), func(c *chart.Chart) bool { return c.Name() == dependency.Name }) {
			missing = append(missing, dependency.Name)
		}
	}
	if len(missing) > 0 {
		return nil, badInput(place, fmt.Errorf("charts/ lacks dependencies that Chart.yaml names: %s", strings.Join(missing, ", ")),
			`run "helm dependency build" in the chart's directory, or name the published chart with --chart`)
	}
	return loaded, nil
}

func badInput(place string, cause error, hint string) payload.Problem {
	return payload.Problem{
		Severity: payload.BadInput, Code: payload.CodeUnreadable, Origins: []payload.Origin{{File: place}},
		Message: cause.Error(), Hint: hint, Err: cause,
	}
}

func tooLarge(place string, limit int64) payload.Problem {
	problem := badInput(place, fmt.Errorf("larger than the limit of %d bytes", limit), "raise it with --max-file-size")
	problem.Code = payload.CodeLimit
	return problem
}
