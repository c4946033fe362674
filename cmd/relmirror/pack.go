package main

import (
	"cmp"
	"context"
	"io"
	"maps"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/config"
	"github.com/relmirror/relmirror/cmd/relmirror/internal/ui"
	"github.com/relmirror/relmirror/mirror/release"
	"github.com/relmirror/relmirror/payload"
)

func (a *app) packCommand() *cobra.Command {
	var opts release.PackOptions
	cmd := &cobra.Command{
		Use:        "pack [SOURCES] --media DIR",
		SuggestFor: []string{"save", "export"},
		Short:      "Copy a release to air-gap media",
		Long: `Copy every image, with the lock file and the sources, to a directory (the media)
that you can carry across an air gap. Inside, load the media into a registry
with sync --media, or use it as a registry with serve.

pack also checks that the manifests can be rewritten to use a mirror, so that
you see any findings while you are still connected. Until pack exits 0, the
media holds the release that it held before, if any. If pack stops early, run
the same command again to continue.`,
		Example: `  relmirror pack deploy/ --media /mnt/usb/shop
  relmirror pack deploy/ --media /mnt/usb/shop --volume-size 4GB
  relmirror pack deploy/ --media /mnt/usb/update --since relmirror-out/lock.json`,
		Run: func(cmd *cobra.Command, args []string) {
			a.addSources(args)
			runTask(a, cmd, task[release.PackResult]{
				do: func(ctx context.Context, env release.Env) (_ *release.PackResult, err error) {
					if opts.Input, err = a.settings.Input(a.media); err != nil {
						return nil, err
					}
					opts.Env, opts.Target = env, a.settings.Naming
					opts.VolumeSize = cmp.Or(opts.VolumeSize, int64(a.settings.VolumeSize))
					return release.Pack(ctx, opts)
				},
				print: func(w io.Writer, p *release.PackResult) {
					if p.DryRun || a.output == formatTable {
						printPacked(w, p)
					}
				},
				summary: func(c *ui.Console, p *release.PackResult, end exitStatus) {
					if summarisePack(c, p, end); p.Committed {
						a.sayHowToImport(c, p, opts.KeyFile, cmd.Flags())
					}
				},
			})
		},
	}
	f := cmd.Flags()
	f.StringVar(&opts.Dir, "media", "", "write the media to `DIR`")
	f.StringVar(&opts.KeyFile, "media-key", "", "sign the lock and sources with the private key in this PEM `FILE`")
	f.Func("volume-size", "write numbered files of at most `SIZE`, such as 4GB, instead of an OCI layout", setTo((*config.Size)(&opts.VolumeSize)))
	f.StringArrayVar(&opts.Since, "since", nil, "pack a delta, which leaves out what is already inside the air gap according to `BASE`: earlier media, the lock.json that sync wrote inside, or the list of missing blobs that it printed (repeatable)")
	f.BoolVar(&opts.DryRun, "dry-run", false, "show what would be packed and its size, and write nothing")
	f.BoolVar(&opts.Repair, "repair", false, "check every file on the media, and download again what is damaged")
	f.BoolVar(&opts.Prune, "prune", false, "delete from the media what only earlier releases needed")
	a.setting(f, "to", "check the rewritten manifests against the mirror's address `HOST[/PATH]`, if you know it already", setTo(&a.settings.To))
	a.emitFlags(f)
	a.resolveFlags(f)
	a.transferFlags(f)
	a.copyOutputFlag(f)
	a.sourceFlags(f)
	return cmd
}

// mediaFlags are for the commands that read media.
func (a *app) mediaFlags(f *pflag.FlagSet) {
	f.StringArrayVar(&a.media.Dirs, "media", nil, "read the release from the media in `DIR` (repeatable: a delta, and the earlier media that it builds on)")
	f.StringVar(&a.media.KeyFile, "media-key", "", "refuse media that the public key in this PEM `FILE` did not sign")
}

func printPacked(w io.Writer, p *release.PackResult) {
	var rows [][]string
	for _, img := range p.Images {
		rows = append(rows, []string{img.Source.String(), outcomeWord(img.Outcome, p.DryRun), ui.Bytes(img.Bytes)})
	}
	ui.Table(w, []string{"IMAGE", "OUTCOME", "TRANSFER"}, rows)
}

func summarisePack(c *ui.Console, p *release.PackResult, end exitStatus) {
	sayWaivers(c, p.Waivers)
	saySigners(c, slices.Collect(maps.Values(p.Signers)), len(p.Images), p.Charts)
	totals := describeTotals(p.Totals, p.Media, p.DryRun, end)
	size := ui.Bytes(p.Size)
	if p.Volumes > 0 {
		size += " in " + ui.Count(p.Volumes, "volume")
	}
	if p.Signed {
		size += ", signed"
	}
	if p.Omitted > 0 {
		size += "; it leaves out " + ui.Bytes(p.Omitted) + " that the mirror already has"
	}
	switch {
	case p.DryRun:
		c.Say("would pack %s; nothing was written", totals)
		c.Say("the release would take %s", size)
	case p.Committed:
		if p.Repaired > 0 {
			c.Say("downloaded %s again", ui.Count(p.Repaired, "damaged blob"))
		}
		c.Say("packed %s", totals)
		c.Say("the release takes %s", size)
	default:
		c.Say("copied %s", totals)
		c.Say("%s does not hold this release yet, because of the problems above; fix them, and run the same command again to continue", p.Media)
	}
}

// sayHowToImport gives the commands that follow a pack. keyFile is the private key that this run was given, if any.
func (a *app) sayHowToImport(c *ui.Console, p *release.PackResult, keyFile string, f *pflag.FlagSet) {
	media, with := "--media "+payload.ShellQuote(p.Media), ""
	if p.Signed {
		with = " (add --media-key with the public key to check its signature)"
	}
	if keyFile != "" {
		// verify takes the private key too, but that key must not go inside with the import command.
		c.Say("next: check the media, and any copy that you make of it: relmirror verify %s --media-key %s", media, payload.ShellQuote(keyFile))
	} else {
		c.Say("next: check the media, and any copy that you make of it%s: relmirror verify %s", with, media)
	}
	if a.settings.To == "" {
		c.Say("next: inside the air gap, import it%s, with your registry in place of HOST/PATH: relmirror sync %s%s --to HOST/PATH", with, media, a.mirrorArgs(f))
	} else {
		c.Say("next: inside the air gap, import it%s: relmirror sync %s%s", with, media, a.mirrorArgs(f))
	}
}

// mirrorArgs repeats the arguments of this run that describe the mirror, which the media does not record. Each follows a space.
func (a *app) mirrorArgs(f *pflag.FlagSet) (args string) {
	s := a.settings
	add := func(flag string, values ...string) {
		for _, value := range values {
			if f.Changed(flag) && value != "" {
				args += " --" + flag + " " + payload.ShellQuote(value)
			}
		}
	}
	add("config", a.configFiles...)
	add("to", s.To)
	add("layout", string(s.Layout))
	add("name", s.Name)
	add("pin", string(s.Pin))
	for _, nodes := range s.Nodes {
		add("nodes", string(nodes))
	}
	if f.Changed("allow-fallback") {
		args += " --allow-fallback=" + strconv.FormatBool(s.AllowFallback)
	}
	return args
}
