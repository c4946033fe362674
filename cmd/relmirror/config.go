package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/config"
	"github.com/relmirror/relmirror/cmd/relmirror/internal/install"
	"github.com/relmirror/relmirror/cmd/relmirror/internal/pipeline"
	"github.com/relmirror/relmirror/cmd/relmirror/internal/ui"
)

func (a *app) configCommand() *cobra.Command {
	var out string
	cmd := &cobra.Command{
		Use:   "config [LOCKS] --to HOST[/PATH]",
		Short: "Write one node configuration for all the releases in a mirror",
		Long: `Write the node and cluster configuration that covers every published release of
every name in a mirror, for nodes that several teams share. Name the locks of
any syncs that were not published to cover those too.

Two releases that send one upstream repository to different places are refused.`,
		Example: `  relmirror config --to mirror.example/k8s --out node-config`,
		Run: func(cmd *cobra.Command, args []string) {
			perform(a, cmd, task[pipeline.Configured]{
				do: func(ctx context.Context, r *pipeline.Run) (*pipeline.Configured, error) {
					// The configuration file's out is sync's.
					r.Out = config.Path(out)
					return r.Configure(ctx, args)
				},
				summary: func(c *ui.Console, result *pipeline.Configured, end ending) {
					if end.exit == exitOK {
						c.Say("wrote the configuration for %s to %s", ui.Count(len(result.Releases)+len(args), "release"), result.Out)
						c.Say("next: %s", install.NodeStep(result.Out))
					}
				},
			})
		},
	}
	f := cmd.Flags()
	a.toFlag(f)
	f.StringVar(&out, "out", "relmirror-config", "write the configuration to `DIR`")
	a.fallbackFlag(f)
	a.accessFlags(f)
	a.outputFlag(f)
	return cmd
}
