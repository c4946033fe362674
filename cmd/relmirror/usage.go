package main

import (
	"cmp"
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
	// Below the first line, cobra lists the commands that may have been meant.
	message, suggestion, _ := strings.Cut(err.Error(), "\n")
	hint := cmp.Or(strings.Join(strings.Fields(suggestion), " "), "see "+cmd.CommandPath()+" --help")
	problems := payload.Problems{{Severity: payload.BadInput, Code: pipeline.CodeUsage, Message: message, Hint: hint}}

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
