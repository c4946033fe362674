package main

import (
	"context"
	"io"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/ui"
	"github.com/relmirror/relmirror/mirror/release"
)

// A rewriteReport has the one rewritten file as text or, if it is not UTF-8, which JSON cannot hold, in base64.
type rewriteReport struct {
	Text   string `json:"text,omitempty"`
	Base64 []byte `json:"base64,omitempty"`
	*release.RewriteResult
}

func newRewriteReport(result *release.RewriteResult) *rewriteReport {
	switch {
	case result == nil:
		return nil
	case utf8.Valid(result.Data):
		return &rewriteReport{Text: string(result.Data), RewriteResult: result}
	}
	return &rewriteReport{Base64: result.Data, RewriteResult: result}
}

func (a *app) rewriteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rewrite [SOURCES] --to HOST[/PATH]",
		Short: "Point manifests at a mirror, without copying",
		Long: `Replace each image reference with the image's name in the mirror, leaving the
rest of each file as it is. Then check that no reference still points upstream.
No image is copied.

A single file, or - for standard input, is written to standard output. For more
files, give --out; the node configuration is written there too. With --lock,
references are pinned to the digests in that lock file. Without it, each keeps
the tag and digest that it has.`,
		Example: `  relmirror rewrite app.yaml --to mirror.example/k8s | kubectl apply -f -
  relmirror rewrite deploy/ --to mirror.example/k8s --lock lock.json --out out`,
		Run: func(cmd *cobra.Command, args []string) {
			a.addSources(args)
			runTask(a, cmd, task[rewriteReport]{
				do: func(ctx context.Context, env release.Env) (*rewriteReport, error) {
					input, err := a.settings.Input(a.media)
					if err != nil {
						return nil, err
					}
					result, err := release.Rewrite(ctx, release.RewriteOptions{Env: env, Input: input, Target: a.settings.Naming, Out: string(a.settings.Out)})
					return newRewriteReport(result), err
				},
				// The writer is buffered, and reports its error when it is flushed.
				print:   func(w io.Writer, result *rewriteReport) { _, _ = w.Write(result.Data) },
				summary: a.summariseRewrite,
			})
		},
	}
	f := cmd.Flags()
	a.sourceFlags(f)
	a.toFlag(f)
	a.emitFlags(f)
	a.outputFlag(f)
	a.setting(f, "out", "write manifests and configuration to `DIR`", setTo(&a.settings.Out))
	return cmd
}

func (a *app) summariseRewrite(c *ui.Console, result *rewriteReport, end exitStatus) {
	sayWaivers(c, result.Waivers)
	switch {
	case a.settings.Out == "":
	case result.Out == "":
		c.Say("%s was not changed, because of the findings above; fix them, and run the same command again", a.settings.Out)
	case end.exit != exitOK:
		c.Say("wrote %s for inspection; it is not safe to install until the findings are fixed", result.Out)
	default:
		c.Say("rewrote the references to %s into %s; nothing was copied", ui.CountImages(result.Images, result.Charts), result.Out)
	}
}
