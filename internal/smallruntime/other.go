//go:build !linux

package smallruntime

// ShedCode does nothing on this system.
func ShedCode() {}

// RelaxTimers does nothing on this system.
func RelaxTimers() {}
