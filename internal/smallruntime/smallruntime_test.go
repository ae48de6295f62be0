package smallruntime

import (
	"runtime"
	"runtime/debug"
	"testing"
)

func TestLiftsOverlap(t *testing.T) {
	t.Setenv("GOMAXPROCS", "")
	t.Setenv("GOGC", "")
	runtime.SetDefaultGOMAXPROCS()
	cores := runtime.GOMAXPROCS(0)
	check := func(step string, wantCores int, wantTight bool) {
		t.Helper()
		percent := debug.SetGCPercent(100)
		debug.SetGCPercent(percent)
		if got := runtime.GOMAXPROCS(0); got != wantCores || (percent < 100) != wantTight {
			t.Errorf("%s: %d cores, and a heap that grows by %d%%", step, got, percent)
		}
	}
	Begin()
	check("watching", 1, true)
	first, second := Lift(), Lift()
	first()
	first()
	check("one of two sweeps has ended", cores, false)
	second()
	check("both have", 1, true)

	t.Setenv("GOMAXPROCS", "3")
	t.Setenv("GOGC", "200")
	runtime.GOMAXPROCS(3)
	debug.SetGCPercent(200)
	Lift()()
	check("set by the user", 3, false)
}
