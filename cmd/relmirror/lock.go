package main

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/pipeline"
	"github.com/relmirror/relmirror/cmd/relmirror/internal/ui"
	"github.com/relmirror/relmirror/payload"
)

func (a *app) lockCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "lock [SOURCES]",
		Short: "Resolve every tag to a digest, without copying",
		Long: `Resolve each image of the sources and print the lock. Nothing is copied.

Give the lock to --lock, so that several runs, such as the shards of one
copy, see the same images; or to diff, to see what a refresh would change.`,
		Example: `  relmirror lock deploy/ > lock.json
  relmirror diff relmirror-out/lock.json lock.json`,
		Run: func(cmd *cobra.Command, args []string) {
			a.addSources(args)
			perform(a, cmd, task[pipeline.Locked]{
				do: func(ctx context.Context, r *pipeline.Run) (*pipeline.Locked, error) { return r.Resolve(ctx) },
				// The writer is buffered, and reports its error when it is flushed.
				print: func(w io.Writer, locked *pipeline.Locked) { _, _ = w.Write(locked.Encoded) },
				summary: func(c *ui.Console, locked *pipeline.Locked, _ ending) {
					content := locked.Lock.Content
					sayWaivers(c, content.Waivers)
					c.Say("locked %s, %s in all", ui.Count(len(content.Images), "image"), ui.Bytes(payload.Size(content.Images)))
				},
			})
		},
	}
	a.sourceFlags(cmd.Flags())
	a.resolveFlags(cmd.Flags())
	return cmd
}
