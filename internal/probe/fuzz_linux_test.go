package probe

import (
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

// A process chooses its own name, and so part of its stat file.
func FuzzStat(f *testing.F) {
	f.Add("a) Z 9 (b")
	f.Fuzz(func(t *testing.T, name string) {
		parseStat([]byte(name))
		got, ok := parseStat([]byte("7 (" + name + ") S 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25\n"))
		if want := (stat{name: name, parent: 4, majorFaults: 12, ticks: 14 + 15, started: 22, rss: 24}); !ok || got != want {
			t.Errorf("got %+v", got)
		}
	})
}

func FuzzSocket(f *testing.F) {
	f.Add([]byte("\x0c\x00\x15\x0012345678\xff\xff\x02\x00"))
	f.Fuzz(func(t *testing.T, attributes []byte) {
		m := make([]byte, messageSize)
		copy(m, []byte{unix.AF_INET, 0, 0, 0, 0x1f, 0x90, 0, 0, 127, 0, 0, 1})
		if got := parseSocket(slices.Clip(slices.Concat(m, attributes))); got.Local.String() != "127.0.0.1:8080" {
			t.Errorf("got %+v", got)
		}
	})
}
