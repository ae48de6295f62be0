package probe

import (
	"bytes"
	"os"
	"strconv"
	"time"

	"llmtop/internal/probe/sysfile"
)

// CPUWait is how long a process's main thread has been ready to run with no core
// to run on, whether for other work or for a limit. Only Linux tells.
func CPUWait(pid int) (time.Duration, bool) {
	nanoseconds, ok := secondNumber(pid, "schedstat")
	return time.Duration(nanoseconds), ok
}

// Resident is a process's resident memory. Only Linux tells.
func Resident(pid int) (int64, bool) {
	pages, ok := secondNumber(pid, "statm")
	return pages * int64(os.Getpagesize()), ok
}

func secondNumber(pid int, file string) (int64, bool) {
	var buf [128]byte
	fields := bytes.Fields(sysfile.Read(buf[:], "/proc/"+strconv.Itoa(pid)+"/"+file))
	if len(fields) < 2 {
		return 0, false
	}
	n, err := strconv.ParseInt(string(fields[1]), 10, 64)
	return n, err == nil
}
