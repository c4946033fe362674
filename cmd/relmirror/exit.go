package main

import "github.com/relmirror/relmirror/payload"

const (
	exitOK          = 0
	exitFailed      = 1
	exitBadInput    = 2
	exitFindings    = 3
	exitInterrupted = 130
)

const exitCodesHelp = `Exit codes:
    0  the work is done, with no finding
    1  the work failed, whole or in part; running it again continues
    2  bad usage or unreadable input; nothing was written
    3  the work ran and has findings, such as an upstream reference
  130  interrupted`

func exitCode(problems payload.Problems, interrupted bool) int {
	switch worst := problems.Worst(); {
	case interrupted:
		return exitInterrupted
	case worst == payload.BadInput:
		return exitBadInput
	case worst == payload.Failure:
		return exitFailed
	case worst == payload.Finding:
		return exitFindings
	}
	return exitOK
}
