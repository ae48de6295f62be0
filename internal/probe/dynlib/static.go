//go:build !linux || static

package dynlib

// Open fails in this build.
func Open(string) (*Library, error) { return nil, ErrUnsupported }

// Bind finds nothing in this build.
func Bind[F any](*Library, string, *F) bool { return false }

// BindAddress does nothing in this build, in which no library gives out an address.
func BindAddress[F any](uintptr, *F) {}
