package main

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// The keys of a flag's annotations.
const (
	headingKey = "relmirror/heading"
	choicesKey = "relmirror/choices"
)

// ownHeading stands over the flags that are in no shared section.
const ownHeading = "Flags"

// section starts a heading in --help. It takes the flags that are defined before end is called.
func section(f *pflag.FlagSet, heading string) (end func()) {
	earlier := map[*pflag.Flag]bool{}
	f.VisitAll(func(flag *pflag.Flag) { earlier[flag] = true })
	return func() {
		f.VisitAll(func(flag *pflag.Flag) {
			if !earlier[flag] {
				annotate(flag, headingKey, heading)
			}
		})
	}
}

// completeWith names the values that a shell completes for a flag.
func completeWith[T ~string](f *pflag.FlagSet, name string, choices ...T) {
	for _, choice := range choices {
		annotate(f.Lookup(name), choicesKey, string(choice))
	}
}

func annotate(flag *pflag.Flag, key, value string) {
	if flag.Annotations == nil {
		flag.Annotations = map[string][]string{}
	}
	flag.Annotations[key] = append(flag.Annotations[key], value)
}

func orderedFlags() *pflag.FlagSet {
	f := pflag.NewFlagSet("", pflag.ContinueOnError)
	f.SortFlags = false
	return f
}

// A flagSection is a heading and its flags.
type flagSection struct {
	heading string
	flags   *pflag.FlagSet
}

// sections returns a command's own flags, and then the shared ones, each in the order of their definition.
func sections(cmd *cobra.Command) []flagSection {
	all := []flagSection{{ownHeading, orderedFlags()}}
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		heading := cmp.Or(cmp.Or(flag.Annotations[headingKey]...), ownHeading)
		i := slices.IndexFunc(all, func(s flagSection) bool { return s.heading == heading })
		if i < 0 {
			i, all = len(all), append(all, flagSection{heading, orderedFlags()})
		}
		shown := *flag
		if shown.Value.Type() != "bool" {
			shown.NoOptDefVal = "" // Or --deep would read "PATTERN[=true]".
		}
		all[i].flags.AddFlag(&shown)
	})
	return all
}

func flagSections(cmd *cobra.Command) string {
	var parts []string
	for _, s := range sections(cmd) {
		parts = append(parts, s.heading+":\n"+s.flags.FlagUsagesWrapped(80))
	}
	return strings.Join(parts, "\n")
}

// arrangeHelp shows the flags in sections, within 80 columns, and teaches shells their values.
func arrangeHelp(root *cobra.Command) {
	cobra.AddTemplateFunc("flagSections", flagSections)
	root.SetUsageTemplate(strings.NewReplacer(
		"Flags:\n{{.LocalFlags.FlagUsages ", "{{flagSections . ",
		".InheritedFlags.FlagUsages ", ".InheritedFlags.FlagUsagesWrapped 80 ",
	).Replace(root.UsageTemplate()))
	for _, cmd := range append([]*cobra.Command{root}, root.Commands()...) {
		cmd.Flags().SortFlags = false
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			// It fails only for a flag that is unknown or comes twice.
			_ = cmd.RegisterFlagCompletionFunc(flag.Name, completion(flag))
		})
	}
}

// completion offers a flag's choices, or goes by the word that its usage has for the value.
func completion(flag *pflag.Flag) cobra.CompletionFunc {
	directive := cobra.ShellCompDirectiveNoFileComp
	switch value, _ := pflag.UnquoteUsage(flag); value {
	case "DIR":
		directive = cobra.ShellCompDirectiveFilterDirs
	case "FILE", "LOCK", "MANIFESTS", "CHART", "BASE":
		directive = cobra.ShellCompDirectiveDefault
	}
	return cobra.FixedCompletions(flag.Annotations[choicesKey], directive)
}
