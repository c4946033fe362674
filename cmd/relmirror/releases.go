package main

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/ui"
	"github.com/relmirror/relmirror/mirror/release"
)

func (a *app) releasesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "releases --to HOST[/PATH]",
		Short: "List the releases published in a mirror",
		Long: `List the releases that sync --publish has recorded in a mirror, oldest first.
A release that is listed is whole. Its record's reference is accepted wherever
a lock is.`,
		Example: `  relmirror releases --to mirror.example/k8s
  relmirror releases --to mirror.example/k8s --name nightly -o name`,
		Args: noArgs("name the mirror with --to, and the release with --name"),
		Run: func(cmd *cobra.Command, _ []string) {
			runTask(a, cmd, task[release.RecordsResult]{
				do: func(ctx context.Context, env release.Env) (*release.RecordsResult, error) {
					return release.Records(ctx, release.RecordsOptions{Env: env, Target: a.settings.Target()})
				},
				print: a.printReleases,
				summary: func(c *ui.Console, listed *release.RecordsResult, _ exitStatus) {
					if len(listed.Releases) == 0 {
						c.Say("no releases; sync --publish makes one")
					}
				},
			})
		},
	}
	f := cmd.Flags()
	a.toFlag(f)
	a.setting(f, "name", "list only the releases of this `NAME`", setTo(&a.settings.Name))
	a.accessFlags(f)
	a.outputFlag(f, formatName)
	return cmd
}

func (a *app) printReleases(w io.Writer, listed *release.RecordsResult) {
	var rows [][]string
	for _, r := range listed.Releases {
		if a.output == formatName {
			fmt.Fprintln(w, r.Ref)
			continue
		}
		rows = append(rows, []string{r.Name, r.Version, r.Published.Format(time.RFC3339), strings.Join(r.Floats, ","), r.Ref.String()})
	}
	printTable(w, []string{"NAME", "VERSION", "PUBLISHED", "FLOATS", "RECORD"}, rows)
}
