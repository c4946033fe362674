package rewrite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/rewrite/internal/audit"
)

// A State is what an audit makes of an image.
type State string

// The states. The last four are findings, and each is also its finding's code.
const (
	StateMirrored   State = "mirrored"   // it names the mirror
	StateRedirected State = "redirected" // it names upstream, and the lock or a mirror set covers the pull
	StateUpstream   State = "upstream"   // neither
	StateMissing    State = "missing"    // it should come from the mirror, which lacks it
	StateChanged    State = "changed"    // a pod runs something else than the locked image
	StateForeign    State = "foreign"    // it should not be in the release
)

// IsFinding reports whether s breaks the promise.
func (s State) IsFinding() bool { return s != StateMirrored && s != StateRedirected }

// AuditOptions shape an audit. Only Mirror is required.
type AuditOptions struct {
	Mirror payload.Mirror
	// Locked are the resolved images of the release. Without them nothing is changed.
	Locked []payload.Image
	// Check, if set, asks the mirror for an image, from several goroutines. Its error wraps
	// [payload.ErrNotFound] if the image is not there. Without it nothing is missing.
	Check func(context.Context, payload.Ref) error
	// Foreign, if set, returns the finding about an image that should not be in the release. Where the
	// upstream name of an image in the mirror is known, it is given that.
	Foreign func(payload.Image) (payload.Problem, bool)
}

// ViaLock is the [Verdict.Via] of an image that the lock covers and no mirror set does.
const ViaLock = "lock"

// A Verdict is the state of an image in some places.
type Verdict struct {
	Image payload.Ref `json:"image"`
	State State       `json:"state"`
	// Via says what redirects it to Target: [ViaLock], or a mirror set.
	Via    string      `json:"via,omitempty"`
	Target payload.Ref `json:"target,omitzero"`
	// Lacking is what to give to sync, for an image that is upstream or missing.
	Lacking payload.Ref `json:"lacking,omitzero"`
	// Reason and Hint explain a finding.
	Reason string `json:"reason,omitempty"`
	Hint   string `json:"hint,omitempty"`
	// Uses start with the pods that fail to pull.
	Uses []payload.Use `json:"uses"`
}

// PullFails reports whether a pod cannot get the image.
func (v Verdict) PullFails() bool { return len(v.Uses) > 0 && v.Uses[0].PullFails() }

// checksAtOnce bounds the questions to the mirror that are in flight.
const checksAtOnce = 16

// Audit returns a verdict for each image of a survey, and a second one if some of its pods run something else.
// Those with pods that fail to pull come first, then findings. The problems are about images that could not
// be checked; the error is ctx's.
func Audit(ctx context.Context, survey *payload.Survey, opts AuditOptions) ([]Verdict, payload.Problems, error) {
	a := auditor{AuditOptions: opts, locked: audit.NewLocked(opts.Locked, opts.Mirror)}
	verdicts := byImage(survey.Uses)
	for i := range verdicts {
		a.route(&verdicts[i], survey.Redirects)
	}
	problems := a.check(ctx, verdicts)
	for i := range len(verdicts) {
		if v := &verdicts[i]; !a.markForeign(v) {
			verdicts = append(verdicts, a.takeChanged(v)...)
		}
	}
	verdicts = slices.DeleteFunc(verdicts, func(v Verdict) bool { return len(v.Uses) == 0 })
	slices.SortFunc(verdicts, func(a, b Verdict) int {
		return cmp.Or(trueFirst(a.PullFails(), b.PullFails()), trueFirst(a.State.IsFinding(), b.State.IsFinding()),
			strings.Compare(a.Image.String(), b.Image.String()), cmp.Compare(a.State, b.State))
	})
	return verdicts, problems, ctx.Err()
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

func byImage(uses []payload.Use) []Verdict {
	counts := map[payload.Ref]int{}
	for _, use := range uses {
		counts[use.Image]++
	}
	verdicts, index := make([]Verdict, 0, len(counts)), map[payload.Ref]int{}
	for _, failing := range []bool{true, false} {
		for _, use := range uses {
			if use.PullFails() != failing {
				continue
			}
			i, seen := index[use.Image]
			if !seen {
				i, index[use.Image] = len(verdicts), len(verdicts)
				verdicts = append(verdicts, Verdict{Image: use.Image, Uses: make([]payload.Use, 0, counts[use.Image])})
			}
			verdicts[i].Uses = append(verdicts[i].Uses, use)
		}
	}
	return verdicts
}

// A sync of the lacking images alone would write a configuration without the rest of the release.
const syncHint = "run this audit again with -o name > missing.txt, and add missing.txt to the sources of your sync command"

type auditor struct {
	AuditOptions
	locked *audit.Locked
}

// route decides between mirrored, redirected and upstream.
func (a auditor) route(v *Verdict, redirects []payload.Redirect) {
	ref := v.Image
	if a.Mirror.Holds(ref.Repo) {
		v.State = StateMirrored
		return
	}
	route := audit.Follow(redirects, ref, a.Mirror)
	switch {
	case route.Via != "":
		v.State, v.Via, v.Target = StateRedirected, route.Via, route.Target.Pulled()
	// The lock is taken on trust only while the mirror sets do not say otherwise.
	case a.locked.Serving(ref) != nil && route.WrongKind == "":
		v.State, v.Via, v.Target = StateRedirected, ViaLock, ref.Pulled()
		v.Target.Repo = a.Mirror.Repo(ref.Repo)
	default:
		v.State, v.Lacking, v.Reason = StateUpstream, ref, "it names upstream, and nothing redirects the pull to the mirror"
		v.Hint = syncHint + "; then apply the node configuration that sync writes, or change the reference to name the mirror"
		if ref.Repo.Host == a.Mirror.Host {
			v.Reason = fmt.Sprintf("it is on the mirror's host, but not under %s, so it counts as upstream", a.Mirror)
			v.Hint = fmt.Sprintf("if it is meant to be pulled from there, add --exclude %s; to accept every image on that host, audit with --to %s and no --lock", ref.Repo, a.Mirror.Host)
		}
		if route.WrongKind != "" && ref.Digest == "" {
			v.Reason = "it is pulled by tag, and " + route.WrongKind + " redirects only pulls by digest"
		} else if route.WrongKind != "" {
			v.Reason = "it is pulled by digest, and " + route.WrongKind + " redirects only pulls by tag"
		}
		if a.locked.Serving(ref) != nil {
			v.Hint = "the image is in the lock: apply all of the mirror sets that sync wrote to config/openshift, or change the reference to name the mirror"
		}
	}
}

// check marks what the mirror lacks.
func (a auditor) check(ctx context.Context, verdicts []Verdict) payload.Problems {
	results := make([]payload.Problems, len(verdicts))
	var group errgroup.Group
	group.SetLimit(checksAtOnce)
	for i := range verdicts {
		if v := &verdicts[i]; a.Check != nil && v.State != StateUpstream {
			group.Go(func() error {
				results[i] = a.checkOne(ctx, v)
				return nil
			})
		}
	}
	_ = group.Wait() // The results hold the errors.
	return slices.Concat(results...)
}

func (a auditor) checkOne(ctx context.Context, v *Verdict) payload.Problems {
	target := cmp.Or(v.Target, v.Image.Pulled())
	if !a.Mirror.Holds(target.Repo) {
		message := fmt.Sprintf("not checked: %s sends it to %s, outside %s", v.Via, target.Repo, a.Mirror)
		return payload.Problems{{Severity: payload.Warning, Code: payload.CodeUnreachable, Image: v.Image.String(), Message: message}}
	}
	switch err := a.Check(ctx, target); {
	case errors.Is(err, payload.ErrNotFound):
		a.markMissing(v, target)
	case err != nil:
		unchecked := payload.Classify(fmt.Errorf("not checked: %w", err), payload.Failure, payload.CodeUnreachable)
		for i := range unchecked {
			unchecked[i].Image = v.Image.String()
		}
		return unchecked
	}
	return nil
}

func (a auditor) markMissing(v *Verdict, target payload.Ref) {
	v.Lacking, v.Reason = v.Image, "the mirror lacks "+target.String()
	v.Hint = syncHint
	if v.State == StateMirrored {
		var known bool
		if v.Lacking, known = a.locked.Source(v.Image); !known {
			v.Hint = "its upstream name is not known: add --lock with the lock file of the sync that copied it, or copy it again with sync --image and its upstream name"
		}
		v.Reason = "the mirror lacks it"
	}
	v.State = StateMissing
}

func (a auditor) markForeign(v *Verdict) bool {
	if a.Foreign == nil {
		return false
	}
	img := payload.Image{Source: v.Image}
	if a.Mirror.Holds(v.Image.Repo) {
		img.Source, _ = a.locked.Source(v.Image)
	}
	if locked := a.locked.Serving(v.Image); locked != nil {
		img.From = locked.From
	}
	for _, use := range v.Uses {
		img.Origins = append(img.Origins, use.Origin)
	}
	p, foreign := a.Foreign(img)
	if foreign {
		v.State, v.Lacking, v.Reason, v.Hint = StateForeign, payload.Ref{}, p.Message, p.Hint
	}
	return foreign
}

// takeChanged moves the pods that run something else than the locked image to a verdict of their own.
func (a auditor) takeChanged(v *Verdict) []Verdict {
	img := a.locked.Expected(v.Image)
	if img == nil || v.State.IsFinding() {
		return nil
	}
	changed := Verdict{
		Image: v.Image, State: StateChanged, Via: v.Via, Target: v.Target,
		Hint: "the tag has moved, or the node has another image cached under that tag: pin the digest in the manifest, or restart the pod with imagePullPolicy: Always",
	}
	v.Uses = slices.DeleteFunc(v.Uses, func(use payload.Use) bool {
		running, known := audit.Running(use.ImageID)
		if !known || audit.Is(img, running) {
			return false
		}
		changed.Uses = append(changed.Uses, use)
		changed.Reason = cmp.Or(changed.Reason, fmt.Sprintf("it runs %s, and the lock has %s", running, img.Digest))
		return true
	})
	return []Verdict{changed}
}
