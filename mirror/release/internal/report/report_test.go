package report_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/relmirror/relmirror/mirror/release/internal/report"
	"github.com/relmirror/relmirror/payload"
)

const web = "quay.io/shop/web:1"

func problem(severity payload.Severity, code payload.Code) payload.Problem {
	return payload.Problem{Severity: severity, Code: code, Image: web, Origins: []payload.Origin{{File: "app.yaml", Line: 3}}}
}

func wantProblems(t *testing.T, got payload.Problems, want ...string) {
	t.Helper()
	var described []string
	for _, p := range got {
		described = append(described, fmt.Sprint(p.Severity, " ", p.Code))
	}
	if !slices.Equal(described, want) {
		t.Errorf("got %q, want %q", described, want)
	}
}

func TestOnlyAFindingOrWorseBlocks(t *testing.T) {
	for severity, want := range map[payload.Severity]bool{
		payload.Note: false, payload.Warning: false, payload.Finding: true, payload.Failure: true, payload.BadInput: true,
	} {
		r := report.New(payload.Options{})
		r.Add(problem(severity, "a"), problem(payload.Note, "b"))
		if r.Blocks() != want || r.Worst() != severity {
			t.Errorf("%s: it blocks: %t, and the worst is %s", severity, r.Blocks(), r.Worst())
		}
	}
}

func TestAWaivedFindingBecomesAWaiver(t *testing.T) {
	upstream, unresolved := problem(payload.Finding, payload.CodeUpstream), problem(payload.Finding, payload.CodeUnresolved)
	waiveUpstream := payload.Options{Waive: []payload.WaiveRule{{Code: payload.CodeUpstream, Reason: "a sample"}}}
	exclude := payload.Options{Exclude: []payload.Pattern{"quay.io/shop/*"}}
	for name, c := range map[string]struct {
		rules   payload.Options
		problem payload.Problem
		reason  string
	}{
		"by a rule":                       {waiveUpstream, upstream, "a sample"},
		"not by a rule for another code":  {waiveUpstream, unresolved, ""},
		"never bad input":                 {waiveUpstream, problem(payload.BadInput, payload.CodeUpstream), ""},
		"by --allow-unresolved":           {payload.Options{AllowUnresolved: true}, unresolved, "--allow-unresolved"},
		"an invalid name is not one":      {payload.Options{AllowUnresolved: true}, problem(payload.Finding, payload.CodeInvalid), ""},
		"by --exclude, if unresolved":     {exclude, unresolved, "--exclude quay.io/shop/*"},
		"not by --exclude, for any other": {exclude, upstream, ""},
	} {
		r := report.New(c.rules)
		r.Add(c.problem, c.problem)
		waivers := r.Waivers()
		if c.reason == "" && (!r.Blocks() || len(waivers) > 0) {
			t.Errorf("%s: it was waived: %v", name, waivers)
		}
		if c.reason != "" && (len(r.Problems()) > 0 || len(waivers) != 1 || waivers[0].Reason != c.reason) {
			t.Errorf("%s: got the problems %v and the waivers %v", name, r.Problems(), waivers)
		}
	}
}

func TestRulesApplyNeitherToEarlierProblemsNorToFatalOnes(t *testing.T) {
	r := report.New(payload.Options{})
	r.Add(problem(payload.Finding, payload.CodeUnresolved))
	r.UseRules(payload.Options{AllowUnresolved: true})
	r.Add(problem(payload.Finding, payload.CodeUnresolved))
	wantProblems(t, r.Problems(problem(payload.Finding, payload.CodeUnresolved)), "finding unresolved", "finding unresolved")
}

func TestAdviceIsLeftOutIfSomethingBlocks(t *testing.T) {
	r := report.New(payload.Options{})
	r.AddAdvice(payload.Problem{Code: "advice"})
	wantProblems(t, r.Problems(), "note advice")
	wantProblems(t, r.Problems(problem(payload.Failure, "fatal")), "failure fatal")
	r.Add(problem(payload.Finding, "found"))
	wantProblems(t, r.Problems(), "finding found")
}

func TestDowngradingLeavesFailuresAlone(t *testing.T) {
	r := report.New(payload.Options{})
	r.DowngradeFindings()
	r.Add(problem(payload.Finding, "a"), problem(payload.Failure, "b"))
	wantProblems(t, r.Problems(), "warning a", "failure b")
}

func TestANoteIsDroppedBesideSomethingWorseOnItsLine(t *testing.T) {
	r := report.New(payload.Options{})
	elsewhere := problem(payload.Note, "elsewhere")
	elsewhere.Origins[0].Line++
	r.Add(problem(payload.Note, "same-line"), elsewhere, problem(payload.Warning, "worse"))
	wantProblems(t, r.Problems(), "note elsewhere", "warning worse")
}

func TestProblemsAreACopyWithTheUsersPaths(t *testing.T) {
	r, added := report.New(payload.Options{}), problem(payload.Finding, "a")
	r.Add(added)
	r.UseNames(map[string]string{"app.yaml": "../deploy/app.yaml"})
	first := r.Problems()
	first[0].Severity, first[0].Origins[0].Line = payload.Note, 99
	if got := r.Problems()[0]; got.Severity != payload.Finding || got.Origins[0].String() != "../deploy/app.yaml:3" || added.Origins[0].File != "app.yaml" {
		t.Errorf("got %+v, from %+v", got, added)
	}
}

func TestOnlyAServersErrorIsAFailure(t *testing.T) {
	problems := report.UnreadableAt("--chart", errors.Join(errors.New("no such file"), payload.ErrUnreachable, problem(payload.Finding, "own")))
	wantProblems(t, problems, "bad-input unreadable", "failure unreachable", "finding own")
	if problems[0].Origins[0].File != "--chart" || problems[2].Origins[0].File != "app.yaml" {
		t.Errorf("only a problem without a place should get one: %v", problems)
	}
}
