package smallruntime

import (
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"llmtop/internal/crash"
)

// startTime is about how long it takes to find the servers and to read the history.
const startTime = 500 * time.Millisecond

// ShedCode unmaps the pages of the program's own file that its start touches: now for the libraries' init
// functions, and again once the start is over. Much of that code never runs again, and the kernel maps the
// neighbours of each page too. The pages stay in the page cache, and those that are still needed are mapped again.
func ShedCode() {
	shed()
	time.AfterFunc(startTime, crash.Guard(shed))
}

func shed() {
	self, err := os.Executable()
	if err != nil {
		return
	}
	smaps, err := os.ReadFile("/proc/self/smaps")
	if err != nil {
		return
	}
	for _, m := range unchangedMappings(string(smaps), self) {
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, m.start, m.end-m.start, unix.MADV_DONTNEED) // a refusal only costs memory
	}
}

type mapping struct{ start, end uintptr }

// unchangedMappings are the read-only mappings of a file that hold nothing but the file. In a position-independent
// program the loader writes addresses into some before it makes them read-only, and those must stay.
func unchangedMappings(smaps, path string) []mapping {
	var found []mapping
	heading := ""
	for line := range strings.Lines(smaps) {
		name, rest, _ := strings.Cut(line, " ")
		if !strings.HasSuffix(name, ":") {
			heading = line
			continue
		}
		if name == "Anonymous:" && strings.TrimSpace(rest) != "0 kB" {
			heading = ""
		}
		if name != "Swap:" || strings.TrimSpace(rest) != "0 kB" || !strings.HasSuffix(heading, " "+path+"\n") {
			continue
		}
		var m mapping
		var access string
		_, err := fmt.Sscanf(heading, "%x-%x %s", &m.start, &m.end, &access)
		if err == nil && strings.HasPrefix(access, "r-") {
			found = append(found, m)
		}
	}
	return found
}
