package history

import (
	"flag"
	"os"
	"testing"

	"llmtop/test/lab"
)

// These tests mostly wait for rounds, so more of them can run at once than there are cores.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6")
	_ = os.Setenv(lab.RaceVariable, "1")
	m.Run()
}
