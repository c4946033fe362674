package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/ui"
	"github.com/relmirror/relmirror/mirror/release"
)

const formatMarkdown outputFormat = "markdown"

func (a *app) diffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff OLD NEW",
		Short: "Show what changed between two lock files or release records",
		Long: `Compare two releases. OLD and NEW are each a lock file or a release record.

diff shows the images that were added, removed and changed, the tags that point
to another digest upstream, and how much has to be copied to bring a mirror from
OLD to NEW. For an OpenShift release it also shows the source commits of the
components.

It exits 0 whether or not anything changed.`,
		Example: `  relmirror diff old/lock.json relmirror-out/lock.json
  relmirror diff -o markdown mirror.example/relmirror-releases:shop_{41,42}`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 {
				return fmt.Errorf("diff takes two locks or release records, OLD and NEW, and got %d", len(args))
			}
			return nil
		},
		Run: func(cmd *cobra.Command, args []string) {
			runTask(a, cmd, task[release.DiffResult]{
				do: func(ctx context.Context, env release.Env) (*release.DiffResult, error) {
					return release.Diff(ctx, release.DiffOptions{Env: env, Old: release.Lock(args[0]), New: release.Lock(args[1])})
				},
				print: func(w io.Writer, d *release.DiffResult) {
					if a.output == formatMarkdown {
						printDiffMarkdown(w, d)
					} else {
						printDiffTable(w, d)
					}
				},
				summary: func(c *ui.Console, d *release.DiffResult, _ exitStatus) {
					if older, newer := describeOpenShift(d); older == newer && newer != "" {
						c.Say("both hold OpenShift %s", newer)
					}
					c.Say("%s", describeDiff(d))
				},
			})
		},
	}
	a.accessFlags(cmd.Flags())
	a.outputFlag(cmd.Flags(), formatMarkdown)
	return cmd
}

func describeDiff(d *release.DiffResult) string {
	n := map[release.ChangeKind]int{}
	for _, c := range d.Changes {
		n[c.Kind]++
	}
	return fmt.Sprintf("%d added, %d removed, %d changed, %d moved upstream, %d unchanged; %s to transfer",
		n[release.ImageAdded], n[release.ImageRemoved], n[release.ImageChanged], n[release.ImageMoved], d.Unchanged, ui.Bytes(d.Bytes))
}

// describeOpenShift gives each side's OpenShift versions, or nothing if neither has one.
func describeOpenShift(d *release.DiffResult) (older, newer string) {
	if len(d.OldOpenShift)+len(d.NewOpenShift) == 0 {
		return "", ""
	}
	return cmp.Or(strings.Join(d.OldOpenShift, ","), "none"), cmp.Or(strings.Join(d.NewOpenShift, ","), "none")
}

// describeVersion gives "TAG@DIGEST" with the digest cut short.
func describeVersion(v *release.ImageVersion) string {
	if v == nil {
		return ""
	}
	return strings.TrimPrefix(fmt.Sprintf("%s@%.12s", v.Image.Tag, v.Digest.Encoded()), "@")
}

// commits returns the source commits that a change spans, if it is a component's and they differ.
func commits(c release.Change) (older, newer string, ok bool) {
	if c.Old == nil || c.New == nil || c.Old.Commit == "" || c.New.Commit == "" {
		return "", "", false
	}
	return c.Old.Commit, c.New.Commit, c.Old.Commit != c.New.Commit
}

func printDiffTable(w io.Writer, d *release.DiffResult) {
	var rows [][]string
	if older, newer := describeOpenShift(d); older != newer {
		rows = append(rows, []string{"version", "OpenShift", older, newer, ""})
	}
	for _, c := range d.Changes {
		span := ""
		if older, newer, ok := commits(c); ok {
			span = fmt.Sprintf("%s %.12s..%.12s", c.New.Repository, older, newer)
		}
		rows = append(rows, []string{string(c.Kind), c.Name, describeVersion(c.Old), describeVersion(c.New), span})
	}
	ui.Table(w, []string{"CHANGE", "IMAGE", "OLD", "NEW", "COMMITS"}, rows)
}

// markdownCode returns text as code for a table cell. Text from images must not break out of its cell.
func markdownCode(text string) string {
	if text = strings.NewReplacer("`", "", "|", "", "\n", " ").Replace(text); text == "" {
		return ""
	}
	return "`" + ui.Readable(text) + "`"
}

var githubComparison = regexp.MustCompile(`^https://github\.com/[\w.-]+/[\w.-]+/compare/\w+\.\.\.\w+$`)

func printDiffMarkdown(w io.Writer, d *release.DiffResult) {
	fmt.Fprintf(w, "## Image changes\n\n%s.\n", describeDiff(d))
	if older, newer := describeOpenShift(d); older != newer {
		fmt.Fprintf(w, "\nOpenShift: from %s to %s.\n", markdownCode(older), markdownCode(newer))
	} else if newer != "" {
		fmt.Fprintf(w, "\nOpenShift: %s in both.\n", markdownCode(newer))
	}
	if len(d.Changes) > 0 {
		fmt.Fprint(w, "\n| Change | Image | Old | New | Commits |\n|---|---|---|---|---|\n")
	}
	for _, c := range d.Changes {
		span := ""
		if older, newer, ok := commits(c); ok {
			span = markdownCode(fmt.Sprintf("%.12s..%.12s", older, newer))
			link := fmt.Sprintf("%s/compare/%s...%s", strings.TrimSuffix(c.New.Repository, ".git"), older, newer)
			if c.Old.Repository == c.New.Repository && githubComparison.MatchString(link) {
				span = "[" + span + "](" + link + ")"
			}
		}
		fmt.Fprintf(w, "| %s | %s | %s | %s | %s |\n", c.Kind, markdownCode(c.Name), markdownCode(describeVersion(c.Old)), markdownCode(describeVersion(c.New)), span)
	}
}
