// Package payload describes what a release needs and what it is called in a mirror.
//
// Start with [ParseRef]. [Sources] holds what was read, an [Inventory] the images found in it, and a
// [Lock] those images pinned to digests. [Place] gives each image its names in a [Mirror].
// The scanner and the readers of each kind of source are in the subpackages.
package payload
