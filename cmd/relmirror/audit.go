package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/config"
	"github.com/relmirror/relmirror/cmd/relmirror/internal/ui"
	"github.com/relmirror/relmirror/mirror/release"
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/rewrite"
)

func (a *app) auditCommand() *cobra.Command {
	var opts release.AuditOptions
	cmd := &cobra.Command{
		Use:   "audit [FILES] [--cluster]",
		Short: "Find images still pulled from upstream, and changed objects",
		Long: `Check whether each image would be pulled from the mirror. The images come from
manifests, from the output of kubectl get -o yaml, or from the live cluster.
Each gets one of these states, of which the last four are findings:

  mirrored    the reference names the mirror
  redirected  it names upstream, but the lock file or an OpenShift mirror set
              (such as an ImageDigestMirrorSet) sends the pull to the mirror
  upstream    it names upstream, and nothing sends the pull to the mirror
  missing     the mirror does not have the image (with --check-mirror)
  changed     a pod runs another digest than the one in the lock (with --lock)
  foreign     it is outside allowedSources, or the release has its own build

With --against, audit also compares manifests with the live objects, and reports
each field that is missing or different there (drift). That needs no mirror.

audit changes nothing in the cluster, and does not read its Secrets.`,
		Example: `  relmirror audit --cluster --lock relmirror-out/lock.json --check-mirror
  kubectl get pods -A -o yaml | relmirror audit - --to mirror.example/k8s
  relmirror audit --cluster --against relmirror-out/manifests`,
		Run: func(cmd *cobra.Command, args []string) {
			// The configuration file's sources are not audited: they are the input of a sync, and rightly name upstream.
			a.pending = append(a.pending, func() error {
				a.settings.Inputs = config.Inputs{Cluster: a.settings.Cluster}
				return nil
			})
			a.addSources(args)
			runTask(a, cmd, task[release.AuditResult]{
				do: func(ctx context.Context, env release.Env) (*release.AuditResult, error) {
					s := a.settings
					if a.output == formatName && s.To == "" && s.Lock == "" {
						return nil, config.Usagef("-o name prints the images that a mirror lacks, and no mirror was named: add --to HOST[/PATH] or --lock LOCK")
					}
					opts.Env, opts.Paths, opts.Cluster, opts.Options, opts.Helm = env, config.Strings(s.Sources), s.Cluster, s.Options, s.Helm.Options()
					opts.Target, opts.Lock = s.Naming, release.Lock(s.Lock)
					return release.Audit(ctx, opts)
				},
				print:   a.printAudit,
				summary: summariseAudit,
			})
		},
	}
	f := cmd.Flags()
	a.clusterFlags(f)
	a.toFlag(f)
	a.layoutFlag(f)
	a.setting(f, "lock", "read the mirror's address and the expected images from this `LOCK` file or release record", setTo(&a.settings.Lock))
	f.BoolVar(&opts.CheckMirror, "check-mirror", false, "check that the mirror has each image that would be pulled from it")
	a.setting(f, "against", "report where the cluster differs from these `MANIFESTS`: a file, directory, chart or Kustomize tree (repeatable)", appendTo(&opts.Against))
	a.setting(f, "previous", "with --against, also report what the previous release's `MANIFESTS` left behind in the cluster (repeatable)", appendTo(&opts.Previous))
	a.helmFlags(f)
	a.scanFlags(f)
	a.accessFlags(f)
	a.outputFlag(f, formatName)
	return cmd
}

func (a *app) printAudit(w io.Writer, result *release.AuditResult) {
	if a.output == formatName {
		printMissing(w, result.Images)
		return
	}
	printVerdicts(w, result.Images)
	if len(result.Images) > 0 && len(result.Drift) > 0 {
		fmt.Fprintln(w)
	}
	var rows [][]string
	for _, d := range result.Drift {
		rows = append(rows, []string{string(d.Change), d.Object, d.Field, shortenMiddle(d.Want), shortenMiddle(d.Live)})
	}
	ui.Table(w, []string{"DRIFT", "OBJECT", "FIELD", "MANIFEST", "LIVE"}, rows)
}

func printMissing(w io.Writer, verdicts []rewrite.Verdict) {
	var images []payload.Image
	for _, v := range verdicts {
		if !v.Lacking.IsZero() {
			images = append(images, payload.Image{Source: v.Lacking})
		}
	}
	printNames(w, payload.Merge(images))
}

// printVerdicts gives a row to each pod that fails to pull, then to each place of a finding, then to each other image.
func printVerdicts(w io.Writer, verdicts []rewrite.Verdict) {
	var failing, others [][]string
	for _, v := range verdicts {
		uses := v.Uses
		for ; len(uses) > 0 && uses[0].PullFails(); uses = uses[1:] {
			failing = append(failing, useRow(v, uses[:1]))
		}
		if v.State.IsFinding() {
			for _, alike := range byTopOwner(uses) {
				others = append(others, useRow(v, alike))
			}
		} else if len(uses) > 0 {
			others = append(others, useRow(v, uses))
		}
	}
	ui.Table(w, []string{"STATE", "IMAGE", "STATUS", "USED BY", "OWNERS", "FOUND AT"}, slices.Concat(failing, others))
}

// byTopOwner groups the uses that one edit would fix. The use with the longest chain of owners is first in each group.
func byTopOwner(uses []payload.Use) (groups [][]payload.Use) {
	index := map[string]int{}
	for _, use := range uses {
		top := cmp.Or(use.Object, use.String())
		if n := len(use.Owners); n > 0 {
			top = use.Owners[n-1]
		}
		i, seen := index[top]
		if !seen {
			i, index[top], groups = len(groups), len(groups), append(groups, nil)
		}
		if groups[i] = append(groups[i], use); len(use.Owners) > len(groups[i][0].Owners) {
			groups[i][0], groups[i][len(groups[i])-1] = use, groups[i][0]
		}
	}
	return groups
}

// useRow describes the first of uses, and counts the other objects.
func useRow(v rewrite.Verdict, uses []payload.Use) []string {
	objects, more := map[string]bool{}, -1
	for _, use := range uses {
		if name := cmp.Or(use.Object, use.String()); !objects[name] {
			objects[name], more = true, more+1+len(use.Peers)
		}
	}
	first := uses[0]
	user, status := first.Object, first.Waiting
	if more > 0 {
		user += fmt.Sprintf(" (+%d)", more)
	}
	if first.Guess {
		status = "guess"
	}
	return []string{string(v.State), v.Image.String(), status, user, strings.Join(first.Owners, " < "), first.String()}
}

// shortenMiddle keeps both ends of a long value, since images and paths tend to differ at the end.
func shortenMiddle(value string) string {
	const half = 36
	if runes := []rune(value); len(runes) > 2*half+3 {
		return string(runes[:half]) + "..." + string(runes[len(runes)-half:])
	}
	return value
}

func summariseAudit(c *ui.Console, result *release.AuditResult, end exitStatus) {
	sayWaivers(c, result.Waivers)
	partly := ""
	if end.exit == exitFailed {
		partly = "; not all could be checked, because of the errors above"
	}
	if result.Mirror != "" {
		c.Say("audited %s%s", describeVerdicts(result), partly)
	}
	if result.Compared > 0 || result.Mirror == "" {
		drift := "no drift"
		if len(result.Drift) > 0 {
			drift = ui.Count(len(result.Drift), "difference")
		}
		c.Say("compared %s: %s%s", ui.Count(result.Compared, "object"), drift, partly)
	}
}

func describeVerdicts(result *release.AuditResult) string {
	images, counts := map[payload.Ref]bool{}, map[rewrite.State]int{}
	for _, v := range result.Images {
		images[v.Image] = true
		counts[v.State]++
	}
	text := fmt.Sprintf("%s in %s (%s)", ui.Count(len(images), "image"), ui.Count(result.Objects, "object"), ui.Count(result.Pods, "pod"))
	if result.Namespace != "" {
		text += " of the namespace " + result.Namespace
	}
	separator := ":"
	for _, state := range []rewrite.State{
		rewrite.StateMirrored, rewrite.StateRedirected, rewrite.StateUpstream, rewrite.StateMissing, rewrite.StateChanged, rewrite.StateForeign,
	} {
		if counts[state] > 0 {
			text, separator = fmt.Sprintf("%s%s %s %s", text, separator, humanize.Comma(int64(counts[state])), state), ","
		}
	}
	return text
}
