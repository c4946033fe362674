package ui

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/relmirror/relmirror/mirror"
	"github.com/relmirror/relmirror/payload"
)

func TestProblemsAreNeverBuried(t *testing.T) {
	var problems payload.Problems
	for line := 1; line <= 5; line++ {
		at := []payload.Origin{{File: "a.yaml", Line: line}}
		problems = append(problems, payload.Problem{Origins: at, Message: "a comment"},
			payload.Problem{Severity: payload.Failure, Origins: at, Message: "denied \x1b[2J", Hint: "log in"})
	}
	var out strings.Builder
	New(&out, Options{}).Problems(problems.Sorted())
	for text, want := range map[string]int{": a comment\n": 3, "2 more notes": 1, "relmirror: error: a.yaml:": 5, "relmirror: hint: log in\n": 1, "\x1b": 0} {
		if got := strings.Count(out.String(), text); got != want {
			t.Errorf("%q stands %d times, not %d, in:\n%s", text, got, want, &out)
		}
	}
}

func TestProgressLine(t *testing.T) {
	var out strings.Builder
	c := New(&out, Options{})
	c.Progress(mirror.Progress{Images: 150, ImagesDone: 30, Bytes: 400e6, BytesDone: 100e6})
	defer c.EndProgress()
	c.transfer.started = time.Now().Add(-1000 * time.Second)
	c.show(c.transfer)
	if want := "relmirror: 30/150 images, 100 MB/400 MB, 100 kB/s, 50m left\n"; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}

// erasures removes the codes that clear a line, which take no room on it.
var erasures = strings.NewReplacer("\x1b[K", "", "\x1b[0K", "", "\x1b[2K", "")

func TestBarFitsEightyColumns(t *testing.T) {
	var out strings.Builder
	c := New(&out, Options{})
	c.transfer = &transfer{started: time.Now().Add(-time.Hour), bar: c.newBar(),
		totals: mirror.Progress{Images: 10000, ImagesDone: 10000, Bytes: 999e12, BytesDone: 888e9}}
	c.show(c.transfer)
	drawn := strings.Split(erasures.Replace(out.String()), "\r")
	if last := drawn[len(drawn)-1]; !strings.Contains(last, "999h left") || len(last) >= 80 {
		t.Errorf("%d columns: %q", len(last), drawn)
	}
}

func TestFiguresShrinkToANarrowTerminal(t *testing.T) {
	const text = "0/6 images, 1.2 MB/25 MB, 2.0 MB/s, 12s left"
	for room, want := range map[int]string{56: text, 36: "1.2 MB/25 MB, 2.0 MB/s, 12s left", 26: "2.0 MB/s, 12s left", 5: "", -4: ""} {
		if got := fit(text, room); got != want {
			t.Errorf("in %d columns: got %q, want %q", room, got, want)
		}
	}
}

func TestAThousandProblemsKeepTheirLinesAndShedTheirHints(t *testing.T) {
	var problems payload.Problems
	for i := range 1000 {
		problems = append(problems, payload.Problem{Severity: payload.Failure, Code: payload.CodeNotFound, Hint: "check " + strconv.Itoa(i)})
	}
	problems = append(problems, payload.Problem{Severity: payload.Failure, Code: payload.CodeDenied, Hint: "log in"})
	var out strings.Builder
	New(&out, Options{}).Problems(problems)
	for text, want := range map[string]int{"error: ": 1001, "hint: check ": 10, "hint: log in": 1, "990 more hints": 1} {
		if got := strings.Count(out.String(), text); got != want {
			t.Errorf("%q stands %d times, not %d", text, got, want)
		}
	}
}

func TestTextStaysOnItsLine(t *testing.T) {
	const forged = "a\nrelmirror: mirrored\r\x1b[2K\u0085\u2028\u202e\x9b."
	var out strings.Builder
	console := New(&out, Options{})
	console.Problems(payload.Problems{{Origins: []payload.Origin{{File: forged}}, Image: forged, Message: forged, Hint: forged}})
	console.Log.Warn(forged, "cause", forged)
	const shown = `a\nrelmirror: mirrored\r\x1b[2K\u0085\u2028\u202e` + "\uFFFD."
	if got := out.String(); strings.Count(got, "\n") != 3 || strings.Count(got, shown) != 6 {
		t.Errorf("want three lines that spell the text as %s:\n%s", shown, got)
	}
}

func TestProgressAfterTheCopyNamesEachStepOnce(t *testing.T) {
	var out strings.Builder
	c := New(&out, Options{})
	c.Progress(mirror.Progress{Images: 3, ImagesDone: 2, Bytes: 400e6, BytesDone: 400e6})
	defer c.EndProgress()
	for _, step := range []string{"", "rewriting", "rewriting", "moving tags", "moving tags"} {
		c.Step(step)
		c.show(c.transfer)
	}
	if want := "relmirror: 2/3 images, 400 MB/400 MB\nrelmirror: rewriting\nrelmirror: moving tags\n"; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}

func TestFailuresWithOneCauseAreGrouped(t *testing.T) {
	var problems payload.Problems
	for i := range 100 {
		fail := func(host string, code payload.Code, hint string) {
			problems = append(problems, payload.Problem{Severity: payload.Failure, Code: code, Image: fmt.Sprintf("%s/app%d:1", host, i), Message: "failed", Hint: hint})
		}
		fail("down.test", payload.CodeUnreachable, "check down.test")
		fail("private.test", payload.CodeDenied, fmt.Sprintf("check the account for app%d", i))
		fail("busy.test", payload.CodeRefused, "wait for busy.test")
		fail("typo.test", payload.CodeNotFound, fmt.Sprintf("check the name app%d", i))
	}
	var out, verbose strings.Builder
	New(&out, Options{}).Problems(problems)
	for text, want := range map[string]int{
		"error: down.test": 1, "error: private.test": 5, "error: busy.test": 5, "error: typo.test": 100, "for 99 more images": 1, "for 95 more images": 2,
	} {
		if got := strings.Count(out.String(), text); got != want {
			t.Errorf("%q is there %d times, want %d", text, got, want)
		}
	}
	if New(&verbose, Options{Verbose: true}).Problems(problems); strings.Count(verbose.String(), "error: ") != len(problems) {
		t.Errorf("--verbose does not list every image:\n%s", &verbose)
	}
}

func TestProgressCountsChartsAsCharts(t *testing.T) {
	if got := describe(mirror.Progress{Images: 3, Charts: 1, ImagesDone: 2}, time.Second); got != "2/3 images+charts" {
		t.Errorf("got %q", got)
	}
}
