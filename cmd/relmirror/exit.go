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
    0  success, with no findings
    1  all or part of the work failed; run the same command again to continue
    2  bad usage or unreadable input; nothing was written
    3  the command has findings, such as an image that still points upstream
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
