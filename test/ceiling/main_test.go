package ceiling

import (
	"flag"
	"os"
	"testing"
)

// Most of these tests wait for rounds, so more of them run at once than there are cores.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "5")
	os.Exit(m.Run())
}
