package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

const referenceFile = "../../docs/commands.md"

func reference(root *cobra.Command) string {
	var page strings.Builder
	fmt.Fprintf(&page, "# Commands\n\n<!-- Generated from the program's help by `make docs`. -->\n\n```text\n%s\n```\n\n", root.Long)
	fmt.Fprintf(&page, "Flags of every command:\n\n```text\n%s```\n", root.PersistentFlags().FlagUsagesWrapped(110))
	var shared []string
	for _, cmd := range root.Commands() {
		all := sections(cmd)
		fmt.Fprintf(&page, "\n## %s\n\n```text\n%s\n\nUsage:\n  %s\n\nExamples:\n%s\n", cmd.Name(), cmd.Long, cmd.UseLine(), cmd.Example)
		fmt.Fprintf(&page, "\nFlags:\n%s```\n", all[0].flags.FlagUsagesWrapped(110))
		var links []string
		for _, s := range all[1:] {
			links = append(links, fmt.Sprintf("[%s](#%s)", s.heading, strings.ToLower(strings.ReplaceAll(s.heading, " ", "-"))))
			if text := fmt.Sprintf("\n### %s\n\n```text\n%s```\n", s.heading, s.flags.FlagUsagesWrapped(110)); !slices.Contains(shared, text) {
				shared = append(shared, text)
			}
		}
		fmt.Fprintf(&page, "\nShared flags: %s.\n", strings.Join(links, ", "))
	}
	return page.String() + "\n## Shared flags\n" + strings.Join(shared, "")
}

func TestCommandReferenceIsCurrent(t *testing.T) {
	want := reference(new(app).root())
	if os.Getenv("UPDATE_DOCS") != "" {
		if err := os.WriteFile(referenceFile, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(referenceFile); err != nil || string(got) != want {
		t.Errorf("%s is out of date: run make docs (%v)", referenceFile, err)
	}
}

func TestHelpHasExamplesAndFitsATerminal(t *testing.T) {
	for _, cmd := range new(app).root().Commands() {
		var help strings.Builder
		a := &app{stdout: &help, stderr: &help}
		if code := a.main(t.Context(), []string{cmd.Name(), "--help"}); code != exitOK || !strings.Contains(help.String(), "Examples:") {
			t.Errorf("%s: exit code %d, or no examples:\n%s", cmd.Name(), code, &help)
		}
		for line := range strings.Lines(help.String()) {
			if line = strings.TrimRight(line, "\n"); len(line) > 80 {
				t.Errorf("%s: over 80 columns: %s", cmd.Name(), line)
			}
		}
	}
}
