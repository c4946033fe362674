package output

import (
	"context"
	"fmt"
	"slices"

	"github.com/relmirror/relmirror/mirror/release/internal/checkout"
	"github.com/relmirror/relmirror/mirror/release/internal/inventory"
	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/mirror/release/internal/tree"
	"github.com/relmirror/relmirror/payload"
)

// addTree adds the user's repository, rewritten and proved. earlier are the problems of the rest of the output.
func (o *Output) addTree(ctx context.Context, rel inventory.Release, to source.Mirror, values map[string][]byte, earlier payload.Problems, rep *report.Report) error {
	if rep.Worst() >= payload.Failure {
		return nil // Nothing will be written, and part of the release is unknown.
	}
	files, problems, err := tree.Rewrite(ctx, rel, to, values)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(problems, isUnwaived(rep)) {
		var proved payload.Problems
		proved, o.treeExcused, err = tree.Prove(ctx, rel, files, to.Renamer, told(earlier, rep))
		if err != nil {
			return err
		}
		problems = append(problems, proved...)
	}
	o.treeProved, o.needsTree = problems.Worst() < payload.Finding, rel.Gathered.HasHolders()
	// Plain Kustomize trees can be installed from rendered/, so the release holds even if its tree does not.
	for i, p := range problems {
		if !o.needsTree {
			problems[i].Severity = min(p.Severity, payload.Warning)
		}
	}
	o.Files = append(o.Files, files...)
	o.report(problems, rep)
	return nil
}

func isUnwaived(rep *report.Report) func(payload.Problem) bool {
	return func(p payload.Problem) bool {
		_, waived := rep.Waives(p)
		return p.Severity >= payload.Finding && !waived
	}
}

// told returns the images about which there is a problem or a waiver already.
func told(problems payload.Problems, rep *report.Report) map[string]bool {
	images := map[string]bool{}
	for _, p := range slices.Concat(problems, rep.Problems()) {
		images[p.Image] = images[p.Image] || p.Severity > payload.Note
	}
	for _, w := range rep.Waivers() {
		images[w.Image] = images[w.Image] || w.Code != payload.CodeTrimmed
	}
	delete(images, "")
	return images
}

// Steps returns the lines of advice for the output in the folder out. They claim only what was proved.
func (o Output) Steps(out string, rel inventory.Release) []string {
	folder, read := folderFiles{out, o.Files}, rel.Gathered
	exception := ""
	if slices.ContainsFunc(o.Lock.Content.Waivers, func(w payload.Waiver) bool { return w.Code != payload.CodeTrimmed }) {
		exception = ", apart from what you excluded or waived"
	}
	if read.Repo == nil {
		if read.HasHolders() {
			exception = ", apart from what the warnings above name and what you excluded or waived"
		}
		return folder.steps(rel.Sources, exception)
	}
	var steps []string
	for _, top := range read.Repo.Tops {
		claim := "the problems above say what the rewritten repository still needs from upstream"
		if o.treeProved {
			claim = "relmirror checked the rewritten repository, and it needs only the mirror" + exception
		}
		if o.treeProved && o.treeExcused {
			claim = "relmirror checked the rewritten repository, and it needs only the mirror, apart from the images in the warnings above and any that you waived"
		}
		steps = append(steps, fmt.Sprintf("copy %s over your checkout, and commit the difference; %s", folder.path(top), claim))
	}
	if !read.HasHolders() {
		return append(folder.steps(rel.Sources, exception), steps...)
	}
	// manifests/ and rendered/ hold the holders as they stand, so they are not offered.
	for _, chart := range rel.Sources.Charts {
		if !rendersHolders(read, chart.Name) {
			steps = append(steps, folder.chartSteps(chart)...)
		}
	}
	return append(steps, folder.configSteps()...)
}

// rendersHolders reports whether a chart is a chart of apps. Only its copy in the tree has the holders edited.
func rendersHolders(read source.Yield, chart string) bool {
	return slices.ContainsFunc(read.Holders, func(holder object.Value) bool {
		return slices.ContainsFunc(read.Charts, func(c source.Chart) bool {
			return c.Name == chart && c.Dir != "" && checkout.Contains(c.Dir, holder.Origin().File)
		})
	})
}

// followedParts returns the parts of the output that are a controller's to apply, or that show what it will apply.
func followedParts(read source.Yield) []string {
	parts := []string{checkout.TreeDir, checkout.ReposDir}
	for _, chart := range read.Charts {
		if chart.Followed() {
			parts = append(parts, source.RenderedDir+chart.Name)
		}
	}
	for _, build := range read.Builds {
		if build.Followed {
			parts = append(parts, source.RenderedDir+build.Path)
		}
	}
	return parts
}
