// Package crash starts goroutines, so that the screen can put the terminal back when any of them panics.
package crash

import (
	"sync"
	"sync/atomic"
)

var cleanUp atomic.Pointer[func()]

// Before registers f to run before a panic ends the program. The function that it returns removes f.
func Before(f func()) (callOff func()) {
	cleanUp.Store(&f)
	return func() { cleanUp.Store(nil) }
}

// Go runs f in a goroutine. llmtop has no other go statement.
func Go(f func()) { go guarded(f) }

// Guard gives f the same protection, for a goroutine that a timer or a context starts.
func Guard(f func()) func() { return func() { guarded(f) } }

// Group is a sync.WaitGroup whose goroutines are started by Go. The zero value is ready.
type Group struct{ sync.WaitGroup }

// Go runs f in a goroutine that Wait waits for.
func (g *Group) Go(f func()) {
	g.Add(1)
	Go(func() {
		f()
		g.Done() // not on a panic, or the waiter could end the program before the panic is printed
	})
}

// guarded cleans up if f panics. The panic goes on, with its stack.
func guarded(f func()) {
	defer func() {
		cause := recover()
		if cause == nil {
			return
		}
		if clean := cleanUp.Swap(nil); clean != nil {
			(*clean)()
		}
		panic(cause)
	}()
	f()
}
