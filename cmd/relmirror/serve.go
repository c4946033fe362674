package main

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/ui"
	"github.com/relmirror/relmirror/mirror/release"
)

func (a *app) serveCommand() *cobra.Command {
	var opts release.ServeOptions
	cmd := &cobra.Command{
		Use:   "serve DIR [BASE...]",
		Short: "Serve air-gap media as a read-only registry",
		Long: `Serve media as a read-only registry, so that the first node can boot before any
other registry exists. Images have the names that sync would give them. To serve
a delta (media packed with --since), also name the media that it builds on.

On any address but loopback, serve uses TLS. It generates a certificate unless
you give one with --tls-cert. Ctrl-C lets running pulls finish, and exits 0.`,
		Example: `  relmirror serve /mnt/usb/shop
  relmirror serve /mnt/usb/shop --listen :5000 --to boot.example:5000 --out boot`,
		Run: func(cmd *cobra.Command, args []string) {
			a.media.Dirs = append(args, a.media.Dirs...)
			// The mirror and the output in relmirror.yaml are those of sync, not of this server.
			a.pending = slices.Insert(a.pending, 0, func() error {
				a.settings.To, a.settings.Out = "", ""
				return nil
			})
			runTask(a, cmd, task[release.ServeResult]{
				do: func(ctx context.Context, env release.Env) (*release.ServeResult, error) {
					s := a.settings
					opts.Env, opts.Media, opts.Options, opts.Helm = env, a.media, s.Options, s.Helm.Options()
					opts.HelmFor = s.ChartOptions()
					opts.Target, opts.Out = s.Naming, string(s.Out)
					opts.Ready = func(served release.ServeResult) { a.sayServing(served, opts.Out) }
					return release.Serve(ctx, opts)
				},
				summary: func(c *ui.Console, _ *release.ServeResult, _ exitStatus) { c.Say("stopped") },
			})
		},
	}
	f, s := cmd.Flags(), &a.settings
	f.Func("listen", "listen on `ADDR`; to accept other machines, use :5000 (default \"127.0.0.1:5000\")", setTo(&opts.Listen))
	a.setting(f, "to", "the `HOST[/PATH]` at which nodes reach this server (default: --listen)", setTo(&s.To))
	a.setting(f, "out", "write the lock, manifests and configuration for this server to `DIR`", setTo(&s.Out))
	f.Func("tls", "whether to use TLS (`MODE`): auto (default; on, except on a loopback address), on or off", oneOf(&opts.TLS, release.TLSAuto, release.TLSOn, release.TLSOff))
	completeWith(f, "tls", release.TLSAuto, release.TLSOn, release.TLSOff)
	f.StringVar(&opts.CertFile, "tls-cert", "", "use the certificate chain in this PEM `FILE`")
	f.StringVar(&opts.KeyFile, "tls-key", "", "the `FILE` with the key of --tls-cert")
	f.StringVar(&opts.TLSDir, "tls-dir", "relmirror-tls", "keep a generated certificate in `DIR`")
	a.setting(f, "ca-file", "the PEM `FILE` of the CA that signed --tls-cert, to put in the node configuration (repeatable)", appendTo(&s.CAFiles))
	f.StringVar(&opts.Htpasswd, "htpasswd", "", "allow only the users in this `FILE`, as htpasswd -B writes it")
	a.mediaFlags(f)
	a.emitFlags(f)
	a.helmFlags(f)
	a.valuesForFlag(f)
	a.scanFlags(f)
	a.outputFlag(f)
	return cmd
}

// sayServing prints the warnings and the summary as soon as the server listens, since it ends only when stopped.
func (a *app) sayServing(served release.ServeResult, out string) {
	a.console.Problems(a.warnings)
	a.warnings = nil
	if served.CAFile != "" {
		a.console.Say("serve generated its own certificate, so nodes and other clients must trust the CA in %s", served.CAFile)
	}
	if out != "" {
		a.console.Say("wrote the manifests and configuration for this server to %s", out)
	}
	a.console.Say("serving %s at %s, listening on %s; Ctrl-C stops", strings.Join(a.media.Dirs, " and "), served.URL, served.Address)
}
