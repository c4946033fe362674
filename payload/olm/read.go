package olm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/internal/layers"
	"github.com/relmirror/relmirror/payload/scan"
)

// Codes of the problems that this package reports.
const (
	CodeUnknownName    payload.Code = "not-in-catalog"
	CodeInvalidCatalog payload.Code = "invalid-catalog"
	CodeUnmet          payload.Code = "unmet-dependency"
	CodeDependency     payload.Code = "dependency"
	CodeWidened        payload.Code = "range-widened"
	CodeDefaultChannel payload.Code = "default-channel"
	CodeUndeclared     payload.Code = "undeclared-image"

	codeNarrowed payload.Code = "range-narrowed"
)

const (
	configsLabel  = "operators.operatorframework.io.index.configs.v1"
	databaseLabel = "operators.operatorframework.io.index.database.v1"
	defaultJobs   = 8
)

// Options adjust [Read] and [Rebuild]. The zero value works.
type Options struct {
	// Scan shapes the search of the bundles' manifests. Its limit on a file holds for each object of the catalog.
	Scan scan.Options
	// Jobs is how many bundles are read at once; 8 by default.
	Jobs int
	// TempDir holds the catalog while it is read, and the filtered one until [Result.Close]. The default is the system's.
	TempDir string
	// Origin is where the catalog was named.
	Origin payload.Origin
	// As, if set, is the name under which the mirror serves the catalog, so that one catalog can be filtered in several ways.
	As payload.Ref
	// Earlier are what earlier runs took from this catalog. [Read] keeps an update path from each head that they offered.
	Earlier []payload.Catalog
}

// A Result is the chosen part of one catalog. Close it when its artifact has been copied.
type Result struct {
	Catalog payload.Catalog
	// Images are the catalog image, the bundles, and all that they name.
	Images []payload.Image
	// Artifact is the filtered catalog, to be copied in place of the catalog image.
	// It is nil if the whole catalog was chosen.
	Artifact *payload.Artifact
	// Problems did not stop the reading. A bundle that could not be read is a failure among them.
	Problems payload.Problems

	// layerFile holds the artifact's new layers.
	layerFile *tempFile
	// choice is what [MeetAcross] works on.
	choice *choice
}

// Close removes the temporary file behind the artifact, which cannot be copied afterwards.
func (r *Result) Close() error {
	if r.layerFile == nil {
		return nil
	}
	return r.layerFile.Close()
}

// Read reads the catalog that sel names. The same catalog and selection give the same artifact.
// The error is a [payload.Problem] or [payload.Problems].
func Read(ctx context.Context, r payload.Reader, sel Selection, opts Options) (*Result, error) {
	run := newCatalogReader(r, sel, opts)
	return run.result(run.read(ctx))
}

func newCatalogReader(r payload.Reader, sel Selection, opts Options) *catalogReader {
	origin := opts.Origin
	origin.File, origin.Role = cmp.Or(origin.File, sel.Catalog.String()), payload.RoleCatalog
	run := &catalogReader{reader: r, sel: sel, opts: opts}
	run.image = payload.Image{Source: sel.Catalog, Kind: payload.KindCatalog, Origins: []payload.Origin{origin}}
	run.Catalog = payload.Catalog{Source: sel.Catalog, Name: objectName(sel.Catalog)}
	return run
}

func (run *catalogReader) result(err error) (*Result, error) {
	if err != nil {
		_ = run.Close()
	}
	if many, ok := errors.AsType[payload.Problems](err); ok {
		return nil, many
	}
	if err != nil {
		return nil, layers.Problem(run.image, err)
	}
	if as := run.opts.As; !as.IsZero() && as != run.sel.Catalog {
		run.image.Source, run.image.From = as, run.sel.Catalog
		run.Catalog.Source, run.Catalog.Name = as, objectName(as)
		if run.Artifact != nil {
			run.Artifact.Source = as
		}
	}
	run.Images = payload.Merge([]payload.Image{run.image}, run.Images)
	run.Problems = run.Problems.Sorted()
	return &run.Result, nil
}

// A catalogReader holds the state of one call to Read or Rebuild, and builds its Result.
type catalogReader struct {
	Result
	reader payload.Reader
	sel    Selection
	opts   Options
	image  payload.Image
	spool  *spool
	// skipBundles leaves the bundles' images unread.
	skipBundles bool
	// mu guards Images and Problems while bundles are read.
	mu sync.Mutex
}

func (run *catalogReader) read(ctx context.Context) error {
	for _, pkg := range run.sel.Packages {
		if err := pkg.Validate(); err != nil {
			return layers.Malformed(err)
		}
	}
	root, err := run.open(ctx, run.sel.Catalog)
	if err != nil {
		return err
	}
	defer run.spool.disk.Close()
	ch, err := run.choose(ctx)
	if err != nil {
		return err
	}
	if run.sel.Full && len(run.sel.Packages) == 0 {
		run.image.Digest = root.Digest
		return run.takeChosen(ctx, newFilter(ch), nil)
	}
	run.Catalog.Packages = ch.packages()
	return run.build(ctx, root, newFilter(ch))
}

// open fills run.spool from the image.
func (run *catalogReader) open(ctx context.Context, ref payload.Ref) (*layers.Root, error) {
	root, err := layers.Open(ctx, run.reader, ref)
	if err != nil {
		return nil, err
	}
	config, err := root.Images[0].Config(ctx)
	if err != nil {
		return nil, err
	}
	dir, err := catalogDir(config)
	if err != nil {
		return nil, err
	}
	run.spool, err = newSpool(ctx, root.Images[0], dir, run.opts.TempDir)
	return root, err
}

func catalogDir(config *layers.Config) (string, error) {
	labels := config.Config.Labels
	if dir := layers.Clean(labels[configsLabel]); dir != "." {
		return dir, nil
	}
	p := payload.Problem{Severity: payload.BadInput, Code: CodeInvalidCatalog}
	p.Message, p.Hint = "not an operator catalog: it has no label "+configsLabel, "to mirror an ordinary image, use --image"
	if labels[databaseLabel] != "" {
		p.Message, p.Hint = "it is an SQLite catalog, and only file-based ones can be read", "convert it with opm migrate"
	}
	return "", p
}

func (run *catalogReader) index(ctx context.Context) (*catalog, error) {
	c := newCatalog()
	everyFile := func(string) bool { return true }
	err := run.spool.each(ctx, run.opts.Scan.Limits.OrDefault().FileSize, everyFile, func(file string, raw []byte) error {
		if err := c.add(file, raw); err != nil {
			return layers.Malformed(err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if len(c.packages) == 0 {
		return nil, layers.Malformed(fmt.Errorf("it has no package in /%s", run.spool.dir))
	}
	return c, nil
}

func (run *catalogReader) choose(ctx context.Context) (*choice, error) {
	c, err := run.index(ctx)
	if err != nil {
		return nil, err
	}
	ch := choose(c, run.sel, run.opts.Earlier)
	for _, p := range ch.problems {
		run.Problems = append(run.Problems, run.image.Problem(p.Severity, p.Code, p.Message, p.Hint))
	}
	if run.Problems.Worst() == payload.BadInput {
		return nil, run.Problems
	}
	run.choice = ch
	return ch, nil
}

func (run *catalogReader) build(ctx context.Context, root *layers.Root, f filter) (err error) {
	if run.layerFile, err = newTempFile(run.opts.TempDir); err != nil {
		return err
	}
	w := newLayerWriter(run.layerFile, run.spool.parents)
	if err := run.takeChosen(ctx, f, w); err != nil {
		return err
	}
	filtered, err := w.finish()
	if err != nil {
		return err
	}
	whiteouts, err := whiteoutLayer(run.layerFile, run.spool)
	if err != nil {
		return err
	}
	if run.Artifact, err = buildImage(ctx, run.sel.Catalog, root, run.spool.dir, whiteouts, filtered); err != nil {
		return err
	}
	run.image.Digest, run.image.UpstreamDigest = run.Artifact.Root.Digest, root.Digest
	return nil
}

// takeChosen reads the chosen bundles, and writes the chosen objects to w unless it is nil.
func (run *catalogReader) takeChosen(ctx context.Context, f filter, w *layerWriter) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(cmp.Or(run.opts.Jobs, defaultJobs))
	err := run.spool.each(ctx, run.opts.Scan.Limits.OrDefault().FileSize, f.keepsFrom, func(file string, raw []byte) error {
		o, err := parseObject(raw)
		if err != nil || !f.keeps(o.header) {
			return err
		}
		if o.Schema == schemaBundle {
			if raw, err = run.inlineFiles(file, &o, raw); err != nil {
				return fmt.Errorf("bundle %s: %w", o.Name, err)
			}
			if !run.skipBundles {
				group.Go(func() error { return run.readBundle(ctx, file, o) })
			}
		}
		if w == nil {
			return nil
		}
		if raw, err = f.apply(o.header, raw); err != nil {
			return layers.Malformed(fmt.Errorf("%s of package %s: %w", o.Schema, o.packageName(), err))
		}
		if raw == nil {
			return nil
		}
		return w.addObject(run.spool.dir, o.header, raw)
	})
	return cmp.Or(group.Wait(), err)
}

// inlineFiles puts into a bundle the manifests that older catalogs keep in files beside it, and returns it
// as JSON. The filtered catalog has no such files, and opm exits when it cannot find one.
func (run *catalogReader) inlineFiles(file string, o *object, raw []byte) ([]byte, error) {
	room, changed := run.opts.Scan.Limits.OrDefault().FileSize, false
	for i, property := range o.Properties {
		var value struct{ Ref string }
		if property.Type != propertyManifest || json.Unmarshal(property.Value, &value) != nil || value.Ref == "" {
			continue
		}
		data, err := run.spool.read(path.Join(path.Dir(file), value.Ref), room)
		if err != nil {
			return nil, err
		}
		if o.Properties[i].Value, err = json.Marshal(map[string][]byte{"data": data}); err != nil {
			return nil, err
		}
		room, changed = room-int64(len(data)), true
	}
	if !changed {
		return raw, nil
	}
	return layers.SetField(raw, "properties", o.Properties)
}

func (run *catalogReader) readBundle(ctx context.Context, file string, o object) error {
	b := bundleReader{reader: run.reader, scan: run.opts.Scan, object: o, skipSamples: run.sel.SkipSamples}
	b.origin = payload.Origin{File: layers.FileName(run.sel.Catalog, file), Object: schemaBundle + " " + o.Package + "/" + o.Name}
	err := b.read(ctx)
	run.mu.Lock()
	defer run.mu.Unlock()
	run.Images = append(run.Images, b.images...)
	run.Problems = append(run.Problems, b.problems...)
	return err
}

var notInObjectName = regexp.MustCompile(`[^a-z0-9]+`)

// objectName returns a name that Kubernetes takes for the Service that OLM makes of a catalog.
// It leaves out the digest, so that applying a later run's output updates the same object.
func objectName(ref payload.Ref) string {
	const maxLength = 48 // of 63; the rest is for the owner's name
	repository := path.Base(ref.Repo.Path)
	if ref.Repo.Host == payload.LocalHost {
		repository = ref.Repo.Path // The user chose it, to tell this catalog from others.
	}
	name := notInObjectName.ReplaceAllString(strings.ToLower(repository+"-"+ref.Tag), "-")
	if name[0] < 'a' {
		name = "catalog-" + name
	}
	return strings.TrimRight(name[:min(len(name), maxLength)], "-")
}
