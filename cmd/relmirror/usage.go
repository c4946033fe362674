package main

import (
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/pipeline"
	"github.com/relmirror/relmirror/cmd/relmirror/internal/ui"
	"github.com/relmirror/relmirror/payload"
)

// refuseUsage reports a command line that could not be parsed, in the formats that it asks for.
func (a *app) refuseUsage(cmd *cobra.Command, args []string, err error) int {
	problems := payload.Problems{{
		Severity: payload.BadInput, Code: pipeline.CodeUsage,
		Message: strings.Join(strings.Fields(err.Error()), " "), Hint: "see " + cmd.CommandPath() + " --help",
	}}
	// Parsing stopped at the mistake, which may come before these flags.
	formats := pflag.NewFlagSet("", pflag.ContinueOnError)
	formats.SetOutput(io.Discard)
	formats.ParseErrorsAllowlist.UnknownFlags = true
	output := formats.StringP("output", "o", os.Getenv(envName("output")), "")
	log := formats.String("log-format", os.Getenv(envName("log-format")), "")
	_ = formats.Parse(args) // Whatever it could read counts.

	if a.output = outputFormat(*output); cmd.Flags().Lookup("output") != nil {
		failed := report[struct{}]{FormatVersion: reportFormat, Command: cmd.Name(), ExitCode: exitBadInput, Problems: problems}
		problems = append(problems, usageProblems(printResult(a, task[struct{}]{}, failed))...)
	}
	ui.New(a.stderr, ui.Options{JSON: *log == "json"}).Problems(problems)
	return exitBadInput
}
