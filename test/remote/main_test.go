//go:build linux

package remote

import (
	"flag"
	"testing"
)

// These tests mostly wait for rounds, so more of them can run at once than there are cores.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6")
	m.Run()
}
