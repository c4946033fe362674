package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/relmirror/relmirror/cmd/relmirror/internal/ui"
	"github.com/relmirror/relmirror/mirror/release"
	"github.com/relmirror/relmirror/payload"
)

type outputFormat string

const (
	formatTable outputFormat = "table"
	formatJSON  outputFormat = "json"
	formatName  outputFormat = "name"
)

// A task is a command's work and the ways to show its result. Only do is required.
type task[T any] struct {
	// do may return a result beside an error. A nil result is not shown.
	do func(context.Context, release.Env) (*T, error)
	// print writes the result to standard output in any format but JSON, which is the result itself.
	print func(io.Writer, *T)
	// changes names on standard error what the work changed, also if it was interrupted.
	changes func(*ui.Console, *T)
	// summary prints the last lines on standard error.
	summary func(*ui.Console, *T, exitStatus)
	// finally runs whatever the outcome. The result may be nil.
	finally func(*T, exitStatus) error
}

// An exitStatus is a command's exit code, and how long it took.
type exitStatus struct {
	exit int
	took time.Duration
}

const reportFormat = 1

// codeFailed marks an error that has no code of its own, as it does in package release.
const codeFailed payload.Code = "failed"

// A report is what every command prints for -o json, also when it fails.
type report[T any] struct {
	FormatVersion int              `json:"formatVersion"`
	Command       string           `json:"command"`
	ExitCode      int              `json:"exitCode"`
	Seconds       float64          `json:"seconds"`
	Result        *T               `json:"result"`
	Problems      payload.Problems `json:"problems"`
}

// runTask runs a task with the command's settings, shows the outcome and sets the exit code.
func runTask[T any](a *app, cmd *cobra.Command, t task[T]) {
	ctx, started := cmd.Context(), time.Now()
	problems := a.loadSettings(cmd)
	a.display.NodeNotes = len(a.settings.Nodes) > 0
	console := ui.New(a.stderr, a.display)
	a.console = console
	defer warnOfSlowStop(ctx, console)()
	var result *T
	var interrupted bool
	if problems.Worst() < payload.BadInput {
		var err error
		result, err = t.do(ctx, a.env(ctx))
		console.EndProgress()
		problems = slices.Concat(problems, a.warnings, payload.AsProblems(err, payload.Failure, codeFailed))
		// A run that succeeded still exits 0 if a signal came too late to stop it.
		interrupted = ctx.Err() != nil && problems.Worst() >= payload.Failure
	}
	if interrupted {
		problems = slices.DeleteFunc(problems, func(p payload.Problem) bool {
			return errors.Is(p, context.Canceled) || errors.Is(p, context.Cause(ctx))
		})
	}
	problems = append(problems, a.unreadConfig(problems)...)
	end := exitStatus{exit: exitCode(problems, interrupted), took: time.Since(started)}
	fail := func(err error) {
		problems = append(problems, payload.AsProblems(err, payload.Failure, codeFailed)...)
		end.exit = exitCode(problems, interrupted)
	}
	if t.finally != nil {
		fail(t.finally(result, end))
	}
	fail(printResult(a, t, report[T]{
		FormatVersion: reportFormat, Command: cmd.Name(), ExitCode: end.exit, Seconds: end.took.Round(time.Millisecond).Seconds(),
		Result: result, Problems: append(payload.Problems{}, problems...),
	}))
	if result != nil && t.changes != nil {
		t.changes(console, result)
	}
	console.Problems(problems)
	if interrupted {
		console.Log.Warn("interrupted; run the same command again to continue")
	} else if result != nil && t.summary != nil {
		t.summary(console, result, end)
	}
	a.exit = end.exit
}

// warnOfSlowStop tells the user to interrupt again if the work does not end soon after an interrupt: tags may be
// moving, or a read from a pipe or a network drive may hang.
func warnOfSlowStop(ctx context.Context, console *ui.Console) (stop func() bool) {
	return context.AfterFunc(ctx, func() {
		time.AfterFunc(2*time.Second, func() { console.Log.Warn("still stopping; interrupt again to end at once") })
	})
}

func printResult[T any](a *app, t task[T], r report[T]) error {
	out := ui.NewOutput(a.stdout)
	var err error
	if a.output == formatJSON {
		r.Problems = ui.WithoutPasswords(r.Problems)
		enc := json.NewEncoder(out)
		enc.SetEscapeHTML(false)
		enc.SetIndent("", "  ")
		err = enc.Encode(r)
	} else if r.Result != nil && t.print != nil {
		t.print(out, r.Result)
	}
	if err = errors.Join(err, out.Flush()); err != nil {
		return fmt.Errorf("writing the result: %w", err)
	}
	return nil
}

// env connects a verb to the settings and the terminal.
func (a *app) env(ctx context.Context) release.Env {
	env := a.settings.Env()
	env.Stdin, env.Logger, env.UserAgent = interruptible{ctx, a.stdin}, a.console.Log, "relmirror/"+buildVersion()
	env.Warn = func(p payload.Problem) { a.warnings = append(a.warnings, p) }
	env.Progress, env.Step = a.console.Progress, a.console.Step
	// Kustomize writes notes on deprecated fields to os.Stderr, which would break a JSON log. A cluster's
	// login plugin may prompt there, though.
	if null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0); err == nil && !a.settings.Cluster {
		os.Stderr = null
	}
	return env
}

// interruptible lets Ctrl-C end a read from a terminal or a silent pipe.
type interruptible struct {
	ctx context.Context
	r   io.Reader
}

// Stat tells which file the input was redirected from.
func (i interruptible) Stat() (fs.FileInfo, error) {
	if file, ok := i.r.(*os.File); ok {
		return file.Stat()
	}
	return nil, errors.ErrUnsupported
}

func (i interruptible) Read(p []byte) (int, error) {
	// The read may outlive this call, so it gets a buffer of its own.
	buf := make([]byte, min(len(p), 64<<10))
	var n int
	done := make(chan error, 1)
	go func() {
		var err error
		n, err = i.r.Read(buf)
		done <- err
	}()
	select {
	case err := <-done:
		return copy(p, buf[:n]), err
	case <-i.ctx.Done():
		return 0, i.ctx.Err()
	}
}
