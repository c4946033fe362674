package helmfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/mirror/release/internal/source/chart"
)

// A release is an entry of a helmfile's releases.
type release struct {
	*state
	spec object.Value
}

func (r release) Key() string { return r.name + object.Key(r.spec) }

// unsupported are the keys that change what a release installs in a way that is not followed.
var unsupported = []string{
	"inherit", "valuesTemplate", "setTemplate", "valuesPathPrefix", "dependencies", "jsonPatches", "strategicMergePatches", "transformers", "postRenderer",
}

func (r release) Read(ctx context.Context, env source.Env) (y source.Yield, _ error) {
	install := chart.Release{
		Holder: r.spec, Name: r.spec.Get("name").String(), Entry: r.dir, ValuesList: new(r.spec.Get("values")),
		Namespace:   cmp.Or(r.get("namespace").String(), r.spec.Get("namespace").String()),
		KubeVersion: cmp.Or(r.spec.Get("kubeVersion").String(), r.get("kubeVersion").String()),
		APIVersions: r.spec.Get("apiVersions").Strings(),
	}
	for _, api := range r.lists["apiVersions"] {
		install.APIVersions = append(install.APIVersions, api.String())
	}
	err := r.check()
	if err != nil {
		y.Report(source.NotFollowed(r.spec.Origin(), err, templateHint))
		return y, nil
	}
	if install.Values, err = r.values(); err == nil {
		install.Chart, err = r.chart(ctx, env, &y)
	}
	if err != nil {
		y.Report(source.NotFollowed(r.spec.Origin(), err, hintFor(err)))
		return y, nil
	}
	fromVault := slices.ContainsFunc(install.Values, func(l chart.Layer) bool { return strings.Contains(string(l.Value.JSON()), `"ref+`) })
	if len(r.spec.Get("secrets").Items()) > 0 || fromVault {
		y.Report(source.NotFollowed(r.spec.Origin(), errors.New("some of its values are secrets, and may name images or turn on components"),
			`compare its images with those in the output of "helmfile template"`))
	}
	install.Install(ctx, env, &y)
	return y, nil
}

// check returns the reason why only Helmfile can tell what the release installs, if there is one.
func (r release) check() error {
	for _, key := range unsupported {
		if v := r.spec.Get(key); v.String() != "" || len(v.Items()) > 0 {
			return fmt.Errorf("it has %s", key)
		}
	}
	if r.get("chart").Exists() || r.get("defaultInherit").Exists() || r.get("helmDefaults", "postRenderer").String() != "" {
		return errors.New("its helmfile has chart, defaultInherit or a postRenderer for all its releases")
	}
	for _, key := range []string{"name", "namespace", "chart", "version"} {
		if strings.Contains(r.spec.Get(key).String(), "{{") {
			return fmt.Errorf("its %s is a template", key)
		}
	}
	return nil
}

func (r release) values() ([]chart.Layer, error) {
	values, err := r.layers(r.spec.Get("values"), r.spec.Get("missingFileHandler"))
	set, setErr := r.settings(r.spec.Get("set"), false)
	setString, stringErr := r.settings(r.spec.Get("setString"), true)
	return slices.Concat(values, set, setString), cmp.Or(err, setErr, stringErr)
}

// chart returns the release's chart, and adds the editor that points it at the mirror.
func (r release) chart(ctx context.Context, env source.Env, y *source.Yield) (chart.Package, error) {
	address := cmp.Or(r.spec.Get("chart").String(), r.spec.Get("directory").String())
	if address == "" {
		return chart.Package{}, errors.New("it has no chart")
	}
	if strings.Contains(address, "://") {
		return r.atAddress(ctx, env, address, y)
	}
	prefix, name, _ := strings.Cut(address, "/")
	for _, repository := range slices.Backward(r.lists["repositories"]) {
		if repository.Get("name").String() == prefix && name != "" && !r.folder.IsDir(r.path(address)) {
			return r.inRepository(ctx, env, repository, name, y)
		}
	}
	return r.inFolder(ctx, env, address, y)
}

func (r release) inFolder(ctx context.Context, env source.Env, address string, y *source.Yield) (chart.Package, error) {
	_, isDir, err := r.folder.Resolve(r.path(address))
	if errors.Is(err, fs.ErrNotExist) {
		return chart.Package{}, fmt.Errorf("its chart %s is not a local folder, and the helmfile has no repository for it", address)
	}
	if isDir && !r.folder.Has(path.Join(r.path(address), "Chart.yaml")) {
		return chart.Package{}, fmt.Errorf("%s has no Chart.yaml, so Helmfile makes a chart of it; %s", address, templateHint)
	}
	found, err := chart.InFolder(ctx, env, r.folder, r.path(address))
	if found.HasFetchedDependencies() && !r.spec.Get("skipDeps").IsTrue() { // Helmfile would fetch them again.
		y.Edit(func(source.Mirror) []object.Change { return r.spec.Get("skipDeps").Set(true) })
	}
	return found, err
}

// atAddress fetches a chart that is named by an oci:// address or by the URL of its archive.
func (r release) atAddress(ctx context.Context, env source.Env, address string, y *source.Yield) (found chart.Package, err error) {
	switch inRegistry, isOCI := strings.CutPrefix(address, "oci://"); {
	case strings.Contains(address, "::"):
		return found, errors.New("its chart is in another git repository; check that out, and name the chart by its path")
	case isOCI && strings.Contains(path.Base(inRegistry), "@"):
		return found, errors.New("its chart is named by digest; name it by its version, whose digest relmirror's lock then pins")
	case isOCI:
		name, tag, _ := strings.Cut(path.Base(inRegistry), ":")
		found.Download, err = env.Fetch.Chart(ctx, "oci://"+path.Dir(inRegistry), name, cmp.Or(r.spec.Get("version").String(), tag))
	default:
		found.Download, err = env.Fetch.ChartArchive(ctx, address)
	}
	if err == nil {
		r.point(found, y, r.byAddress)
	}
	return found, err
}

func (r release) byAddress(at chart.Address, to source.Mirror) []object.Change {
	return append(r.spec.Get("chart").Set(at.Repository+"/"+at.Name), to.SetPlainHTTP(r.spec.Get("plainHttp"))...)
}

// inRepository fetches a chart of one of the helmfile's repositories. In a registry, its name may have a path.
func (r release) inRepository(ctx context.Context, env source.Env, repository object.Value, name string, y *source.Yield) (found chart.Package, err error) {
	url, below := repository.Get("url").String(), strings.TrimSuffix("/"+path.Dir(name), "/.")
	if strings.Contains(url, "{{") {
		return found, fmt.Errorf("its repository: %w", errTemplated)
	}
	if repository.Get("oci").IsTrue() {
		url = "oci://" + strings.TrimPrefix(url, "oci://")
	}
	version, err := r.version(path.Base(name))
	if err != nil {
		return found, err
	}
	if found.Download, err = env.Fetch.Chart(ctx, strings.TrimRight(url, "/")+below, path.Base(name), version); err != nil {
		return found, err
	}
	r.point(found, y, func(at chart.Address, to source.Mirror) []object.Change {
		registry, fits := strings.CutSuffix(strings.TrimPrefix(at.Repository, "oci://"), below)
		if !fits || at.Name != path.Base(name) {
			return r.byAddress(at, to)
		}
		return slices.Concat(repository.Get("url").Set(registry), repository.Get("oci").Set(true), to.SetPlainHTTP(r.spec.Get("plainHttp")))
	})
	return found, nil
}

// point adds the editor. It also fixes the version, since Helmfile takes no range for a chart in a registry.
func (r release) point(found chart.Package, y *source.Yield, changes func(chart.Address, source.Mirror) []object.Change) {
	exact := found.Version()
	y.Editors = append(y.Editors, found.PointAddressAtMirror(r.spec.Get("chart"), object.Of(exact), func(at chart.Address, to source.Mirror) []object.Change {
		return append(changes(at, to), r.spec.Get("version").Set(exact)...)
	}))
}

// version returns the version of a chart that "helmfile deps" has locked or, if there is no lock, the release's own.
func (r release) version(name string) (string, error) {
	wanted := r.spec.Get("version").String()
	stem := strings.TrimSuffix(path.Base(r.name), ".gotmpl")
	lockFile := cmp.Or(r.get("lockFilePath").String(), strings.TrimSuffix(stem, path.Ext(stem))+".lock")
	doc, err := r.folder.Read(r.path(lockFile))
	if errors.Is(err, fs.ErrNotExist) {
		return wanted, nil
	} else if err != nil {
		return "", err
	}
	lock, err := object.Parse("", doc.Data)
	if err != nil {
		return "", fmt.Errorf("%s is %w", lockFile, err)
	}
	for _, entry := range lock[0].Get("dependencies").Items() {
		if version := entry.Get("version").String(); path.Base(entry.Get("name").String()) == name && chart.Satisfies(version, wanted) {
			return version, nil
		}
	}
	return "", fmt.Errorf(`%s has no version of %s that the release allows; run "helmfile deps"`, lockFile, name)
}
