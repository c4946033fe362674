package main

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/ui"
	"github.com/relmirror/relmirror/mirror/release"
	"github.com/relmirror/relmirror/payload"
)

func (a *app) lockCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "lock [SOURCES]",
		Short: "Resolve every tag to a digest, without copying",
		Long: `Look up the digest of every image in the sources, and print the result as a lock
file (a lock). Nothing is copied.

Give the lock to --lock, so that several runs copy exactly the same images even
if a tag changes upstream in between. Or give it to diff, with the lock of the
last sync, to see what a new sync would change.`,
		Example: `  relmirror lock deploy/ > lock.json
  relmirror diff relmirror-out/lock.json lock.json`,
		Run: func(cmd *cobra.Command, args []string) {
			a.addSources(args)
			var encoded []byte
			runTask(a, cmd, task[payload.Lock]{
				do: func(ctx context.Context, env release.Env) (*payload.Lock, error) {
					input, err := a.settings.Input(a.media)
					if err != nil {
						return nil, err
					}
					lock, err := release.Resolve(ctx, release.ResolveOptions{Env: env, Input: input, Target: a.settings.Naming})
					if err == nil {
						encoded, err = lock.Encode()
					}
					return lock, err
				},
				// The writer is buffered, and reports its error when it is flushed.
				print: func(w io.Writer, _ *payload.Lock) { _, _ = w.Write(encoded) },
				summary: func(c *ui.Console, lock *payload.Lock, _ exitStatus) {
					sayWaivers(c, lock.Content.Waivers)
					sayLockedSigners(c, lock)
					images := lock.Content.Images
					c.Say("locked %s, %s in all", ui.CountImages(len(images), payload.CountCharts(images)), ui.Bytes(payload.Size(images)))
				},
			})
		},
	}
	a.sourceFlags(cmd.Flags())
	a.resolveFlags(cmd.Flags())
	return cmd
}
