package oom

import (
	"strings"
	"time"

	"llmtop/internal/sample"
	"llmtop/internal/text"
)

var (
	segfaultLine = text.Pattern(`^(.{1,15})\[(\d+)\]: segfault at `)
	trapLine     = text.Pattern(`^traps: (.{1,15})\[(\d+)\] (general protection|trap invalid opcode)`)
	xidLine      = text.Pattern(`^NVRM: Xid \(.*?\): (\d+),(?: pid=(\d+)(?:, name=([^,]*))?)?`)
	// amdgpu names the process on a line of its own, after a ring's timeout or a page fault.
	amdProcessLine = text.Pattern(`amdgpu.*(?:Process information: process|in process|for process| Process) (.*?) pid (\d+) thread `)
	amdResetLine   = text.Pattern(`amdgpu.*(?:ring \S+ timeout, signaled|GPU reset begin|HW Exception)`)
	intelLine      = text.Pattern(`^(?:i915|xe) \S+ .*(?:GPU HANG: |Engine reset: |Timedout job: )(?:.* in (.{1,15}) \[(\d+)\])?`)
)

// fault understands the kernel's lines on a process or a GPU that failed. Each pattern is
// compiled only once a line comes that can fit it.
func fault(at time.Time, text string) (sample.Account, bool) {
	a := sample.Account{At: at, By: sample.GPUFault}
	var m []string
	switch {
	case strings.Contains(text, "]: segfault at "):
		a.By, m = sample.Segfault, segfaultLine().FindStringSubmatch(text)
	case strings.HasPrefix(text, "traps: "):
		a.By, m = sample.Segfault, trapLine().FindStringSubmatch(text)
		if m != nil && m[3] != "general protection" {
			a.By = sample.BadInstruction
		}
	case strings.HasPrefix(text, "NVRM: Xid "):
		if xid := xidLine().FindStringSubmatch(text); xid != nil {
			a.Xid, m = int(integer(xid[1])), []string{text, xid[3], xid[2]}
		}
	case strings.HasPrefix(text, "NVRM: ") && strings.Contains(text, "[NV_ERR_NO_MEMORY]"):
		a.By, m = sample.GPUNoMemory, []string{text, "", ""}
	case strings.Contains(text, "amdgpu"):
		m = amdProcessLine().FindStringSubmatch(text)
		if m == nil && amdResetLine().MatchString(text) {
			m = []string{text, "", ""}
		}
	case strings.HasPrefix(text, "i915 "), strings.HasPrefix(text, "xe "):
		m = intelLine().FindStringSubmatch(text)
	}
	if m == nil {
		return sample.Account{}, false
	}
	a.Process, a.PID, a.Lines = m[1], int(integer(m[2])), []string{text}
	return a, true
}
