package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/ui"
	"github.com/relmirror/relmirror/mirror/release"
)

func (a *app) configCommand() *cobra.Command {
	var opts release.ConfigureOptions
	cmd := &cobra.Command{
		Use:   "config [LOCKS] --to HOST[/PATH]",
		Short: "Write one node configuration for all the releases in a mirror",
		Long: `Write the node and cluster configuration that covers every published release of
every name in a mirror, for nodes that several teams share. Name the locks of
any syncs that were not published to cover those too.

Two releases that send one upstream repository to different places are refused.`,
		Example: `  relmirror config --to mirror.example/k8s --out node-config`,
		Run: func(cmd *cobra.Command, args []string) {
			runTask(a, cmd, task[release.ConfigureResult]{
				do: func(ctx context.Context, env release.Env) (*release.ConfigureResult, error) {
					opts.Env, opts.Target, opts.Waive = env, a.settings.Target(), a.settings.Waive
					for _, name := range args {
						opts.Locks = append(opts.Locks, release.Lock(name))
					}
					return release.Configure(ctx, opts)
				},
				summary: func(c *ui.Console, result *release.ConfigureResult, end exitStatus) {
					if end.exit == exitOK {
						c.Say("wrote the configuration for %s to %s", ui.Count(len(result.Releases)+len(args), "release"), result.Out)
						saySteps(c, result.Steps)
					}
				},
			})
		},
	}
	f := cmd.Flags()
	a.toFlag(f)
	// The key out in the configuration file is for sync, and does not apply here.
	f.StringVar(&opts.Out, "out", "relmirror-config", "write the configuration to `DIR`")
	a.fallbackFlag(f)
	a.accessFlags(f)
	a.outputFlag(f)
	return cmd
}
