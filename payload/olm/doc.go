// Package olm reads the file-based operator catalogs of the Operator Lifecycle Manager.
//
// [Read] chooses bundles from a catalog image, follows what they require, finds every image that they
// need, and builds a catalog image that offers only them.
package olm
