package ram

import (
	"fmt"

	"github.com/shirou/gopsutil/v4/mem"
	"golang.org/x/sys/unix"
)

// Apple's system-level cache is not reported; the largest is 96 MiB.
const appleCache = 96 << 20

// Survey reads what a measurement needs to know of the machine.
func Survey() (Machine, error) {
	memory, err := mem.VirtualMemory()
	if err != nil {
		return Machine{}, fmt.Errorf("cannot tell how much RAM is free: %w", err)
	}
	return Machine{CacheBytes: appleCache, SpareBytes: int64(memory.Available)}, nil
}

// Processor is the CPU's name, if it is known.
func Processor() string {
	name, _ := unix.Sysctl("machdep.cpu.brand_string")
	return name
}

func useHugePages([]byte) {}

func pin(int, int) {}
