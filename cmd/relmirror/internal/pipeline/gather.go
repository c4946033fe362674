package pipeline

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/config"
	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/kustomize"
)

// A release is what one run works on.
type release struct {
	sources *payload.Sources
	// artifacts are the images among the sources that were made here.
	artifacts []payload.Artifact
	// pins is the lock that tags take their digests from, if there is one.
	pins *payload.Lock
	// store holds the content of a release that an earlier run stored. It is nil when upstream does.
	store mirror.Source
	// incomplete is set when that store lacks an image, or a payload or catalog could not be read,
	// so that nothing may be written.
	incomplete bool

	found
}

func (r *Run) hasInputs() bool { return !reflect.DeepEqual(r.Inputs, config.Inputs{}) }

// gather reads every source. Before resolving, only it and --deep may use the network.
func (r *Run) gather(ctx context.Context, rel *release) error {
	if !r.hasInputs() {
		return Usagef("no sources were named: give files, directories or - as arguments, or use --image, --chart, --release, --catalog, --cluster or -c")
	}
	rel.sources = &payload.Sources{}
	local := r.listLocal()
	built := r.buildTrees(ctx, rel, local.trees)
	r.readDocuments(rel, slices.DeleteFunc(local.files, func(e localEntry) bool { return built[realPath(e.given)] }))
	if err := r.gatherCharts(ctx, rel, local.charts); err != nil {
		return err
	}
	if err := r.gatherFollowed(ctx, rel); err != nil {
		return err
	}
	if err := r.gatherReleases(ctx, rel); err != nil {
		return err
	}
	if err := r.gatherCatalogs(ctx, rel); err != nil {
		return err
	}
	if err := r.gatherCluster(ctx, rel); err != nil {
		return err
	}
	for _, img := range r.Images {
		origin := img.Where
		origin.Role, origin.Why = payload.RoleListed, "it was named as an image"
		rel.sources.Images = append(rel.sources.Images, payload.Image{Source: img.Ref, Tags: img.Tags, Origins: []payload.Origin{origin}})
	}
	rel.sources.Images = payload.Merge(rel.sources.Images)
	if i := slices.IndexFunc(r.problems, func(p payload.Problem) bool { return p.Code == payload.CodeLimit }); i >= 0 {
		return r.problems[i]
	}
	return ctx.Err()
}

func (r *Run) readDocuments(rel *release, files []localEntry) {
	for _, e := range files {
		if !r.place(e.placed, e.given) {
			continue
		}
		data, err := r.readFile(e.given)
		if err != nil {
			r.reportSource(e.given, err)
			continue
		}
		r.checkNoSettings(e.given, data)
		rel.sources.Documents = append(rel.sources.Documents, payload.Document{Path: e.placed, Mode: e.mode, Data: data})
	}
	for _, doc := range rel.sources.Documents {
		for dir := path.Dir(doc.Path); dir != "."; dir = path.Dir(dir) {
			if file, taken := r.given[dir]; taken {
				r.clash(r.given[doc.Path], file, dir)
			}
		}
	}
}

// checkNoSettings reports a configuration file among the sources, since a scan finds only some of the
// images that it stands for. One that was named as a source is refused.
func (r *Run) checkNoSettings(file string, data []byte) {
	var message string
	switch {
	case config.IsImageSet(data):
		message = "an ImageSetConfiguration is no source: read as one, its releases and operators are not taken"
	case filepath.Base(file) == config.FileName:
		message = "a " + config.FileName + " is no source: read as one, its sources and settings are not taken"
	default:
		return
	}
	severity := payload.Warning
	if slices.Contains(r.Sources, config.Path(file)) {
		severity = payload.BadInput
	}
	r.reportAt(file, severity, CodeUsage, message, "give it with -c")
}

// place claims a path in the output for a source. It reports false if the path is taken, by that source or another.
func (r *Run) place(placed, given string) bool {
	earlier, taken := r.given[placed]
	if taken && realPath(earlier) != realPath(given) {
		r.clash(given, earlier, placed)
	}
	if r.given == nil {
		r.given = map[string]string{}
	}
	if !taken {
		r.given[placed] = given
	}
	return !taken
}

func (r *Run) clash(given, other, placed string) {
	r.reportAt(given, payload.BadInput, codeOutput, fmt.Sprintf("it and %s would both be %s in the output", other, placed),
		"name a directory that holds both, or rename one")
}

// buildTrees builds each Kustomize tree that is no part of another, so that an overlay's images count and
// its base's do not. It returns the real paths of the files that the builds stand for.
func (r *Run) buildTrees(ctx context.Context, rel *release, trees []localEntry) map[string]bool {
	type build struct {
		data []byte
		err  error
	}
	builds := make([]build, len(trees))
	read, included := map[string]bool{}, map[string]bool{}
	for i, tree := range trees {
		data, files, err := buildQuietly(ctx, tree.given)
		// This takes the place of Kustomize's own error, which may quote the file.
		if at := slices.IndexFunc(files, r.credentials().IncludeFile); at >= 0 {
			err = neededCredential(files[at], "the Kustomize build of "+tree.given)
		}
		builds[i] = build{data, err}
		for _, file := range files {
			file = realPath(file)
			read[file] = true
			if dir := filepath.Dir(file); dir != realPath(tree.given) && kustomize.IsKustomization(file) {
				included[dir] = true
			}
		}
	}
	for i, tree := range trees {
		name := path.Join(tree.placed, "kustomized.yaml")
		switch {
		case included[realPath(tree.given)] && !slices.Contains(r.Sources, config.Path(tree.given)):
		case builds[i].err != nil:
			r.reportSource(tree.given, builds[i].err)
		case r.place(renderedDir+name, tree.given+" (built)"):
			rel.sources.Builds = append(rel.sources.Builds, payload.Document{Path: name, Data: builds[i].data})
		}
	}
	return read
}

// buildQuietly drops the notes on deprecated fields that Kustomize writes to os.Stderr, which would break a
// JSON log. Nothing else of a run is under way during a build, so no credential helper loses its messages.
func buildQuietly(ctx context.Context, dir string) (data []byte, files []string, err error) {
	if null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0); err == nil {
		stderr := os.Stderr
		os.Stderr = null
		defer func() {
			os.Stderr = stderr
			_ = null.Close()
		}()
	}
	return kustomize.Build(ctx, dir)
}

// realPath returns one spelling for all the names of a file, as far as they can be resolved.
func realPath(name string) string {
	if abs, err := filepath.Abs(name); err == nil {
		name = abs
	}
	if resolved, err := filepath.EvalSymlinks(name); err == nil {
		return resolved
	}
	return name
}
