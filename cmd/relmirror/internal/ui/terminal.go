// Package ui writes progress and diagnostics to standard error, for people or as JSON lines.
package ui

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"golang.org/x/term"

	"github.com/relmirror/relmirror/payload"
)

// Options choose what a [Console] shows.
type Options struct {
	// JSON makes every line an object, for log collectors.
	JSON bool
	// Verbose adds each request and every note; Quiet leaves only warnings and errors.
	Verbose, Quiet bool
	// NodeNotes shows the notes on container runtimes, for a user who has said which the nodes run.
	NodeNotes bool
}

// A Console is standard error. It is safe for concurrent use.
type Console struct {
	// Log prints above the progress bar.
	Log *slog.Logger

	opts     Options
	terminal bool
	colour   bool

	mu       sync.Mutex
	w        io.Writer
	transfer *transfer
}

// New returns a console that redraws and colours only if w is a terminal that can.
func New(w io.Writer, opts Options) *Console {
	c := &Console{w: w, opts: opts}
	if f, ok := w.(*os.File); ok && !opts.JSON && os.Getenv("TERM") != "dumb" {
		c.terminal = term.IsTerminal(int(f.Fd()))
	}
	c.colour = c.terminal && os.Getenv("NO_COLOR") == ""
	level := slog.LevelInfo
	switch {
	case opts.Verbose:
		level = slog.LevelDebug
	case opts.Quiet:
		level = slog.LevelWarn
	}
	if opts.JSON {
		c.Log = slog.New(slog.NewJSONHandler(w, &slog.HandlerOptions{Level: level}))
	} else {
		c.Log = slog.New(&textHandler{console: c, level: level})
	}
	return c
}

// Say prints a line of the summary.
func (c *Console) Say(format string, args ...any) { c.Log.Info(fmt.Sprintf(format, args...)) }

var labelColours = map[string]string{"error": "1;31", "finding": "1;31", "warning": "1;33", "hint": "36"}

// line prints "relmirror: label: text".
func (c *Console) line(label, text string) {
	if label == "hint" {
		text = Printable(text) // A hint may give a name to paste into a command.
	} else {
		text = Readable(text)
	}
	if colour, ok := labelColours[label]; ok && c.colour {
		label = "\x1b[" + colour + "m" + label + "\x1b[0m"
	}
	if label != "" {
		label += ": "
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.transfer.hide()
	fmt.Fprintf(c.w, "relmirror: %s%s\n", label, text)
}

// Readable is [Printable], and also spells a chart that has no registry name as "chart NAME:VERSION".
func Readable(text string) string {
	return Printable(strings.ReplaceAll(text, payload.LocalHost+"/charts/", "chart "))
}

// terminalWidth returns the columns of w, or 0 if it is no terminal.
func terminalWidth(w io.Writer) int {
	if f, ok := w.(*os.File); ok {
		if width, _, err := term.GetSize(int(f.Fd())); err == nil {
			return width
		}
	}
	return 0
}

// Printable keeps text on one line, and keeps a file or a server from taking over a terminal or forging a line
// of a log. It spells line breaks and other control characters as Go does, such as \n and \x1b.
func Printable(text string) string {
	var printable strings.Builder
	for _, r := range text {
		if r != '\t' && unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control) {
			printable.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			printable.WriteRune(r)
		}
	}
	return printable.String()
}

// A textHandler prints log records as the console's other lines.
type textHandler struct {
	console *Console
	level   slog.Level
	attrs   string
}

func (h *textHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= h.level }

func (h *textHandler) Handle(_ context.Context, record slog.Record) error {
	text := record.Message + h.attrs
	record.Attrs(func(a slog.Attr) bool {
		text += " " + a.String()
		return true
	})
	labels := map[slog.Level]string{slog.LevelDebug: "debug", slog.LevelWarn: "warning", slog.LevelError: "error"}
	h.console.line(labels[record.Level], text)
	return nil
}

func (h *textHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	with := *h
	for _, a := range attrs {
		with.attrs += " " + a.String()
	}
	return &with
}

func (h *textHandler) WithGroup(string) slog.Handler { return h }
