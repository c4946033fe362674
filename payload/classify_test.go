package payload_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/relmirror/relmirror/payload"
)

type hintedError struct{ error }

func (h hintedError) Unwrap() error { return h.error }
func (h hintedError) Hint() string  { return "its own hint" }

func summarize(problems payload.Problems) string {
	var all []string
	for _, p := range problems {
		all = append(all, strings.TrimSpace(fmt.Sprintf("%s %s (%s) %s", p.Severity, p.Code, p.Message, p.Hint)))
	}
	return strings.Join(all, "; ")
}

func TestClassify(t *testing.T) {
	plain := errors.New("plain")
	a := payload.Problem{Severity: payload.Finding, Code: "a", Message: "first", Err: payload.ErrDenied}
	b := payload.Problem{Severity: payload.Warning, Code: "b", Message: "second"}
	for want, err := range map[string]error{
		"":                                  nil,
		"bad-input other (plain)":           plain,
		"failure not-found (x: not found)":  fmt.Errorf("x: %w", payload.ErrNotFound),
		"failure unreachable (unreachable)": payload.ErrUnreachable,
		"failure refused (refused)":         payload.ErrRefused,
		"failure damaged (content does not match its digest)": payload.ErrCorrupt,
		"failure denied (access denied) its own hint":         hintedError{payload.ErrDenied},
		"failure denied (refused, access denied)":             fmt.Errorf("%w, %w", payload.ErrRefused, payload.ErrDenied),
		"finding a (first)":                                   fmt.Errorf("%w: %w", plain, a),
		"finding a (first); warning b (second)":               fmt.Errorf("x: %w", payload.Problems{a, b}),
		"warning b (second); failure refused (refused); bad-input other (plain); finding a (first)": errors.Join(
			payload.Problems{b}, errors.Join(payload.ErrRefused, plain), a),
	} {
		if got := summarize(payload.Classify(err, payload.BadInput, "other")); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestAsProblemsKeepsJoinedErrors(t *testing.T) {
	err := fmt.Errorf("x: %w", errors.Join(payload.Problem{Code: "a", Message: "first"}, payload.ErrDenied))
	if got, want := summarize(payload.AsProblems(err, payload.BadInput, "other")), "note a (first); bad-input other (access denied)"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestProblemDecodesItsOwnJSON(t *testing.T) {
	for severity := range payload.BadInput + 1 {
		want := payload.Problem{Severity: severity, Code: "a", Image: "b", Origins: []payload.Origin{{File: "c", Line: 1}}, Message: "d", Hint: "e"}
		data, err := json.Marshal(want)
		var got payload.Problem
		if err := errors.Join(err, json.Unmarshal(data, &got)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s became %+v: %v", data, got, err)
		}
	}
	if err := json.Unmarshal([]byte(`{"severity":"grave"}`), new(payload.Problem)); err == nil {
		t.Error("an unknown severity was taken")
	}
}
