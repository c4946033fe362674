// Package helm reads Helm charts, renders them without a cluster, and writes the values with which
// an unmodified chart pulls from a mirror.
//
// Start with [Load] or [Fetch], set the values on the chart that they return, and call [Render].
// [Values] and [Artifact] give what is needed to install from the mirror.
//
// Helm's own libraries write their warnings to the standard logger.
package helm
