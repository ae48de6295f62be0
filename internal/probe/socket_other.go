//go:build !linux

package probe

import (
	"errors"
	"net/netip"
)

// Listeners needs Linux.
func Listeners() ([]Socket, error) { return nil, errors.ErrUnsupported }

// Connections needs Linux.
func Connections(int) ([]Socket, error) { return nil, errors.ErrUnsupported }

// Owned needs Linux.
func Owned(int, []Socket) (sockets []Socket, certain bool) { return nil, false }

// SameNetwork is always true where there are no network namespaces.
func SameNetwork(int) bool { return true }

// EachConnection needs Linux.
func EachConnection([]uint16, func(Socket)) error { return errors.ErrUnsupported }

// FindConnection needs Linux.
func FindConnection(_, _ netip.AddrPort) (socket Socket, found bool) { return Socket{}, false }

// SocketsOf needs Linux.
func SocketsOf(int) (inodes []uint64, readable bool) { return nil, false }

// UserOf needs Linux.
func UserOf(int) (uid uint32, exists bool) { return 0, false }

// PIDs needs Linux.
func PIDs() []int { return nil }

// CommandOf needs Linux.
func CommandOf(int) (name string, args []string) { return "", nil }

// CgroupID needs Linux.
func CgroupID(int) uint64 { return 0 }

// NetworkOf needs Linux.
func NetworkOf(int) uint64 { return 0 }

// ReadTCP needs Linux.
func ReadTCP(int) (tcp TCP, ok bool) { return TCP{}, false }
