package main

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/config"
	"github.com/relmirror/relmirror/cmd/relmirror/internal/ui"
	"github.com/relmirror/relmirror/mirror/release"
	"github.com/relmirror/relmirror/payload"
)

// An app is one invocation of the program.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer

	// settings are complete once loadSettings has run. Until then, flags queue their changes in pending.
	settings    config.Settings
	pending     []func() error
	configFiles []string
	// patternArgs are the places of the arguments that --deep took for patterns.
	patternArgs map[int]bool
	media       release.Media

	display     ui.Options
	output      outputFormat
	metricsFile string
	console     *ui.Console
	// warnings are those of the command's work that are not shown yet.
	warnings payload.Problems
	exit     int
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "relmirror",
		Short: "Mirror every image of a release, and leave nothing pointing upstream",
		Long: `relmirror finds every container image that a Kubernetes or OpenShift release
needs, copies them by digest to a private registry or to air-gap media, and
writes the manifests and node configuration that use them.

The sources are your input: manifests, charts, image lists and the like. A
release is everything that they need: images, charts and manifests. Upstream is
the registries that the images come from, and the mirror is the registry that
they are copied to. A lock file (a lock) lists the digest of every image. A
finding is a problem that could stop an offline install; a waiver in
relmirror.yaml accepts one.

Flags other than --yes, --force and --prune can also be set in the environment:
--ca-file is RELMIRROR_CA_FILE. Flags win over variables, and variables over
the file given to --config.

` + exitCodesHelp,
		Example: `  relmirror list deploy/
  relmirror sync deploy/ --to mirror.example/k8s`,
		Version:       buildVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	a.displayFlags(root.PersistentFlags())
	root.AddCommand(
		a.listCommand(),
		a.syncCommand(),
		a.rewriteCommand(),
		a.lockCommand(),
		a.packCommand(),
		a.serveCommand(),
		a.verifyCommand(),
		a.reportCommand(),
		a.auditCommand(),
		a.diffCommand(),
		a.releasesCommand(),
		a.configCommand(),
		a.pruneCommand(),
	)
	arrangeHelp(root)
	return root
}

// main runs a command line and returns its exit code.
func (a *app) main(ctx context.Context, args []string) int {
	root := a.root()
	root.SetArgs(args)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	checkShellName(root)
	checkHelpTopic(root)
	// Commands report their own problems, so an error here is one that cobra found in the command line.
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil {
		return a.reportUsageError(cmd, args, err)
	}
	return a.exit
}
