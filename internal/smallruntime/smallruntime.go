// Package smallruntime keeps the Go runtime small while llmtop only watches. By default
// it takes threads and caches for every core, which on 64 cores is 7 MiB more.
package smallruntime

import (
	"os"
	"runtime"
	"runtime/debug"
	"sync"
)

// The heap may grow by this much between collections; the runtime's default is 100.
const growthPercent = 40

var (
	mu    sync.Mutex
	began bool
	lifts int
)

// Begin runs the program on one core with a tight heap, unless GOMAXPROCS or GOGC is set.
func Begin() { change(func() { began = true }) }

// Lift gives the runtime its defaults until done is called, for work that needs speed or true timing.
func Lift() (done func()) {
	change(func() { lifts++ })
	return sync.OnceFunc(func() { change(func() { lifts-- }) })
}

func change(edit func()) {
	mu.Lock()
	defer mu.Unlock()
	edit()
	if !began {
		return
	}
	if os.Getenv("GOMAXPROCS") == "" {
		if lifts == 0 {
			runtime.GOMAXPROCS(1)
		} else {
			runtime.SetDefaultGOMAXPROCS()
		}
	}
	if os.Getenv("GOGC") == "" {
		percent := 100
		if lifts == 0 {
			percent = growthPercent
		}
		debug.SetGCPercent(percent)
	}
}
