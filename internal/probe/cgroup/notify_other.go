//go:build !linux

package cgroup

import "context"

// Notify does nothing on a system with no cgroups.
func (Group) Notify(context.Context, func(Notice)) (tellsKills bool) { return false }
