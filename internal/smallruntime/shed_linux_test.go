package smallruntime

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestOnlyPagesThatTheFileCanGiveBackAreShed(t *testing.T) {
	var smaps strings.Builder
	for i, m := range []struct {
		access, path    string
		changed, inSwap int
	}{
		{"r-xp", "/bin/llmtop", 0, 0},
		{"r--p", "/bin/llmtop", 0, 0},
		{"r--p", "/bin/llmtop", 2400, 0},
		{"r--p", "/bin/llmtop", 0, 2400},
		{"rw-p", "/bin/llmtop", 0, 0},
		{"r-xp", "/usr/bin/llmtop", 0, 0},
		{"r--p", "", 0, 0},
	} {
		fmt.Fprintf(&smaps, "%d000-%d000 %s 00000000 fe:00 77   %s\nRss:  9000 kB\nAnonymous:  %d kB\nSwap:  %d kB\nVmFlags: rd mr\n",
			i+1, i+2, m.access, m.path, m.changed, m.inSwap)
	}
	got := unchangedMappings(smaps.String(), "/bin/llmtop")
	if want := []mapping{{0x1000, 0x2000}, {0x2000, 0x3000}}; !slices.Equal(got, want) {
		t.Errorf("got %x, want %x", got, want)
	}
	shed() // and the program goes on
}
