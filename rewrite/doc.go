// Package rewrite points a release at a mirror. Start with [Documents], which renames the references in
// the release's files and proves that none is left, and [Config], which gives the node and cluster
// configuration that redirects the references no file holds.
package rewrite
