// Package crash lets the screen put the terminal back when any goroutine panics.
package crash

import "sync/atomic"

var cleanUp atomic.Pointer[func()]

// Before has f run before a guarded panic ends the program, until it is called off.
func Before(f func()) (callOff func()) {
	cleanUp.Store(&f)
	return func() { cleanUp.Store(nil) }
}

// Go runs f in a guarded goroutine.
func Go(f func()) {
	go func() {
		defer Guard()
		f()
	}()
}

// Guard is deferred first in a goroutine that Go did not start. The panic goes on, with its stack.
func Guard() {
	if cause := recover(); cause != nil {
		if f := cleanUp.Swap(nil); f != nil {
			(*f)()
		}
		panic(cause)
	}
}
