//go:build e2e

package e2e

import "testing"

func TestInstalledScript(t *testing.T) { runScripts(t, "testdata/installed") }
