package source

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/checkout"
	"github.com/relmirror/relmirror/mirror/release/internal/fetch"
	"github.com/relmirror/relmirror/mirror/release/internal/object"
	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/yamledit"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/scan"
)

// Codes of the problems of following.
const (
	// CodeNotFollowed marks something that a controller or a node will fetch or install, and whose images are unknown.
	CodeNotFollowed payload.Code = "not-followed"
	// CodeAssumed marks what had to be assumed in order to go on, such as a variable's default.
	CodeAssumed payload.Code = "assumed"
)

// Following is the part of a [Yield] for holders: the objects and files that make a controller install something
// else, such as a HelmRelease. Files are named as in package checkout.
type Following struct {
	// Manifests are where holders are looked for. Each of [Yield.Files] gets one by itself.
	Manifests []*object.Manifest
	// Holders are the values that were followed, or tried.
	Holders []object.Value

	// Standing is set if the yield is what this file means when no controller applies it, as for a chart's
	// Chart.yaml. Once the file is among Applied, the yield no longer counts.
	Standing string
	// Applied are the files that a controller reads. They do not count as they stand.
	Applied []string
	// Covered is the text whose meaning is known from following it. What the scanner makes of it does not count.
	Covered []object.Span

	// Editors say what else has to change in the repository, beside the images that the scanner can rename.
	Editors []Editor
	// Kept is what the scanner must not rename in the repository, since only its editor knows what it means.
	Kept []object.Place
	// Added are new files for the repository, whose paths are names.
	Added []payload.Document
	// Variables has, for a file with variables, the function that fills them into a line.
	Variables map[string]func(string) (string, error)
}

// An Editor returns the changes that point a holder at the mirror.
type Editor func(to Mirror) ([]object.Change, payload.Problems)

// A Mirror names things as the mirror has them.
type Mirror struct {
	*payload.Renamer
	PlainHTTP bool
}

// RenameName returns the mirror's name for an image name without a tag, such as "nginx". It reports false if the
// release has no image of that name.
func (m Mirror) RenameName(name string) (string, bool) {
	repo, err := payload.ParseRepo(name)
	target, renamed := m.RenameRepo(repo)
	return target.String(), renamed && err == nil
}

// SetPlainHTTP returns the change, if one is needed, that makes a holder's flag say whether the mirror has no TLS.
func (m Mirror) SetPlainHTTP(flag object.Value) []object.Change {
	if flag.IsTrue() == m.PlainHTTP {
		return nil
	}
	return flag.Set(m.PlainHTTP)
}

func (f *Following) join(more Following) {
	f.Manifests = append(f.Manifests, more.Manifests...)
	f.Holders = append(f.Holders, more.Holders...)
	f.Applied = append(f.Applied, more.Applied...)
	f.Covered = append(f.Covered, more.Covered...)
	f.Editors = append(f.Editors, more.Editors...)
	f.Kept = append(f.Kept, more.Kept...)
	f.Added = append(f.Added, more.Added...)
	for name, fill := range more.Variables {
		f.FillVariables(name, fill)
	}
}

// FillVariables notes how the variables in a file are filled, so that its images can be renamed around them.
func (f *Following) FillVariables(name string, fill func(string) (string, error)) {
	if f.Variables == nil {
		f.Variables = map[string]func(string) (string, error){}
	}
	f.Variables[name] = fill
}

// FillLines fills in the variables of each line by itself. A line for which that fails stays as it is.
func FillLines(text string, fill func(string) (string, error)) string {
	var filled strings.Builder
	for line := range yamledit.SplitLines(text) {
		if changed, err := fill(line); err == nil && strings.Count(changed, "\n") == strings.Count(line, "\n") {
			line = changed
		}
		filled.WriteString(line)
	}
	return filled.String()
}

// Cover notes that objects were followed, so that the scanner's reading of them does not count.
func (f *Following) Cover(objects ...object.Object) {
	for _, o := range objects {
		f.Holders, f.Covered = append(f.Holders, o.Value), append(f.Covered, o.Span())
	}
}

// Edit adds an editor that cannot fail.
func (f *Following) Edit(changes func(to Mirror) []object.Change) {
	f.Editors = append(f.Editors, func(to Mirror) ([]object.Change, payload.Problems) { return changes(to), nil })
}

// Objects returns the objects of a kind in all manifests. group is empty for the core kinds.
func (f Following) Objects(group, kind string) (objects []object.Object) {
	for _, m := range f.Manifests {
		objects = append(objects, m.Objects(group, kind)...)
	}
	return objects
}

// NotFollowed is the problem of something at a place that cannot be followed. hint says what the user can do about
// it, unless the cause has a hint of its own. A cause that must stop the run, such as a limit, stays what it is.
func NotFollowed(at payload.Origin, cause error, hint string) payload.Problem {
	p := report.Unreadable(cause)[0]
	if slices.Contains([]payload.Code{payload.CodeLimit, payload.CodeNotLocked, report.CodeSecret}, p.Code) {
		if len(p.Origins) == 0 {
			p.Origins = []payload.Origin{at}
		}
		return p
	}
	message := "cannot be followed: " + cause.Error()
	return payload.Problem{
		Severity: payload.Finding, Code: CodeNotFollowed, Origins: []payload.Origin{at}, Err: cause,
		Message: strings.TrimSpace(at.Object + " " + message), Hint: cmp.Or(hint, p.Hint),
	}
}

// Unfollowed is a source that only reports its problem, for what a [Kind] can tell at once cannot be followed.
type Unfollowed payload.Problem

// Key implements [Source].
func (u Unfollowed) Key() string { return fmt.Sprint(u.Origins, u.Message) }

// Read implements [Source].
func (u Unfollowed) Read(context.Context, Env) (Yield, error) {
	return Yield{Problems: payload.Problems{payload.Problem(u)}}, nil
}

// Assumed warns of what had to be assumed at a place.
func Assumed(at payload.Origin, message, hint string) payload.Problem {
	return payload.Problem{Severity: payload.Warning, Code: CodeAssumed, Origins: []payload.Origin{at}, Message: message, Hint: hint}
}

// Repository returns the checkout of the git repository that a holder names at a place. If there is none, it reports
// that, and ok is false.
func (y *Yield) Repository(env Env, at payload.Origin, r checkout.Request) (_ checkout.Folder, ok bool) {
	folder, assumed, err := env.Checkouts.Repository(r)
	url := fetch.WithoutSecrets(r.URL)
	if r.Ref != "" {
		url += "#" + r.Ref
	}
	switch {
	case err != nil:
		y.Report(NotFollowed(at, fmt.Errorf("it needs the git repository %s: %w", url, err),
			fmt.Sprintf("check it out, and add --repo '%s=DIR'; if it is this very repository, DIR is its root", url)))
	case assumed:
		y.Report(Assumed(at, fmt.Sprintf("the checkout that contains the sources is assumed to be the git repository %s, since it has %s", url, path.Clean(r.Path)),
			fmt.Sprintf("say where the repository is with --repo '%s=DIR'", url)))
	}
	return folder, err == nil
}

// NotEdited is the problem of a value that cannot be made to name the mirror.
func NotEdited(at payload.Origin, why, hint string) payload.Problem {
	return payload.Problem{
		Severity: payload.Finding, Code: scan.CodeNotRewritable, Origins: []payload.Origin{at}, Hint: hint,
		Message: strings.TrimSpace(at.Object + " cannot be pointed at the mirror: " + why),
	}
}

// Uneditable returns an editor that only reports [NotEdited].
func Uneditable(at payload.Origin, why, hint string) Editor {
	return func(Mirror) ([]object.Change, payload.Problems) {
		return nil, payload.Problems{NotEdited(at, why, hint)}
	}
}

// Warns returns an editor that only reports a warning, which is of no use to a run that writes no tree.
func Warns(p payload.Problem) Editor {
	p.Severity = payload.Warning
	return func(Mirror) ([]object.Change, payload.Problems) { return nil, payload.Problems{p} }
}
