package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/ui"
	"github.com/relmirror/relmirror/mirror/release"
	"github.com/relmirror/relmirror/payload"
)

func (a *app) listCommand() *cobra.Command {
	var opts release.FindOptions
	var browse browseFlags
	cmd := &cobra.Command{
		Use:   "list [SOURCES]",
		Short: "Print every image and where it was found",
		Long: `Print every image that the sources need, and where each was found.

Sources are files, directories, URLs or - for standard input, recognised by
content: manifests, templates, configuration files, image lists, Helm charts and
Kustomize trees. Only URLs, and charts that the sources name, need the network.

To see what there is to choose from, --packages lists the operators of each
catalog. Without --catalog, --channel lists the OpenShift versions in a channel.`,
		Example: `  relmirror list deploy/
  helm template ./chart | relmirror list -o name -
  relmirror list deploy/ --why quay.io/calico/cni
  relmirror list --catalog quay.io/operatorhubio/catalog:latest --packages
  relmirror list --channel stable-4.20`,
		Run: func(cmd *cobra.Command, args []string) {
			a.addSources(args)
			if browse.asked(cmd.Flags()) {
				runTask(a, cmd, a.browseTask(&browse, args))
				return
			}
			runTask(a, cmd, task[payload.Inventory]{
				do: func(ctx context.Context, env release.Env) (_ *payload.Inventory, err error) {
					if opts.Input, err = a.settings.Input(a.media); err != nil {
						return nil, err
					}
					opts.Env, opts.Target = env, a.settings.Naming
					return release.Find(ctx, opts)
				},
				print: func(w io.Writer, inv *payload.Inventory) {
					switch {
					case a.output == formatName:
						printNames(w, inv.Images)
					case opts.Only != "":
						printReasons(w, inv.Images)
					default:
						printInventory(w, inv)
					}
				},
				summary: func(c *ui.Console, inv *payload.Inventory, _ exitStatus) { sayWaivers(c, inv.Waivers) },
			})
		},
	}
	f := cmd.Flags()
	a.sourceFlags(f)
	a.outputFlag(f, formatName)
	f.BoolVar(&opts.Strict, "strict", false, "exit 3 if an image reference is incomplete (unresolved) or not allowed in the release (foreign)")
	f.StringVar((*string)(&opts.Only), "why", "", "show where `IMAGE` (a name or a pattern) was found, and why it counts as an image")
	a.addBrowseFlags(f, &browse)
	return cmd
}

func printNames(w io.Writer, images []payload.Image) {
	for _, img := range images {
		fmt.Fprintln(w, img.Source)
	}
}

func printInventory(w io.Writer, inv *payload.Inventory) {
	components := printComponents(w, inv)
	var rows [][]string
	for _, img := range inv.Images {
		for _, o := range img.Origins {
			if components[img.Source] && (o.Role == payload.RoleComponent || o.Role == payload.RoleBootImage) {
				continue
			}
			role := string(o.Role)
			if o.Guess {
				role += " (guess)"
			}
			rows = append(rows, []string{img.Source.String(), role, o.Object, o.String()})
		}
	}
	ui.Table(w, []string{"IMAGE", "ROLE", "OBJECT", "FOUND AT"}, rows)
}

func printReasons(w io.Writer, images []payload.Image) {
	for _, img := range images {
		fmt.Fprintln(w, ui.Readable(img.Source.String()))
		for _, o := range img.Origins {
			certainty := "certain"
			if o.Guess {
				certainty = "a guess"
			}
			fmt.Fprintf(w, "  %s\n", ui.Printable(o.String()))
			for _, row := range [][2]string{{"object", o.Object}, {"field", o.Field}, {"role", string(o.Role)}, {"match", certainty}, {"why", o.Why}} {
				if row[1] != "" {
					fmt.Fprintf(w, "    %-7s %s\n", row[0]+":", ui.Printable(row[1]))
				}
			}
		}
	}
}

// sayWaivers names each finding that the user waived, and each image that was excluded or trimmed.
func sayWaivers(c *ui.Console, waivers []payload.Waiver) {
	for _, w := range waivers {
		what := payload.Problem{Image: w.Image, Origins: w.Origins, Message: fmt.Sprintf("%s (%s)", w.Code, w.Reason)}
		c.Say("waived: %s", what.Error())
	}
}
