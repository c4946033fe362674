package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/ui"
	"github.com/relmirror/relmirror/mirror/release"
)

const (
	formatCSV       outputFormat = "csv"
	formatCycloneDX outputFormat = "cyclonedx"
)

func (a *app) reportCommand() *cobra.Command {
	var opts release.ReportOptions
	cmd := &cobra.Command{
		Use:   "report MEDIA | LOCK | RECORD",
		Short: "List what is on media, who signed it, and what was checked",
		Long: `List every image and chart of media, a lock file or a release record: its
source, digest, platforms and size, where it is used, which signatures,
attestations and SBOMs travel with it, and whose signature was verified. Then
list the waivers, the source files with their checksums, and the media's own
signature.

It needs no network, except to read a record from its registry. It does not
check the media for damage; use relmirror verify for that.`,
		Example: `  relmirror report /mnt/usb/shop --media-key media.pub -o markdown
  relmirror report /mnt/usb/update --since relmirror-out/lock.json -o csv
  relmirror report /mnt/usb/shop --sboms sboms -o cyclonedx`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 1 || len(args)+len(a.media.Dirs) == 0 {
				return errors.New("report takes one media folder, lock file or release record")
			}
			return nil
		},
		Run: func(cmd *cobra.Command, args []string) {
			runTask(a, cmd, task[release.ReportResult]{
				do: func(ctx context.Context, env release.Env) (*release.ReportResult, error) {
					if opts.Env, opts.Media = env, a.media; len(args) > 0 {
						opts.Lock = release.Lock(args[0])
					}
					return release.Report(ctx, opts)
				},
				print: func(w io.Writer, r *release.ReportResult) { printEvidence(w, r, a.output) },
				summary: func(c *ui.Console, r *release.ReportResult, _ exitStatus) {
					if opts.SBOMs != "" {
						c.Say("wrote %s to %s", ui.Count(countSBOMFiles(r), "SBOM"), opts.SBOMs)
					}
					c.Say("%s", describeEvidence(r))
				},
			})
		},
	}
	f := cmd.Flags()
	f.Func("since", "list only what `BASE` lacks: earlier media, a lock file or a release record (repeatable)", func(name string) error {
		opts.Since = append(opts.Since, release.Lock(name))
		return nil
	})
	f.StringVar(&opts.SBOMs, "sboms", "", "write the attached SBOMs to `DIR`")
	a.mediaFlags(f)
	a.setting(f, "max-file-size", "size limit for a lock file or an SBOM (`SIZE`, default 256MiB)", setTo(&a.settings.Limits.FileSize))
	a.accessFlags(f)
	a.outputFlag(f, formatMarkdown, formatCSV, formatCycloneDX)
	return cmd
}

func countSBOMFiles(r *release.ReportResult) int {
	files := map[string]bool{}
	for _, img := range r.Images {
		for _, doc := range img.Attachments {
			if doc.File != "" {
				files[doc.File] = true
			}
		}
	}
	return len(files)
}

func describeEvidence(r *release.ReportResult) string {
	var charts, verified int
	for _, img := range r.Images {
		if imageType(img) == "chart" {
			charts++
		}
		if len(signerNames(img)) > 0 {
			verified++
		}
	}
	text := fmt.Sprintf("%s and %s (%s), %d with a verified signer; %s; %s", ui.Count(len(r.Images)-charts, "image"), ui.Count(charts, "chart"),
		ui.Bytes(r.Bytes), verified, ui.Count(len(r.Waivers), "waiver"), ui.Count(len(r.Files), "source file"))
	if r.Unchanged > 0 {
		text += fmt.Sprintf("; %d more are not new, and are left out", r.Unchanged)
	}
	return text
}
