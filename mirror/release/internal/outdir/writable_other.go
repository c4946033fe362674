//go:build !unix

package outdir

// writable cannot tell without writing here, so a refusal shows when the output is staged.
func writable(string) error { return nil }
