package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// releasedDir has a folder for each release. Its commands.txt has a line for each thing that could be typed:
//
//	relmirror sync                   a command
//	relmirror sync --to VALUE        a flag that needs a value
//	relmirror sync --dry-run         a flag that needs none
//	relmirror sync --deep=VALUE      a flag that needs none, and may have one
//	relmirror sync -o is --output    a shorthand
//	relmirror sync --pin takes tag   one of a flag's fixed words
const releasedDir = "../../e2e/testdata/released"

// asProgram is the variable that makes the test binary run as relmirror.
const asProgram = "TEST_AS_RELMIRROR"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
	}
	m.Run()
}

// commandLines describes cmd and the commands below it, in the form of commands.txt.
func commandLines(cmd *cobra.Command) []string {
	// Cobra adds these only when a command runs.
	if !cmd.HasParent() {
		cmd.InitDefaultHelpCmd()
		cmd.InitDefaultCompletionCmd()
	}
	cmd.InitDefaultHelpFlag()
	cmd.InitDefaultVersionFlag()

	lines := []string{cmd.CommandPath()}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		for _, form := range flagForms(cmd, flag) {
			lines = append(lines, cmd.CommandPath()+" "+form)
		}
	})
	for _, sub := range cmd.Commands() {
		lines = append(lines, commandLines(sub)...)
	}
	return lines
}

func flagForms(cmd *cobra.Command, flag *pflag.Flag) []string {
	name := "--" + flag.Name
	forms := []string{name + " VALUE"}
	if flag.NoOptDefVal != "" {
		forms = []string{name}
		if flag.Value.Type() != "bool" {
			forms = append(forms, name+"=VALUE")
		}
	}
	if flag.Shorthand != "" {
		forms = append(forms, fmt.Sprintf("-%s is %s", flag.Shorthand, name))
	}
	if complete, ok := cmd.GetFlagCompletionFunc(flag.Name); ok {
		words, _ := complete(cmd, nil, "")
		for _, word := range words {
			forms = append(forms, name+" takes "+word)
		}
	}
	return forms
}

// releasedLines returns the lines of every release's commands.txt, each once.
func releasedLines(t *testing.T) []string {
	files, err := filepath.Glob(releasedDir + "/*/commands.txt")
	if err != nil || len(files) == 0 {
		t.Fatalf("no commands.txt below %s: %v", releasedDir, err)
	}
	var lines []string
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		lines = append(lines, strings.Split(strings.TrimSpace(string(text)), "\n")...)
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

func TestReleasedCommandsAndFlagsRemain(t *testing.T) {
	today := commandLines(new(app).root())
	slices.Sort(today)
	if release := os.Getenv("STORE_RELEASE"); release != "" {
		if err := os.WriteFile(filepath.Join(releasedDir, release, "commands.txt"), []byte(strings.Join(today, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	for _, line := range releasedLines(t) {
		if !slices.Contains(today, line) {
			t.Errorf("a release had this, and the command tree does not: %s", line)
		}
	}
}

// Some words are checked only after parsing, so this test runs the program.
func TestReleasedWordsAreAccepted(t *testing.T) {
	wordsOf := map[string][]string{}
	for _, line := range releasedLines(t) {
		if usage, word, ok := strings.Cut(line, " takes "); ok {
			wordsOf[usage] = append(wordsOf[usage], word)
		}
	}
	for usage, words := range wordsOf {
		t.Run(usage, func(t *testing.T) {
			t.Parallel()
			if stderr, refused := tryWords(t, usage, words...); refused {
				t.Errorf("one of %q is refused:\n%s", words, stderr)
			}
			if stderr, refused := tryWords(t, usage, "no-such-word"); !refused {
				t.Errorf("a wrong word is not refused either, so this test shows nothing:\n%s", stderr)
			}
		})
	}
}

// flagsNeededBy has the flags without which another flag's word is not checked.
var flagsNeededBy = map[string][]string{
	"--bundles": {"--catalog", "registry.test/ops/index:v1"},
	"--layout":  {"--to", "mirror.test"},
}

// tryWords gives each word to the flag that ends usage, and reports whether the program complains of that flag.
// A configuration file that does not exist stops the command before it does any work.
func tryWords(t *testing.T, usage string, words ...string) (stderr string, refused bool) {
	fields := strings.Fields(usage)
	flag := fields[len(fields)-1]
	args := slices.Concat(fields[1:len(fields)-1], []string{"--config", "absent.yaml"}, flagsNeededBy[flag])
	for _, word := range words {
		args = append(args, flag, word)
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	var out bytes.Buffer
	cmd := exec.CommandContext(t.Context(), self, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = t.TempDir(), []string{asProgram + "=1", "GORACE=atexit_sleep_ms=0"}, &out
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return out.String(), strings.Contains(out.String(), strings.TrimPrefix(flag, "--"))
}
