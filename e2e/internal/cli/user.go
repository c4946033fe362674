package cli

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/relmirror/relmirror/e2e/internal/lab"
)

// hangLimit turns a hang into a failure. It is no measure of speed.
const hangLimit = 3 * time.Minute

// A User runs commands in a directory of their own, with the lab as their network.
type User struct {
	// Dir is the working directory, and Home the home directory.
	Dir, Home string
	// Env is the whole environment. Append to it.
	Env []string
	// Stdin is the input of each command.
	Stdin string

	t testing.TB
}

// New returns a user whose files and processes end with the test.
func New(t testing.TB, l *lab.Lab) *User {
	home := t.TempDir()
	return &User{Dir: t.TempDir(), Home: home, Env: Env(home, l.Env()...), t: t}
}

// Path returns the absolute path of a file named relative to Dir.
func (u *User) Path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(u.Dir, name)
}

// Write writes a file, with the directories above it, and returns its path.
func (u *User) Write(name, content string) string {
	u.t.Helper()
	path := u.Path(name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		u.t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		u.t.Fatal(err)
	}
	return path
}

// Read returns a file's content.
func (u *User) Read(name string) string {
	u.t.Helper()
	content, err := os.ReadFile(u.Path(name))
	if err != nil {
		u.t.Fatal(err)
	}
	return string(content)
}

// Run runs relmirror to its end.
func (u *User) Run(args ...string) Result {
	u.t.Helper()
	return u.Start(args...).Wait()
}

// Want runs relmirror, and ends the test unless it exits with code.
func (u *User) Want(code int, args ...string) Result {
	u.t.Helper()
	return u.Start(args...).Want(code)
}

// Start starts relmirror.
func (u *User) Start(args ...string) *Process {
	u.t.Helper()
	path, err := Binary()
	if err != nil {
		u.t.Fatal(err)
	}
	return u.start(path, args)
}

// Program runs an installed program, and ends the test unless it succeeds. A
// missing program is treated as [lab.Program] says.
func (u *User) Program(name string, args ...string) Result {
	u.t.Helper()
	return u.StartProgram(name, args...).Want(0)
}

// StartProgram starts an installed program.
func (u *User) StartProgram(name string, args ...string) *Process {
	u.t.Helper()
	return u.start(lab.Program(u.t, name), args)
}

func (u *User) start(path string, args []string) *Process {
	u.t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	p := &Process{t: u.t, cmd: exec.CommandContext(ctx, path, args...), done: make(chan struct{})}
	p.cmd.Dir, p.cmd.Env, p.cmd.WaitDelay = u.Dir, u.Env, 5*time.Second
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = strings.NewReader(u.Stdin), &p.stdout, &p.stderr
	if err := p.cmd.Start(); err != nil {
		cancel()
		u.t.Fatal(err)
	}
	go func() {
		_ = p.cmd.Wait() // Wait reads the outcome from ProcessState.
		close(p.done)
	}()
	u.t.Cleanup(func() {
		cancel()
		<-p.done
	})
	return p
}

// A Process is a running command. It is killed when the test ends.
type Process struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr output
	done           chan struct{}
}

// A Result is what a command left behind.
type Result struct {
	// Code is the exit code, or -1 if a signal ended the process.
	Code           int
	Stdout, Stderr string

	command string
}

func (r Result) String() string {
	return fmt.Sprintf("%s\nexit code %d\nstdout:\n%s\nstderr:\n%s", r.command, r.Code, r.Stdout, r.Stderr)
}

// Signal sends a signal, unless the process has ended. Middleware may call it.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Output returns stdout and then stderr, so far.
func (p *Process) Output() string { return p.stdout.String() + p.stderr.String() }

// Until waits for a condition, and ends the test if the process ends first.
func (p *Process) Until(condition func() bool) {
	p.t.Helper()
	for deadline := time.Now().Add(hangLimit); !condition(); {
		select {
		case <-p.done:
			if !condition() {
				p.t.Fatalf("the process ended before the condition held: %s", p.Wait())
			}
		case <-time.After(10 * time.Millisecond):
			if time.Now().After(deadline) {
				p.t.Fatalf("the condition never held: %s\n%s", p.cmd, p.Output())
			}
		}
	}
}

// Wait waits for the end. A Go program that hangs is made to print its stacks.
func (p *Process) Wait() Result {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(hangLimit):
		p.Signal(syscall.SIGQUIT)
		time.Sleep(time.Second)
		p.t.Fatalf("still running after %s: %s\n%s", hangLimit, p.cmd, p.Output())
	}
	return Result{p.cmd.ProcessState.ExitCode(), p.stdout.String(), p.stderr.String(), p.cmd.String()}
}

// Want waits for the end, and ends the test unless the exit code is code.
func (p *Process) Want(code int) Result {
	p.t.Helper()
	result := p.Wait()
	if result.Code != code {
		p.t.Fatalf("want exit code %d: %s", code, result)
	}
	return result
}

// An output can be read while the process writes to it.
type output struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (o *output) Write(b []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.Write(b)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.String()
}
