package audit

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/mirror/release/internal/source"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/openshift"
	"github.com/relmirror/relmirror/rewrite"
)

const (
	codePullFails   payload.Code = "pull-fails"
	codeNoMirrorSet payload.Code = "no-mirror-set"
)

// An Auditor decides whether images come from a mirror.
type Auditor struct {
	Mirror payload.Mirror
	// Locked is what the mirror should hold. It is empty without a lock.
	Locked         payload.Inventory
	AllowedSources []payload.Pattern
	// Check, if set, asks the mirror for an image.
	Check  func(context.Context, payload.Ref) error
	Report *report.Report
}

// Serves reports whether repo is in the mirror, or the lock has images of it.
func (a Auditor) Serves(repo payload.Repo) bool {
	return a.Mirror.Holds(repo) || slices.ContainsFunc(a.Locked.Images, func(img payload.Image) bool { return img.Source.Repo == repo })
}

// Verdicts returns the state of each image of survey that is neither excluded nor waived.
func (a Auditor) Verdicts(ctx context.Context, survey *payload.Survey) ([]rewrite.Verdict, error) {
	a.removeExcluded(survey)
	opts := rewrite.AuditOptions{Mirror: a.Mirror, Locked: a.Locked.Images, Check: a.Check}
	if len(a.AllowedSources) > 0 || len(a.Locked.Releases) > 0 {
		opts.Foreign = a.foreign
	}
	verdicts, problems, err := rewrite.Audit(ctx, survey, opts)
	a.Report.Add(problems...)
	kept := []rewrite.Verdict{}
	for _, v := range verdicts {
		// Where a cluster has mirror sets, they are how its pulls are redirected.
		if len(survey.Redirects) > 0 && v.State == rewrite.StateRedirected && v.Via == rewrite.ViaLock {
			a.Report.Add(payload.Image{Source: v.Image}.Problem(payload.Warning, codeNoMirrorSet, "the image is in the lock, but no OpenShift mirror set (such as an ImageDigestMirrorSet) redirects it to the mirror",
				"apply config/openshift from the output of the sync that wrote the lock"))
		}
		if a.report(v) {
			kept = append(kept, v)
		}
	}
	return kept, err
}

// removeExcluded removes excluded images, and the guesses that the lock knows to be no images.
func (a Auditor) removeExcluded(survey *payload.Survey) {
	dropped, excluded := source.ByName(a.Locked.Dropped), map[payload.Ref]bool{}
	survey.Uses = slices.DeleteFunc(survey.Uses, func(use payload.Use) bool {
		if _, seen := excluded[use.Image]; !seen {
			excluded[use.Image] = a.Report.Excludes(use.Image, use.Origin)
		}
		_, isDropped := dropped[use.Image]
		return excluded[use.Image] || (isDropped && use.Guess)
	})
}

// foreign checks an image as a sync does. The mirror itself is always an allowed source.
func (a Auditor) foreign(img payload.Image) (payload.Problem, bool) {
	allowed := a.AllowedSources
	if a.Mirror.Holds(img.Source.Repo) {
		allowed = nil
	}
	for _, p := range openshift.CheckForeign([]payload.Image{img}, a.Locked.Releases, allowed) {
		reason, waived := a.Report.Waives(p)
		// The lock's waivers name places in the release's files, which a cluster does not have.
		if i := slices.IndexFunc(a.Locked.Waivers, func(w payload.Waiver) bool { return w.Code == p.Code && sameImage(w.Image, img.Source) }); i >= 0 {
			reason, waived = a.Locked.Waivers[i].Reason, true
		}
		if !waived {
			return p, true
		}
		a.Report.AddWaivers(payload.Waiver{Code: p.Code, Image: p.Image, Origins: p.Origins, Reason: reason})
	}
	return payload.Problem{}, false
}

// sameImage reports whether ref is the named image, as it was or pinned since.
func sameImage(name string, ref payload.Ref) bool {
	return name == ref.String() || name == (payload.Ref{Repo: ref.Repo, Tag: ref.Tag}).String()
}

// report records what there is to say about v. It returns false if v is a finding that is waived.
func (a Auditor) report(v rewrite.Verdict) bool {
	p := payload.Problem{Severity: payload.Finding, Code: payload.Code(v.State), Image: v.Image.String(), Message: v.Reason, Hint: v.Hint}
	if !v.State.IsFinding() {
		if !v.PullFails() {
			return true
		}
		p.Severity, p.Code, p.Message = payload.Warning, codePullFails, "the image counts as "+string(v.State)+", but a pod's status shows that a node cannot pull it"
		p.Hint = "add --check-mirror to see whether the mirror has it; if it does, check the node's mirror configuration, CA and credentials"
	}
	for _, use := range v.Uses {
		p.Origins = append(p.Origins, use.Origin)
	}
	if first := v.Uses[0]; first.Object != "" {
		p.Message += fmt.Sprintf(" (%s)", strings.Join(append([]string{first.Object}, first.Owners...), " < "))
	}
	_, waived := a.Report.Waives(p)
	a.Report.Add(p)
	return !waived
}
