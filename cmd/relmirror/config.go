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
		Long: `Write one set of node and cluster configuration for a mirror that several teams
share. It covers every release record that sync --publish has stored in the
mirror, under any --name. To cover a sync that ran without --publish too, give
its lock file as an argument.

It fails if two releases copied the same upstream repository to different
places in the mirror, because a node can be sent to only one of them.`,
		Example: `  relmirror config --to mirror.example/k8s --out node-config`,
		Run: func(cmd *cobra.Command, args []string) {
			runTask(a, cmd, task[release.ConfigureResult]{
				do: func(ctx context.Context, env release.Env) (*release.ConfigureResult, error) {
					opts.Env, opts.Target, opts.Waive = env, a.settings.Naming, a.settings.Waive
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
	a.nodeFlags(f)
	a.accessFlags(f)
	a.outputFlag(f)
	return cmd
}
