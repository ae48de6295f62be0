package logs

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Output is a file that a process writes to.
type Output struct {
	Path string
	// Descriptor is its path under /proc, which holds while the process lives.
	Descriptor string
}

// Outputs finds the files that a process's errors and output end up in, directly or through tee.
// It touches only /proc, so a hung mount cannot hold it up. Another user's process shows none.
func Outputs(pid int) (outputs []Output) {
	for _, fd := range []int{2, 1} {
		output, target := descriptor(pid, fd)
		if strings.HasPrefix(target, "pipe:") {
			output = teeOutput(target)
		}
		repeated := len(outputs) > 0 && outputs[0].Path == output.Path
		if output.Path != "" && !repeated {
			outputs = append(outputs, output)
		}
	}
	return outputs
}

// descriptor gives an empty Output for a terminal, a pipe or a socket, and in any case what the link says.
func descriptor(pid, fd int) (output Output, target string) {
	link := fmt.Sprintf("/proc/%d/fd/%d", pid, fd)
	target, _ = os.Readlink(link) // a link that is closed to us leads nowhere
	device := strings.HasPrefix(target, "/dev/") && !strings.HasPrefix(target, "/dev/shm/")
	if !filepath.IsAbs(target) || device {
		return Output{}, target
	}
	return Output{Path: target, Descriptor: link}, target
}

// teeOutput is the first file of the tee that reads a pipe.
func teeOutput(pipe string) Output {
	entries, _ := os.ReadDir("/proc") // without it there was no pipe to follow
	for _, entry := range entries {
		var pid int
		if _, err := fmt.Sscan(entry.Name(), &pid); err != nil {
			continue
		}
		if _, input := descriptor(pid, 0); input != pipe {
			continue
		}
		if name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid)); string(name) == "tee\n" {
			output, _ := descriptor(pid, 3)
			return output
		}
	}
	return Output{}
}
