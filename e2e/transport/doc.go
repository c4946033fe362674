// Package transport tests the registry client, under the copy engine and in the
// binary, against faults and the quirks of real registries.
package transport
