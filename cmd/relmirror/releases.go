package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/ui"
	"github.com/relmirror/relmirror/mirror/release"
)

func (a *app) releasesCommand() *cobra.Command {
	var opts release.RecordsOptions
	cmd := &cobra.Command{
		Use:   "releases --to HOST[/PATH]",
		Short: "List the release records published in a mirror",
		Long: `List the release records that sync --publish has stored in a mirror, oldest
first. A record is listed only after all of its images were copied. You can give
a record's reference to any command that takes a lock file.

--float moves a floating tag, such as stable, to a published version before
listing. It copies nothing, and does not change the tags that images came with.`,
		Example: `  relmirror releases --to mirror.example/k8s
  relmirror releases --to mirror.example/k8s --name nightly -o name
  relmirror releases --to mirror.example/k8s --name nightly --float stable=41`,
		Args: noArgs("name the mirror with --to, and the release with --name"),
		Run: func(cmd *cobra.Command, _ []string) {
			runTask(a, cmd, task[release.RecordsResult]{
				do: func(ctx context.Context, env release.Env) (*release.RecordsResult, error) {
					opts.Env, opts.Target = env, a.settings.Naming
					return release.Records(ctx, opts)
				},
				print: a.printReleases,
				changes: func(c *ui.Console, listed *release.RecordsResult) {
					sayMovedTags(c, &release.SyncResult{MovedTags: listed.MovedTags})
				},
				summary: func(c *ui.Console, listed *release.RecordsResult, end exitStatus) {
					if len(listed.Releases) == 0 && end.exit == 0 {
						c.Say("found no release records; sync stores one if you add --publish VERSION")
					}
				},
			})
		},
	}
	f := cmd.Flags()
	a.toFlag(f)
	a.setting(f, "name", "list only the records that were published with this `NAME`", setTo(&a.settings.Name))
	f.Func("float", "move a floating tag to a version that was published with this --name: `TAG=VERSION` (repeatable)", func(pair string) error {
		tag, version, ok := strings.Cut(pair, "=")
		if !ok {
			return errors.New("write TAG=VERSION, such as stable=20260301")
		}
		opts.Floats = append(opts.Floats, release.Float{Tag: tag, Version: version})
		return nil
	})
	withoutVariable(f, "float")
	a.accessFlags(f)
	a.outputFlag(f, formatName)
	return cmd
}

func (a *app) printReleases(w io.Writer, listed *release.RecordsResult) {
	header := []string{"NAME", "VERSION", "PUBLISHED", "FLOATS", "RECORD"}
	if slices.ContainsFunc(listed.Releases, func(r release.Record) bool { return len(r.OpenShift) > 0 }) {
		header = append(header, "OPENSHIFT")
	}
	var rows [][]string
	for _, r := range listed.Releases {
		if a.output == formatName {
			fmt.Fprintln(w, r.Ref)
			continue
		}
		row := []string{r.Name, r.Version, r.Published.Format(time.RFC3339), strings.Join(r.Floats, ","), r.Ref.String(), strings.Join(r.OpenShift, ",")}
		rows = append(rows, row[:len(header)])
	}
	ui.Table(w, header, rows)
}
