package main

import (
	"context"
	"errors"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/config"
	"github.com/relmirror/relmirror/cmd/relmirror/internal/ui"
	"github.com/relmirror/relmirror/mirror/release"
	"github.com/relmirror/relmirror/payload"
)

func (a *app) pruneCommand() *cobra.Command {
	var opts release.PruneOptions
	cmd := &cobra.Command{
		Use:   "prune --to HOST[/PATH] --name NAME --keep N",
		Short: "Delete old release records and the images that only they need",
		Long: `Delete the old release records of one --name from the mirror, with the images
that only they need. Without --yes, prune only prints what it would delete.

It keeps the newest record, and any record that a floating tag (such as latest)
points to. With both --keep and --older-than, it deletes a record only if both
flags allow that.

It keeps an image that a remaining record of any name needs, that has a keep tag
of another name or a tag that relmirror did not write, or that is in a lock file
given to --protect. A sync without --publish leaves no record: if one used the
same --name, give its lock.json to --protect, or its images may be deleted.

prune does not know what your clusters run unless you tell it. Name each cluster
with --protect-cluster, and the records that it needs are kept.`,
		Example: `  relmirror prune --to mirror.example/k8s --name nightly --keep 14
  relmirror prune --to mirror.example/k8s --name nightly --older-than 30d --yes
  relmirror prune -c relmirror.yaml --keep 14 --protect-cluster prod
  relmirror prune --to mirror.example/k8s --name nightly --release 41 --yes`,
		Args: noArgs("name the mirror with --to, and the release whose old records to delete with --name"),
		Run: func(cmd *cobra.Command, _ []string) {
			runTask(a, cmd, task[release.PruneResult]{
				do: func(ctx context.Context, env release.Env) (*release.PruneResult, error) {
					opts.Env, opts.Target = env, a.settings.Naming
					opts.ProtectClusters, opts.Waive = a.settings.Kubernetes.ProtectClusters, a.settings.Waive
					return release.Prune(ctx, opts)
				},
				print:   printPlan,
				summary: summarisePrune,
				finally: func(p *release.PruneResult, end exitStatus) error { return a.writePruneMetrics(p, opts, end) },
			})
		},
	}
	f := cmd.Flags()
	a.toFlag(f)
	a.setting(f, "name", "prune the release records that were published with this `NAME`", setTo(&a.settings.Name))
	f.Func("keep", "keep the newest `N` records", setTo((*config.Count)(&opts.Keep)))
	f.Func("older-than", "keep the records younger than `AGE`, such as 36h, 30d or 8w", func(value string) (err error) {
		opts.OlderThan, err = parseAge(value)
		return err
	})
	f.Func("release", "delete only the record with this `VERSION`, even if it is the newest", func(value string) error {
		if opts.Version != "" {
			return errors.New("give one version, and run prune again for the next")
		}
		return setTo(&opts.Version)(value)
	})
	withoutVariable(f, "release")
	f.Func("protect", "keep the images in this `LOCK` file or release record (repeatable)", appendTo(&opts.Protect))
	a.setting(f, "protect-cluster", "keep the records that the cluster of this kubeconfig `CONTEXT` needs (repeatable)", appendTo(&a.settings.Kubernetes.ProtectClusters))
	a.setting(f, "kubeconfig", "reach those clusters through this `FILE` (default $KUBECONFIG, then ~/.kube/config)", setTo(&a.settings.Kubernetes.Kubeconfig))
	f.StringVar(&a.metricsFile, "metrics-file", "", "with --yes, write Prometheus metrics to `FILE`, also on failure; sync can use the same file")
	f.BoolVar(&opts.Delete, "yes", false, "delete; without this flag, prune only prints what it would delete")
	a.accessFlags(f)
	a.outputFlag(f)
	return cmd
}

func parseAge(value string) (time.Duration, error) {
	age, err := time.ParseDuration(value)
	for unit, length := range map[string]time.Duration{"d": 24 * time.Hour, "w": 7 * 24 * time.Hour} {
		if number, ok := strings.CutSuffix(value, unit); ok {
			var n uint64
			// 13 bits of weeks cannot overflow a duration.
			n, err = strconv.ParseUint(number, 10, 13)
			age = time.Duration(n) * length
		}
	}
	if err != nil || age <= 0 {
		return 0, errors.New("write an age such as 36h, 30d or 8w")
	}
	return age, nil
}

func printPlan(w io.Writer, p *release.PruneResult) {
	var rows [][]string
	for _, d := range p.Deletions {
		what := "manifest"
		if d.Ref.Digest == "" {
			what = "tag"
		}
		rows = append(rows, []string{what, d.Ref.String(), strings.Join(d.Tags, ",")})
	}
	for _, r := range p.Dropped {
		rows = append(rows, []string{"release", r.Ref.String(), r.Version})
	}
	for _, catalog := range p.Catalogs {
		rows = append(rows, []string{"catalog", payload.Ref{Repo: catalog.Repo, Digest: catalog.Digest}.String(), catalog.Tag})
	}
	for _, version := range p.OpenShift {
		rows = append(rows, []string{"openshift", version, ""})
	}
	ui.Table(w, []string{"DELETE", "NAME", "KNOWN AS"}, rows)
}

func summarisePrune(c *ui.Console, p *release.PruneResult, _ exitStatus) {
	if p.Unrecorded > 0 {
		c.Say("did not delete %s of this --name that no release record lists; a sync leaves such tags if it fails or has no --publish", ui.Count(p.Unrecorded, "keep tag"))
	}
	for _, used := range p.InUse {
		c.Say("kept %s, because it is in use in %s", used.Version, strings.Join(used.Clusters, ", "))
	}
	dropped, retained := ui.Count(len(p.Dropped), "release"), ui.Count(len(p.Retained), "release")
	if len(p.OpenShift) > 0 {
		dropped += " with OpenShift " + strings.Join(p.OpenShift, ", ")
	}
	switch {
	case len(p.Dropped)+len(p.Deletions) == 0:
		c.Say("nothing to prune; kept %s", retained)
	case p.Deleted:
		c.Say("pruned %s, and kept %s", dropped, retained)
		if p.Bytes > 0 {
			c.Say("next: to free up to %s of disk space, run the registry's own garbage collection, at a time when nothing is pushing to it; if the registry is distribution, restart it afterwards", ui.Bytes(p.Bytes))
		}
	default:
		c.Say("would prune %s (up to %s), and keep %s; to delete, run the same command with --yes", dropped, ui.Bytes(p.Bytes), retained)
	}
}
