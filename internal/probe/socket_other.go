//go:build !linux

package probe

import "errors"

// Listeners needs Linux.
func Listeners() ([]Socket, error) { return nil, errors.ErrUnsupported }

// Connections needs Linux.
func Connections(int) ([]Socket, error) { return nil, errors.ErrUnsupported }

// Owned needs Linux.
func Owned(int, []Socket) (sockets []Socket, certain bool) { return nil, false }

// SameNetwork is always true where there are no network namespaces.
func SameNetwork(int) bool { return true }
