// Package deaths judges what the kernel, cgroups, daemons, systemd and logs said: whose
// process died, whether two sources speak of one death, and why it happened. It does no I/O
// and reads no clock, so a recording gives the verdicts that were given live.
package deaths

import (
	"fmt"
	"hash/fnv"
	"strings"
)

// Cause is why a process died.
type Cause string

// The causes.
const (
	// Limit is the memory limit of a container, a unit or another cgroup, and Machine the end of its RAM and swap.
	Limit   Cause = "limit"
	Machine Cause = "machine"
	// Memory is an OOM kill of which it is not known whether a limit or the machine ran out.
	Memory   Cause = "memory"
	Oomd     Cause = "systemd-oomd"
	Earlyoom Cause = "earlyoom"
	// GPUMemory is a want of it, and GPUFault any other error or reset that the GPU's driver logged.
	GPUMemory Cause = "gpu_memory"
	GPUFault  Cause = "gpu_fault"
	// Segfault is an access to bad memory, and BadInstruction an instruction that the CPU lacks.
	Segfault       Cause = "segfault"
	BadInstruction Cause = "bad_instruction"
	// Signal is any other signal, and Exit an exit code that tells of a failure.
	Signal  Cause = "signal"
	Exit    Cause = "exit"
	Unknown Cause = "unknown"
)

// IsOOM reports whether a process was killed for want of RAM.
func (c Cause) IsOOM() bool {
	return c == Limit || c == Machine || c == Memory || c == Oomd || c == Earlyoom
}

// Role is what the victim was to its server.
type Role string

// The roles. A bystander only shared the server's container or unit.
const (
	Main      Role = "server"
	Runner    Role = "runner"
	Bystander Role = "bystander"
)

// ID is an event's id, made from what sets the event apart.
func ID(parts ...string) string {
	hash := fnv.New64a()
	hash.Write([]byte(strings.Join(parts, "\x00")))
	return fmt.Sprintf("%016x", hash.Sum64())
}
