package e2e

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/relmirror/relmirror/e2e/internal/cli"
	"github.com/relmirror/relmirror/e2e/internal/lab"
)

func TestScript(t *testing.T) { runScripts(t, "testdata/script") }

type scriptCommand = func(ts *testscript.TestScript, neg bool, args []string)

// scriptCommands are described in the package comment.
var scriptCommands = map[string]scriptCommand{
	"exits":    scriptExits,
	"cmpdir":   scriptCmpdir,
	"cpdir":    scriptCpdir,
	"expand":   scriptExpand,
	"lf2cr":    scriptLF2CR,
	"authfile": scriptAuthfile,
	"need":     scriptNeed,
	"upstream": scriptUpstream,
	"mirror":   scriptMirror,
}

// A world is the servers of one script.
type world struct {
	*lab.Lab
	t       testing.TB
	mirror  *lab.Mirror
	mirrors map[string]*lab.Mirror
}

type worldKey struct{}

func worldOf(ts *testscript.TestScript) *world { return ts.Value(worldKey{}).(*world) }

func runScripts(t *testing.T, dir string) {
	binary, err := cli.Binary()
	if err != nil {
		t.Fatal(err)
	}
	bin := t.TempDir()
	if err := os.Symlink(binary, filepath.Join(bin, "relmirror")); err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir:                dir,
		Cmds:               scriptCommands,
		RequireUniqueNames: true,
		UpdateScripts:      os.Getenv("E2E_UPDATE") != "",
		Setup:              func(env *testscript.Env) error { return setUpWorld(env, bin) },
	})
}

// setUpWorld keeps the lab's files out of $WORK, which scripts scan.
func setUpWorld(env *testscript.Env, bin string) error {
	root, err := cli.Root()
	if err != nil {
		return err
	}
	home, err := os.MkdirTemp("", "relmirror-script-")
	if err != nil {
		return err
	}
	env.Defer(func() { _ = os.RemoveAll(home) })
	l, err := lab.Start(home)
	if err != nil {
		return err
	}
	env.Defer(l.Close)

	env.Vars = append(env.Vars, cli.Env(home, l.Env()...)...)
	env.Setenv("PATH", bin+string(os.PathListSeparator)+env.Getenv("PATH"))
	env.Setenv("CA_FILE", l.CAFile)
	env.Setenv("TESTDATA", filepath.Join(root, "e2e", "testdata"))
	env.Setenv("EXAMPLES", filepath.Join(root, "examples"))
	w := &world{Lab: l, t: env.T().(testing.TB), mirrors: map[string]*lab.Mirror{}}
	env.Values[worldKey{}] = w
	return w.startMirror(lab.MirrorOptions{}, env.Setenv)
}

// wantUsage ends the script unless ok.
func wantUsage(ts *testscript.TestScript, ok bool, usage string) {
	if !ok {
		ts.Fatalf("usage: %s", usage)
	}
}

func scriptExits(ts *testscript.TestScript, neg bool, args []string) {
	wantUsage(ts, !neg && len(args) >= 2, "exits CODE PROGRAM ARG...")
	want, err := strconv.Atoi(args[0])
	ts.Check(err)
	got := 0
	err = ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		got = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if got != want {
		ts.Fatalf("exit code %d, want %d", got, want)
	}
}

func scriptCmpdir(ts *testscript.TestScript, neg bool, args []string) {
	wantUsage(ts, !neg && len(args) == 2, "cmpdir A B")
	ts.Check(cli.CompareTrees(ts.MkAbs(args[0]), ts.MkAbs(args[1])))
}

func scriptCpdir(ts *testscript.TestScript, neg bool, args []string) {
	wantUsage(ts, !neg && len(args) == 2, "cpdir FROM TO")
	ts.Check(os.CopyFS(ts.MkAbs(args[1]), os.DirFS(ts.MkAbs(args[0]))))
}

var scriptVariable = regexp.MustCompile(`\$\{\w+\}`)

func scriptExpand(ts *testscript.TestScript, neg bool, args []string) {
	wantUsage(ts, !neg && len(args) > 0, "expand FILE...")
	for _, file := range args {
		expanded := scriptVariable.ReplaceAllStringFunc(ts.ReadFile(file), func(variable string) string {
			value := os.Expand(variable, ts.Getenv)
			if value == "" {
				ts.Fatalf("%s: %s is not set", file, variable)
			}
			return value
		})
		ts.Check(os.WriteFile(ts.MkAbs(file), []byte(expanded), 0o644))
	}
}

func scriptLF2CR(ts *testscript.TestScript, neg bool, args []string) {
	wantUsage(ts, !neg && len(args) > 0, "lf2cr FILE...")
	for _, file := range args {
		ts.Check(os.WriteFile(ts.MkAbs(file), []byte(strings.ReplaceAll(ts.ReadFile(file), "\n", "\r")), 0o644))
	}
}

func scriptAuthfile(ts *testscript.TestScript, neg bool, args []string) {
	wantUsage(ts, !neg && len(args)%3 == 1, "authfile FILE HOST USER PASSWORD...")
	logins := map[string]lab.Login{}
	for rest := args[1:]; len(rest) > 0; rest = rest[3:] {
		logins[rest[0]] = lab.Login{User: rest[1], Password: rest[2]}
	}
	path := ts.MkAbs(args[0])
	ts.Check(os.MkdirAll(filepath.Dir(path), 0o755))
	ts.Check(os.WriteFile(path, lab.AuthFile(logins), 0o600))
}

func scriptNeed(ts *testscript.TestScript, neg bool, args []string) {
	wantUsage(ts, !neg && len(args) > 0, "need PROGRAM...")
	for _, name := range args {
		lab.Program(worldOf(ts).t, name)
	}
}
