//go:build !linux

package smallruntime

// ShedCode does nothing on this system.
func ShedCode() {}
