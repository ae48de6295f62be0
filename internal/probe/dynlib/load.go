//go:build linux && !static

package dynlib

import "github.com/ebitengine/purego"

// Open loads a library by its name or path.
func Open(name string) (*Library, error) {
	handle, err := purego.Dlopen(name, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return nil, err
	}
	return &Library{handle: handle}, nil
}

// Bind makes *f call the named function. It reports false if there is none.
func Bind[F any](l *Library, name string, f *F) bool {
	address, err := purego.Dlsym(l.handle, name)
	if err != nil {
		return false
	}
	BindAddress(address, f)
	return true
}

// BindAddress makes *f call a function whose address a library has given out.
func BindAddress[F any](address uintptr, f *F) { purego.RegisterFunc(f, address) }
