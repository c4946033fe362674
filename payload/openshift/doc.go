// Package openshift reads OpenShift release payloads, and keeps upstream images out of a release.
//
// Start with [Read], which returns a release's images without altering any. [Channel.Select] and
// [Nightly.Latest] choose releases. [Substitute] and [CheckForeign] need no network: the first replaces
// upstream images by a release's own, and the second reports those that remain.
package openshift
