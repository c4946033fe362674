package main

import (
	"encoding"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/config"
	"github.com/relmirror/relmirror/payload"
)

// neverFromEnv are the flags that delete or replace something. A forgotten environment variable must not do that.
var neverFromEnv = []string{"yes", "force", "prune"}

// ownsNoVariable marks a flag that means something else in sync, and so must not take the variable that is set for sync.
const ownsNoVariable = "owns-no-variable"

func withoutVariable(flags *pflag.FlagSet, name string) {
	flags.Lookup(name).Annotations = map[string][]string{ownsNoVariable: {}}
}

func envName(flag string) string {
	return "RELMIRROR_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// applyEnv sets each flag that the command line left out from its variable. A repeatable flag takes a value a line.
func applyEnv(flags *pflag.FlagSet) (problems payload.Problems) {
	flags.VisitAll(func(f *pflag.Flag) {
		name := envName(f.Name)
		value := strings.TrimSpace(os.Getenv(name))
		if value == "" || f.Changed || f.Name == "help" || f.Annotations[ownsNoVariable] != nil {
			return
		}
		if slices.Contains(neverFromEnv, f.Name) {
			problems = append(problems, payload.Problem{Severity: payload.Warning, Code: config.CodeUsage,
				Message: fmt.Sprintf("%s is ignored: --%s deletes or replaces something, so it works on the command line only", name, f.Name)})
			return
		}
		for line := range strings.Lines(value) {
			if err := flags.Set(f.Name, strings.TrimSpace(line)); err != nil {
				problems = append(problems, usageProblems(fmt.Errorf("%s: %w", name, err))...)
			}
		}
	})
	return problems
}

func usageProblems(err error) payload.Problems {
	return payload.AsProblems(err, payload.BadInput, config.CodeUsage)
}

// loadSettings fills a.settings from the configuration file, then the environment and the flags.
func (a *app) loadSettings(cmd *cobra.Command) payload.Problems {
	typed := slices.DeleteFunc(slices.Clone(clusterChoices), func(name string) bool { return !cmd.Flags().Changed(name) })
	problems := applyEnv(cmd.Flags())
	// An empty name, as an unset variable in a script gives, names no file.
	settings, err := config.Load(slices.DeleteFunc(a.configFiles, func(name string) bool { return name == "" })...)
	a.settings, problems = settings, slices.Concat(problems, settings.Notes, usageProblems(err))
	// --from and --media replace the file's sources, so that one file can serve on both sides of an air gap.
	if cmd.Flags().Changed("from") || len(a.media.Dirs) > 0 {
		problems = append(problems, a.settings.KeepChartOptions()...)
	}
	if cmd.Flags().Changed("from") {
		a.settings.Inputs, a.settings.Lock = config.Inputs{}, ""
	}
	if len(a.media.Dirs) > 0 {
		a.settings.Inputs, a.settings.Lock, a.settings.From = config.Inputs{}, "", ""
	} else if a.media.KeyFile != "" && cmd.Name() != "report" { // report takes the media as an argument.
		problems = append(problems, usageProblems(errors.New("--media-key needs --media, because it checks the signature of media; to check the signatures of images, use --verify-key"))...)
	}
	// A variable that a script forgot to set must not switch signing, or its check, off.
	if key := cmd.Flags().Lookup("media-key"); key != nil && key.Changed && key.Value.String() == "" {
		problems = append(problems, usageProblems(errors.New("--media-key: the value is empty"))...)
	}
	for _, apply := range a.pending {
		problems = append(problems, usageProblems(apply())...)
	}
	// audit has a use for --namespace without --cluster, and prune for --kubeconfig.
	if len(typed) > 0 && !a.settings.Cluster && cmd.Name() != "audit" && cmd.Name() != "prune" {
		problems = append(problems, payload.Problem{Severity: payload.Warning, Code: config.CodeUsage,
			Message: "--" + typed[0] + " has no effect without --cluster", Hint: "add --cluster to read a live cluster; to choose a chart's namespace instead, set helm.namespace in " + config.FileName})
	}
	// The command will not run, so a mistake in the mirror's name is reported here, with the others.
	if problems.Worst() == payload.BadInput && a.settings.To != "" && cmd.Flags().Lookup("to") != nil {
		_, err := a.settings.Mirror()
		problems = append(problems, usageProblems(err)...)
	}
	return problems
}

// unreadConfig warns of a configuration file in the working directory that no --config names. Hints say
// to put rules in that file, so a run that still fails must say that it has not seen them.
func (a *app) unreadConfig(problems payload.Problems) payload.Problems {
	_, err := os.Stat(config.FileName)
	if unread := err == nil && !a.settings.HasOwnFile && !slices.Contains(a.settings.Files, config.FileName); !unread || problems.Worst() < payload.Finding {
		return nil
	}
	return payload.Problems{{Severity: payload.Warning, Code: config.CodeUsage,
		Message: "the settings in " + config.FileName + " were not read", Hint: "to use them, add -c " + config.FileName}}
}

// A setting is a flag whose values are applied after the configuration file is read, so that they win.
type setting struct {
	app   *app
	name  string
	kind  string
	apply func(value string) error
}

func (s *setting) String() string { return "" }
func (s *setting) Type() string   { return s.kind }

func (s *setting) Set(value string) error {
	s.app.pending = append(s.app.pending, func() error {
		if err := s.apply(value); err != nil {
			return fmt.Errorf("--%s: %w", s.name, err)
		}
		return nil
	})
	return nil
}

// setting defines a flag that changes a.settings. A word in backquotes in usage names its value.
func (a *app) setting(flags *pflag.FlagSet, name, usage string, apply func(value string) error) {
	flags.Var(&setting{app: a, name: name, kind: "string", apply: apply}, name, usage)
}

// boolSetting defines a boolean setting.
func (a *app) boolSetting(flags *pflag.FlagSet, name, usage string, target *bool) {
	apply := func(value string) (err error) {
		if *target, err = strconv.ParseBool(value); err != nil {
			return fmt.Errorf("%q is neither true nor false", value)
		}
		return nil
	}
	flags.VarPF(&setting{app: a, name: name, kind: "bool", apply: apply}, name, "", usage).NoOptDefVal = "true"
}

// setTo makes a flag replace target, read and checked as the same value in the configuration file is.
func setTo[T any](target *T) func(string) error {
	return func(value string) error {
		if value == "" {
			return errors.New("the value is empty")
		}
		if text, ok := any(target).(encoding.TextUnmarshaler); ok {
			return text.UnmarshalText([]byte(value))
		}
		reflect.ValueOf(target).Elem().SetString(value)
		if check, ok := any(target).(interface{ Validate() error }); ok {
			return check.Validate()
		}
		return nil
	}
}

// appendTo makes a repeatable flag add to target.
func appendTo[T any](target *[]T) func(string) error {
	return func(value string) error {
		var item T
		if err := setTo(&item)(value); err != nil {
			return err
		}
		*target = append(*target, item)
		return nil
	}
}

// replaceList is appendTo for a flag that replaces the list in the configuration file.
func replaceList[T any](target *[]T) func(string) error {
	replaced := false
	return func(value string) error {
		if !replaced {
			*target, replaced = nil, true
		}
		return appendTo(target)(value)
	}
}

// commaSeparated lets a repeatable flag take several values at once.
func commaSeparated(apply func(string) error) func(string) error {
	return func(value string) error {
		for item := range strings.SplitSeq(value, ",") {
			if err := apply(strings.TrimSpace(item)); err != nil {
				return err
			}
		}
		return nil
	}
}

// oneOf makes a flag take one of a few words.
func oneOf[T ~string](target *T, choices ...T) func(string) error {
	return func(value string) error {
		if !slices.Contains(choices, T(value)) {
			words := make([]string, len(choices))
			for i, choice := range choices {
				words[i] = string(choice)
			}
			return errors.New("use " + english.WordSeries(words, "or"))
		}
		*target = T(value)
		return nil
	}
}
