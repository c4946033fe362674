// Package release does what the relmirror command does, as a library. Start with [Sync].
//
// Each verb takes an options struct and puts a few stages in order:
//
//	gather ──▶ find ──▶ resolve ──▶ copy ──▶ rewrite ──▶ commit
//
// A release is loaded from its [Sources], from a [Lock], from a [Replica] or from [Media]. The stages after that
// do not know which.
//
// A verb goes on after a problem as long as it can, so that one run shows them all. Its error is nil only if there
// is no finding; otherwise it is a [payload.Problems] with each finding, failure and piece of bad input. Notes and
// warnings go to [Env.Warn]. A result may come beside an error, and then says how far the work got. Messages name
// the command's flags, which have the names of the options here.
//
// Helm's libraries write their warnings to the standard logger, and Kustomize's to standard error.
package release
