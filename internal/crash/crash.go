// Package crash lets the screen put the terminal back when any goroutine panics.
package crash

import "sync/atomic"

var cleanUp atomic.Pointer[func()]

// Before has f run before a guarded panic ends the program, until it is called off.
func Before(f func()) (callOff func()) {
	cleanUp.Store(&f)
	return func() { cleanUp.Store(nil) }
}

// Guard is deferred first in every goroutine. The panic goes on, with its stack.
func Guard() {
	if cause := recover(); cause != nil {
		if f := cleanUp.Swap(nil); f != nil {
			(*f)()
		}
		panic(cause)
	}
}
