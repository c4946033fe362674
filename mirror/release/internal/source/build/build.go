// Package build runs Kustomize on a folder of a repository, with what a controller adds to it. It supplies the
// remote resources and Helm charts that Kustomize would fetch, and finds out where each built object is written.
// Start with [Build.Apply].
package build

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/relmirror/relmirror/mirror/release/internal/checkout"
	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/mirror/release/internal/yamledit"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/kustomize"
)

// FileName is the name of a build's output, in a folder of its own under rendered/.
const FileName = "kustomized.yaml"

// A Build is one run of Kustomize.
type Build struct {
	// Holder is the object that asks for it, if one does. Name names its folder in the output, and Entry is as in
	// [object.Manifest].
	Holder      object.Value
	Name, Entry string

	Folder checkout.Folder
	Dir    string
	// Resources are built if Dir has no kustomization file. They are paths from Dir.
	Resources []string
	// Input, if it has data, is a file that Dir gains, and that is a resource even if the kustomization does not name it.
	Input payload.Document
	// RootOnly keeps a kustomization from reading files outside its own folder, as the kustomize command does.
	RootOnly bool
	Overlay
	// Substitute, if set, fills the variables into the text of one built object, or of one line of a file.
	Substitute func(text string) (string, error)
}

// An Overlay is what a controller adds to the kustomization file that it builds.
type Overlay struct {
	Namespace, NamePrefix, NameSuffix string
	Components                        []string
	// Patches and Images are lists as in a kustomization file. They may be absent. If they are part of a holder,
	// they gain the entries for what cannot be edited where it is written.
	Patches, Images object.Value
	// ImagesAsText is set if the entries of Images are arguments of "kustomize edit set image".
	ImagesAsText bool
}

// Output is what a build made.
type Output struct {
	Data []byte
	// Read are the names of the repository's files that went into it. They are also set if it failed.
	Read []string

	entry   string
	patches object.Value
	trace   func() []object.Written
}

// Apply adds the build to y, as what a controller installs: the files that went into it no longer count as they
// stand. If it fails, Apply reports that and returns false.
func (b Build) Apply(ctx context.Context, env source.Env, y *source.Yield) bool {
	y.Holders = append(y.Holders, b.Holder)
	out, err := b.Run(ctx, env, y)
	if err != nil {
		y.Report(source.NotFollowed(b.Holder.Origin(), err, ""))
		return false
	}
	y.Applied = append(y.Applied, out.Read...)
	b.add(out, y)
	return true
}

// PostRender is [Build.Apply] for a chart's output, which goes through each of overlays in turn.
func (b Build) PostRender(ctx context.Context, env source.Env, y *source.Yield, rendered []byte, overlays []Overlay) bool {
	const input = "chart.yaml"
	out := Output{Data: rendered}
	for _, b.Overlay = range overlays {
		var err error
		b.Folder, b.Resources = checkout.Artifact([]payload.Document{{Path: input, Data: out.Data}}, nil), []string{input}
		if out, err = b.run(ctx, env, y, true); err != nil {
			y.Report(source.NotFollowed(b.Holder.Origin(), err, "correct its post-renderers"))
			return false
		}
	}
	b.add(out, y)
	return true
}

func (b Build) add(out Output, y *source.Yield) {
	name := b.Holder.Origin().Object + " (built)"
	at := path.Join(source.Provisional(b.Name, name+string(out.Data)), FileName)
	out.AddTo(y, source.File{Document: payload.Document{Path: at}, Name: name, Followed: true})
}

// AddTo adds the output to y as the content of file.
func (o Output) AddTo(y *source.Yield, file source.File) {
	file.Data = o.Data
	y.Builds = append(y.Builds, file)
	y.Manifests = append(y.Manifests, &object.Manifest{
		Document: payload.Document{Path: source.RenderedDir + file.Path, Data: o.Data}, Entry: o.entry, Trace: o.trace, Patches: o.patches,
	})
}

// Run builds. It adds the charts, the editors and the problems that it meets to y, but not the output.
func (b Build) Run(ctx context.Context, env source.Env, y *source.Yield) (Output, error) {
	return b.run(ctx, env, y, false)
}

// run is told whether the input is a chart's output, whose images are renamed by the chart's values.
func (b Build) run(ctx context.Context, env source.Env, y *source.Yield, ofChart bool) (out Output, err error) {
	l := &loader{Build: b, env: env, yield: y, files: newFiles(b.Folder), seen: map[string]bool{}}
	top, err := l.loadTop(ctx)
	if err == nil {
		out.Data, err = l.kustomize(ctx, top, l.files)
	}
	if out.Read = l.files.names(); err != nil {
		return out, err
	}
	if out.Data, err = l.substituted(out); err != nil {
		return out, err
	}
	out.entry, out.patches = b.Entry, b.Patches
	if !b.Holder.Exists() {
		out.patches = top.value.Get("patches")
	}
	// Tracing is left until a follower looks at one of the objects, which is after this source's context has ended.
	out.trace = func() []object.Written { return l.trace(context.WithoutCancel(ctx), top) }
	if !ofChart && b.Folder.Name(b.Dir) == "" {
		l.addImages(out.Data)
	}
	return out, l.editImages(ctx)
}

func (l *loader) kustomize(ctx context.Context, top *kustomization, in *files) ([]byte, error) {
	restriction := types.LoadRestrictionsNone
	if l.RootOnly {
		restriction = types.LoadRestrictionsRootOnly
	}
	measured := &measuredFiles{in, yamledit.Budget{Limit: l.env.Limits.OrDefault().ParseMemory}}
	data, _, err := kustomize.BuildIn(ctx, measured, top.dir, restriction)
	if problem, isProblem := err.(payload.Problem); isProblem && l.Holder.Exists() { //nolint:errorlint // BuildIn does not wrap it.
		problem.Origins = nil // The holder is the place.
		err = problem
	}
	// Kustomize's own error may quote a file that was refused.
	return data, cmp.Or(in.refused, err)
}

// substituted fills in the variables, and notes how the files that went into the build are filled.
func (l *loader) substituted(out Output) ([]byte, error) {
	if l.Substitute == nil {
		return out.Data, nil
	}
	var all strings.Builder
	for _, doc := range yamledit.Split(string(out.Data)) {
		text, err := l.Substitute(doc.Text)
		if err != nil {
			return nil, err
		}
		all.WriteString(text)
	}
	for _, name := range slices.Concat(out.Read, l.vendored) {
		l.yield.FillVariables(name, l.Substitute)
	}
	return []byte(all.String()), nil
}
