package payload

import (
	"errors"
	"fmt"
	"strings"
)

// storeFailures has the code for each error that readers and stores wrap. The first that matches counts.
var storeFailures = []struct {
	err  error
	code Code
}{
	{ErrNotFound, CodeNotFound},
	{ErrDenied, CodeDenied},
	{ErrUnreachable, CodeUnreachable},
	{ErrCorrupt, CodeDamaged},
	{ErrRefused, CodeRefused},
}

// Classify is [AsProblems] for an error that may come from a server. One that wraps [ErrNotFound], [ErrDenied],
// [ErrUnreachable], [ErrCorrupt] or [ErrRefused] becomes a [Failure] with the matching code, whatever severity and
// code are given. A problem without a hint gets that of its cause, if the cause has a method Hint() string.
func Classify(err error, severity Severity, code Code) Problems {
	problems := problemsIn(err, func(err error) (Severity, Code) {
		for _, failure := range storeFailures {
			if errors.Is(err, failure.err) {
				return Failure, failure.code
			}
		}
		return severity, code
	})
	for i, p := range problems {
		var cause interface{ Hint() string }
		if p.Hint == "" && errors.As(p.Err, &cause) {
			problems[i].Hint = cause.Hint()
		}
	}
	return problems
}

// AsProblems returns the problems that err holds, also within [errors.Join]. Each other error becomes one
// problem with the given severity and code, and nil becomes none.
func AsProblems(err error, severity Severity, code Code) Problems {
	return problemsIn(err, func(error) (Severity, Code) { return severity, code })
}

// problemsIn returns each [Problem] in err. An error that holds none becomes one, with what grade says of it.
func problemsIn(err error, grade func(error) (Severity, Code)) (problems Problems) {
	causes, joined := []error{errors.Unwrap(err)}, false
	switch e := err.(type) { //nolint:errorlint // This walks the tree one level at a time.
	case nil:
		return nil
	case Problem:
		return Problems{e}
	case interface{ Unwrap() []error }:
		// Joined errors add no text of their own. One error with several causes does.
		causes = e.Unwrap()
		joined = err.Error() == lines(causes)
	}
	if !joined && !errors.As(err, new(Problem)) {
		severity, code := grade(err)
		return Problems{{Severity: severity, Code: code, Message: err.Error(), Err: err}}
	}
	for _, cause := range causes {
		if joined || errors.As(cause, new(Problem)) {
			problems = append(problems, problemsIn(cause, grade)...)
		}
	}
	return problems
}

func lines(errs []error) string {
	texts := make([]string, len(errs))
	for i, err := range errs {
		texts[i] = fmt.Sprint(err)
	}
	return strings.Join(texts, "\n")
}
