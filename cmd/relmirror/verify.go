package main

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/ui"
	"github.com/relmirror/relmirror/mirror/release"
)

func (a *app) verifyCommand() *cobra.Command {
	var opts release.VerifyOptions
	cmd := &cobra.Command{
		Use:   "verify --lock LOCK | --media DIR",
		Short: "Check that a mirror or media has every image, undamaged",
		Long: `Check that the mirror has every manifest, layer, signature and tag in a lock
file, and list the images that have a missing or damaged part.

verify checks the mirror that the lock was written for, or the one in --to. To
fix what it finds, run the original sync command again with --repair.

With --media, verify checks the checksum of every file on air-gap media. To fix
the media, run the original pack command again with --repair.
Add --media-key to check who packed it, and --strict to find added files.`,
		Example: `  relmirror verify --lock relmirror-out/lock.json
  relmirror verify --lock relmirror-out/lock.json --rehash
  relmirror verify --media /mnt/usb/shop --media-key media.pub --strict`,
		Args: noArgs("name a lock with --lock, or media with --media"),
		Run: func(cmd *cobra.Command, _ []string) {
			runTask(a, cmd, task[release.VerifyResult]{
				do: func(ctx context.Context, env release.Env) (*release.VerifyResult, error) {
					opts.Env, opts.Lock, opts.Target, opts.Media = env, release.Lock(a.settings.Lock), a.settings.Naming, a.media
					return release.Verify(ctx, opts)
				},
				print:   a.printAffected,
				summary: summariseVerify,
			})
		},
	}
	f := cmd.Flags()
	a.setting(f, "lock", "check the mirror against this `LOCK` file or release record", setTo(&a.settings.Lock))
	a.mediaFlags(f)
	a.setting(f, "max-file-size", "size limit for a lock file, and for the sources stored on media (`SIZE`, default 256MiB)", setTo(&a.settings.Limits.FileSize))
	a.toFlag(f)
	a.layoutFlag(f)
	a.nameFlag(f)
	a.accessFlags(f)
	a.transferFlags(f)
	a.outputFlag(f)
	f.BoolVar(&opts.Rehash, "rehash", false, "download everything from the mirror and check its digest, instead of only checking that it exists")
	f.BoolVar(&opts.Strict, "strict", false, "with --media, also report each file that is not part of the media, such as one that someone added")
	return cmd
}

func (a *app) printAffected(w io.Writer, v *release.VerifyResult) {
	var rows [][]string
	for _, p := range a.console.Fold(v.Defects) {
		rows = append(rows, []string{p.Image, string(p.Code), p.Message})
	}
	ui.Table(w, []string{"IMAGE", "STATE", "PROBLEM"}, rows)
}

func summariseVerify(c *ui.Console, v *release.VerifyResult, end exitStatus) {
	what := ui.CountImages(v.Images, v.Charts) + " (" + ui.Bytes(v.Bytes) + ") in " + v.Store
	if v.Signature != nil && v.Signature.Verified {
		c.Say("the media's signature is valid: it was made with %s", v.Signature.Signer)
	}
	switch {
	case len(v.Defects) > 0:
		c.Say("checked %s, and found %s", what, ui.Count(len(c.Fold(v.Defects)), "problem"))
	case end.exit != exitOK:
		c.Say("could not finish checking the %s, because of the errors above", what)
	case v.Hashed:
		c.Say("verified %s: all content was read, and matches its digests", what)
	default:
		c.Say("verified %s: every manifest, layer and tag exists; add --rehash to also download them and check their digests", what)
	}
}
