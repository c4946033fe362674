package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/ui"
	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/mirror/release"
)

func (a *app) syncCommand() *cobra.Command {
	var opts release.SyncOptions
	cmd := &cobra.Command{
		Use:        "sync [SOURCES] --to HOST[/PATH]",
		SuggestFor: []string{"mirror", "copy", "push", "load", "import"},
		Short:      "Copy a release to a mirror, and rewrite it to use the mirror",
		Long: `Find every image in the sources, and copy it to the mirror by digest. Then write
manifests and node configuration that use the mirror, and check that none of the
manifests still points upstream.

When sync exits 0, the release can be installed without access to upstream,
apart from the findings that you waived. That does not hold for --dry-run or
--shard, which do only part of the work.

Only when every image is in the mirror and there are no findings does sync move
existing tags, replace --out and publish the release record, in that order. A
run that stops earlier may have added images and new tags to the mirror. Run the
same command again to continue.`,
		Example: `  relmirror sync deploy/ --to mirror.example/k8s
  relmirror sync deploy/ --to mirror.example/k8s --dry-run
  relmirror sync --media /mnt/usb/shop --to mirror.example/k8s
  relmirror sync --image nginx:1.27 --to mirror.example/k8s
  relmirror sync -c relmirror.yaml --name nightly --publish 2026-03-01`,
		Run: func(cmd *cobra.Command, args []string) {
			a.addSources(args)
			runTask(a, cmd, task[release.SyncResult]{
				do: func(ctx context.Context, env release.Env) (_ *release.SyncResult, err error) {
					s := a.settings
					if opts.Input, err = s.Input(a.media); err != nil {
						return nil, err
					}
					opts.Env, opts.Target, opts.Out, opts.OverwriteTags = env, s.Naming, string(s.Out), s.OverwriteTags
					opts.Publish.Floats, opts.Publish.IncludeSecrets = s.Float, s.IncludeSecrets
					return release.Sync(ctx, opts)
				},
				print: func(w io.Writer, s *release.SyncResult) {
					fmt.Fprint(w, s.Missing)
					if s.DryRun || a.output == formatTable {
						printTotals(w, s.Totals, s.DryRun)
					}
				},
				changes: sayMovedTags,
				summary: func(c *ui.Console, s *release.SyncResult, end exitStatus) {
					summariseSync(c, s, opts.Shard, end)
					if s.Committed && len(a.media.Dirs) > 0 {
						c.Say("next: %s is the receipt, which lists what the mirror now has; take it to the connected side and give it to the next pack as --since, so that only what is new is packed", filepath.Join(s.Out, "lock.json"))
					}
				},
				finally: func(s *release.SyncResult, end exitStatus) error { return a.writeMetrics(s, opts, end) },
			})
		},
	}
	f := cmd.Flags()
	a.toFlag(f)
	a.setting(f, "out", "write the lock file, the rewritten manifests and the node configuration to `DIR` (default \"relmirror-out\")", setTo(&a.settings.Out))
	f.BoolVar(&opts.DryRun, "dry-run", false, "show what would be copied, and write nothing")
	a.copyOutputFlag(f)
	a.mediaFlags(f)
	a.emitFlags(f)
	a.resolveFlags(f)
	a.transferFlags(f)
	a.boolSetting(f, "overwrite-tags", "overwrite a tag in the mirror even if relmirror did not set it, or the new image has fewer platforms", &a.settings.OverwriteTags)
	f.BoolVar(&opts.Repair, "repair", false, "read back each blob that the mirror has, and copy what is missing or damaged")
	f.Func("shard", "split the copy over N machines: copy only part `I/N` (I counts from 0) of the images in --lock, and publish nothing", func(value string) (err error) {
		opts.Shard, err = parseShard(value)
		return err
	})
	// An empty version is refused: it is probably an unset variable in a script that means to publish.
	f.Func("publish", "after the copy, store a release record (the lock and the sources) in the mirror as this `VERSION` of --name", setTo(&opts.Publish.Version))
	a.setting(f, "float", "with --publish, move the floating `TAG`, such as latest, to the new record and to its OpenShift release image (repeatable)", commaSeparated(replaceList(&a.settings.Float)))
	f.BoolVar(&opts.Publish.Force, "force", false, "with --publish, replace the release record if that version already exists with other content")
	a.boolSetting(f, "include-secrets", "allow secrets and Helm values in the release record, although every node can read it", &a.settings.IncludeSecrets)
	f.StringVar(&a.metricsFile, "metrics-file", "", "write Prometheus metrics to `FILE`, also on failure")
	a.sourceFlags(f)
	return cmd
}

func parseShard(value string) (mirror.Shard, error) {
	i, n, _ := strings.Cut(value, "/")
	index, indexErr := strconv.Atoi(i)
	count, countErr := strconv.Atoi(n)
	if indexErr != nil || countErr != nil || index < 0 || index >= count {
		return mirror.Shard{}, errors.New("write I/N with I from 0 to N-1, such as 0/4")
	}
	return mirror.Shard{Index: index, Count: count}, nil
}

func printTotals(w io.Writer, totals release.Totals, dryRun bool) {
	var rows [][]string
	for _, img := range totals.Images {
		rows = append(rows, []string{img.Source.String(), img.Target, outcomeWord(img.Outcome, dryRun), ui.Bytes(img.Bytes)})
	}
	ui.Table(w, []string{"IMAGE", "TARGET", "OUTCOME", "TRANSFER"}, rows)
}

func outcomeWord(outcome mirror.Outcome, dryRun bool) string {
	if dryRun && outcome == mirror.OutcomeCopied {
		return "to-copy"
	}
	return string(outcome)
}

// describeTotals gives "184 images to X (12 copied, 172 already present), 1.4 GB in 38s".
func describeTotals(m release.Totals, where string, dryRun bool, end exitStatus) string {
	copied, took := "copied", " in "+end.took.Round(100*time.Millisecond).String()
	if dryRun {
		copied, took = "to copy", " to transfer"
	}
	counts := fmt.Sprintf("%d %s, %d already present", m.Copied, copied, m.Present)
	if m.Failed > 0 {
		counts += fmt.Sprintf(", %d failed", m.Failed)
	}
	return fmt.Sprintf("%s to %s (%s), %s%s", ui.CountImages(m.Copied+m.Present, m.Charts), where, counts, ui.Bytes(m.BytesCopied), took)
}

func sayMovedTags(c *ui.Console, s *release.SyncResult) {
	verb := "moved"
	if s.DryRun {
		verb = "would move"
	}
	for _, m := range s.MovedTags {
		c.Say("%s %s from %s to %s", verb, m.Tag, m.From, m.To)
	}
}

func summariseSync(c *ui.Console, s *release.SyncResult, shard mirror.Shard, end exitStatus) {
	sayWaivers(c, s.Waivers)
	saySigners(c, slices.Collect(maps.Values(s.Signers)), len(s.Images), s.Charts)
	totals := describeTotals(s.Totals, s.Mirror, s.DryRun, end)
	switch {
	case s.Missing != "":
		c.Say("nothing was written, because the mirror lacks content that this delta leaves out")
	case s.DryRun:
		c.Say("would mirror %s; nothing was written", totals)
		sayRepositories(c, s.Repositories)
	case shard.Count > 0:
		c.Say("shard %d/%d copied %s in %s; when all shards are done, run the same command without --shard to set the tags and write the output",
			shard.Index, shard.Count, ui.Bytes(s.BytesCopied), end.took.Round(100*time.Millisecond))
	case s.Committed:
		c.Say("mirrored %s", totals)
		if r := s.Record; r != nil {
			c.Say("published %s %s as %s", r.Name, r.Version, r.Ref)
		}
		saySteps(c, s.Steps)
	default:
		c.Say("copied %s", totals)
		c.Say("%s was not written, because of the problems above; fix them, and run the same command again to continue", s.Out)
	}
}

// sayRepositories lists what an administrator may have to create in the registry before a sync.
func sayRepositories(c *ui.Console, repositories []string) {
	var projects []string
	for _, name := range repositories {
		if parts := strings.SplitN(name, "/", 3); len(parts) == 3 {
			projects = append(projects, parts[1])
		}
	}
	if len(repositories) > 0 {
		c.Say("some registries, such as ECR, do not create a repository on push; in those, create these first:")
	}
	for _, name := range repositories {
		c.Say("  %s", name)
	}
	if slices.Sort(projects); len(projects) > 0 {
		c.Say("these organisations (Quay) or projects (Harbor) must exist: %s", strings.Join(slices.Compact(projects), ", "))
	}
}

func saySteps(c *ui.Console, steps []string) {
	for _, step := range steps {
		c.Say("next: %s", step)
	}
}
