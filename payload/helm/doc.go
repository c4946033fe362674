// Package helm reads Helm charts, renders them without a cluster, and writes the values with which
// an unmodified chart pulls from a mirror.
//
// Start with [Load] or [Fetch], set the values on the chart that they return, and call [Render].
// [Values] and [Artifact] give what is needed to install from the mirror.
//
// Templates run in a child process, which is what holds a chart to [payload.Limits]. The child is the calling
// program, started again: this package takes it over during initialisation, so main does not run there and
// needs no change. A program that cannot start itself renders in its own process, with no limit on memory.
//
// Helm's own libraries write their warnings to the standard logger.
package helm
