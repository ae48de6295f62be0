// Package dynlib calls C libraries that are found at run time, without cgo.
//
// A binary that can do so needs glibc's loader. The build tag "static" leaves
// that out, and Open then fails.
package dynlib

import "errors"

// ErrUnsupported is Open's error in a build that cannot load libraries.
var ErrUnsupported = errors.New("this build of llmtop cannot load libraries")

// Library is a loaded library. It stays loaded.
type Library struct {
	handle uintptr
	// Missing lists the functions that Need did not find.
	Missing []string
}

// Need is Bind for a function that the caller cannot do without.
func Need[F any](l *Library, name string, f *F) {
	if !Bind(l, name, f) {
		l.Missing = append(l.Missing, name)
	}
}
