package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/config"
	"github.com/relmirror/relmirror/cmd/relmirror/internal/ui"
	"github.com/relmirror/relmirror/payload"
)

// reportUsageError reports a command line that could not be parsed, in the formats that it asks for.
func (a *app) reportUsageError(cmd *cobra.Command, args []string, err error) int {
	// Below the first line, cobra lists the commands that may have been meant.
	message, suggestions, _ := strings.Cut(err.Error(), "\n")
	hint := cmp.Or(commandHint(message, suggestions), usageHint(cmd, err), "see "+cmd.CommandPath()+" --help")
	problems := payload.Problems{{Severity: payload.BadInput, Code: config.CodeUsage, Message: message, Hint: hint}}

	// Parsing stopped at the mistake, which may come before these flags.
	formats := pflag.NewFlagSet("", pflag.ContinueOnError)
	formats.SetOutput(io.Discard)
	formats.ParseErrorsAllowlist.UnknownFlags = true
	output := formats.StringP("output", "o", os.Getenv(envName("output")), "")
	log := formats.String("log-format", os.Getenv(envName("log-format")), "")
	_ = formats.Parse(args) // The flags before a further mistake are still set.

	if a.output = outputFormat(*output); cmd.Flags().Lookup("output") != nil {
		failed := report[struct{}]{FormatVersion: reportFormat, Command: cmd.Name(), ExitCode: exitBadInput, Problems: problems}
		problems = append(problems, usageProblems(printResult(a, task[struct{}]{}, failed))...)
	}
	ui.New(a.stderr, ui.Options{JSON: *log == "json"}).Problems(problems)
	return exitBadInput
}

func commandHint(message, suggestions string) string {
	if strings.HasPrefix(message, `unknown command "version"`) {
		return "use relmirror --version"
	}
	if _, names, found := strings.Cut(suggestions, "?"); found {
		return "did you mean " + english.WordSeries(strings.Fields(names), "or") + "?"
	}
	return ""
}

// usageHint says how to fix a flag or an argument, or is empty.
func usageHint(cmd *cobra.Command, err error) string {
	if problem, ok := errors.AsType[payload.Problem](err); ok {
		return problem.Hint
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		return flagHint(cmd, unknown.GetSpecifiedName())
	}
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok && invalid.GetFlag().Name == "output" && cmd.Flags().Lookup("out") != nil {
		return "-o chooses the format of what is printed; name the output folder with --out"
	}
	return ""
}

// foreignFlags are the flags of other programs that people try here. A hint applies to the commands that have its flag.
var foreignFlags = []struct {
	typed      []string
	flag, hint string
}{
	{
		[]string{"insecure", "insecure-skip-tls-verify", "insecure-registry", "tls-verify", "src-tls-verify", "dest-tls-verify", "dest-skip-tls"},
		"plain-http", "certificates are always checked: give the CA with --ca-file, or name a host without TLS with --plain-http",
	},
	{
		[]string{"a", "u", "username", "password", "creds", "src-creds", "dest-creds", "registry-config"},
		"authfile", "log in with docker or podman, or give a credential file with --authfile",
	},
	{[]string{"f", "file", "filename"}, "values", "name files as arguments, and a chart's values with --values"},
	{[]string{"version"}, "chart", "put a chart's version after its name, as in --chart https://REPOSITORY/NAME:VERSION"},
	{[]string{"dry-run"}, "yes", "without --yes, prune only prints what it would delete, so it needs no --dry-run"},
}

// flagHint says what may have been meant by a flag that cmd does not have.
func flagHint(cmd *cobra.Command, name string) string {
	for _, foreign := range foreignFlags {
		if slices.Contains(foreign.typed, name) && cmd.Flags().Lookup(foreign.flag) != nil {
			return foreign.hint
		}
	}
	var others, known []string
	for _, other := range cmd.Root().Commands() {
		if other.Flags().Lookup(name) != nil {
			others = append(others, other.Name())
		}
	}
	if len(others) > 0 {
		return fmt.Sprintf("--%s is a flag of %s; see %s --help", name, english.WordSeries(others, "and"), cmd.CommandPath())
	}
	cmd.Flags().VisitAll(func(f *pflag.Flag) { known = append(known, f.Name) })
	if near, ok := config.Nearest(name, known); ok && len(name) > 1 {
		return "did you mean --" + near + "?"
	}
	return ""
}

// noArgs refuses arguments, with a hint at the flags that take their place.
func noArgs(hint string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return payload.Problem{Message: fmt.Sprintf("%s takes no arguments, and got %q", cmd.Name(), args[0]), Hint: hint}
		}
		return nil
	}
}

// checkShellName makes "completion" refuse a shell that it does not know. Cobra would print help in place
// of the script, and exit 0. The root's output must be set already.
func checkShellName(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	if cmd, _, err := root.Find([]string{"completion"}); err == nil {
		cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	}
}

// checkHelpTopic makes "help" refuse a command that does not exist, where cobra would exit 0.
func checkHelpTopic(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	if cmd, _, err := root.Find([]string{"help"}); err == nil {
		cmd.Args = func(_ *cobra.Command, args []string) error {
			_, _, err := root.Find(args)
			return err
		}
	}
}
