package secrets

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror/internal/lists"
	"github.com/relmirror/relmirror/mirror/internal/tarball"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan"
)

// templateSuffix makes the scanner read a chart's template as one, even if it happens to be valid YAML.
const templateSuffix = ".gotmpl"

// Find returns each place where sources plainly hold a secret, with what it is in Why. It reads all that media
// and records store: files, Kustomize builds (under "rendered/"), and the content and values of charts (under "charts/").
func Find(ctx context.Context, sources *payload.Sources, limits payload.Limits) ([]payload.Origin, error) {
	docs := slices.Clone(sources.Documents)
	for _, build := range sources.Builds {
		docs = append(docs, payload.Document{Path: "rendered/" + build.Path, Data: build.Data})
	}
	var found []payload.Origin
	for _, chart := range sources.Charts {
		dir := "charts/" + chart.Name
		files, err := (&unpacker{remaining: limits.OrDefault().DecodedSize}).chart(dir, chart.Archive)
		if err != nil {
			return nil, fmt.Errorf("looking for secrets in %s: %w", dir, err)
		}
		docs = slices.Concat(docs, files, chart.Values)
		found = append(found, inValues(dir, chart)...)
	}
	result, err := scan.Scan(ctx, docs, scan.Options{Limits: limits})
	if err != nil {
		return nil, err
	}
	for _, at := range result.Secrets() {
		if strings.HasPrefix(at.File, "charts/") {
			at.File = strings.TrimSuffix(at.File, templateSuffix)
		}
		at.Why = cmp.Or(at.Why, "a Secret's data")
		found = append(found, at)
	}
	return distinct(found), nil
}

// distinct keeps one place for each kind of secret in a file, and for each Secret.
func distinct(places []payload.Origin) []payload.Origin {
	return lists.Distinct(places, func(at payload.Origin) payload.Origin {
		key := payload.Origin{File: at.File, Why: at.Why}
		if strings.HasPrefix(at.Object, "Secret") {
			key.Object = at.Object
		}
		return key
	})
}

var secretSetting = regexp.MustCompile(`(?im)^[^#\n]*(password|passphrase|token|(api|access|secret)_?key)"?[ \t]*[:=][ \t]*["']?[^\s"'#{,]`)

// inValues finds secrets in the user's values by their keys, such as password. A chart's own defaults are public,
// so they are not searched in this way.
func inValues(dir string, chart payload.Chart) (found []payload.Origin) {
	const what = "a password or token in a chart's values"
	for _, values := range chart.Values {
		if secretSetting.Match(payload.Text(values.Data)) {
			found = append(found, payload.Origin{File: values.Path, Why: what})
		}
	}
	if slices.ContainsFunc(chart.Set, secretSetting.MatchString) {
		found = append(found, payload.Origin{File: dir, Why: what})
	}
	return found
}

// An unpacker reads a packaged chart and the charts inside it.
type unpacker struct {
	// remaining is how many more bytes may be unpacked.
	remaining int64
}

func (u *unpacker) chart(dir string, archive []byte) (files []payload.Document, err error) {
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return nil, err
	}
	err = tarball.Walk(unzipped, func(entry *tar.Header, content io.Reader) error {
		if u.remaining -= entry.Size; u.remaining < 0 {
			return errors.New("it unpacks to more than the limit: raise that with --max-decoded-size")
		}
		data, err := io.ReadAll(content)
		if err != nil {
			return err
		}
		_, name, _ := strings.Cut(entry.Name, "/") // The first folder is the chart's own name.
		files = append(files, u.file(path.Join(dir, name), data)...)
		return nil
	})
	return files, err
}

func (u *unpacker) file(name string, data []byte) []payload.Document {
	if path.Ext(name) == ".tgz" {
		// Helm has read each real subchart, so an archive that does not unpack is some other file.
		if files, err := u.chart(name, data); err == nil {
			return files
		}
	}
	if strings.Contains(name, "/templates/") && bytes.Contains(data, []byte("{{")) {
		name += templateSuffix
	}
	return []payload.Document{{Path: name, Data: data}}
}

// Problems describes what [Find] found. fate says what would become of each secret.
func Problems(found []payload.Origin, severity payload.Severity, fate, hint string) (problems payload.Problems) {
	for _, where := range found {
		problems = append(problems, payload.Problem{
			Severity: severity, Code: report.CodeSecret, Origins: []payload.Origin{where}, Message: where.Why + " " + fate, Hint: hint,
		})
	}
	return problems
}
