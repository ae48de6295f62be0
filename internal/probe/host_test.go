package probe

import (
	"runtime"
	"testing"
	"time"

	"llmtop/internal/sample"
)

func TestMachineIsReadFromLinuxsFiles(t *testing.T) {
	const stat = "cpu  1000 200 300 8000 500 10 20 70 400 100\ncpu0 1 2 3"
	const meminfo = "MemTotal:        8192 kB\nMemFree:          100 kB\nMemAvailable:    6144 kB\nSwapTotal:       4096 kB\nSwapFree:        3072 kB\n"
	want := sample.Machine{
		CPUBusy: 16 * time.Second, CPUTotal: 101 * time.Second, Cores: runtime.NumCPU(),
		MemoryUsed: 2 << 20, MemoryTotal: 8 << 20, SwapUsed: 1 << 20, SwapTotal: 4 << 20,
	}
	got, ok := parseMachine([]byte(stat), []byte(meminfo))
	if !ok || got != want {
		t.Errorf("got %+v, %v", got, ok)
	}
	cutInANumber := meminfo[:len(meminfo)-len("72 kB\n")]
	got, ok = parseMachine([]byte(stat), []byte(cutInANumber))
	if ok {
		t.Errorf("a file that is cut short gives %+v", got)
	}
}
