package ram

import (
	"os"

	"golang.org/x/sys/unix"
)

// Survey reads what a measurement needs to know of the machine.
func Survey() (Machine, error) { return survey(os.DirFS("/")) }

// Processor is the CPU's name, if it is known.
func Processor() string { return processorName(os.DirFS("/")) }

func useHugePages(mapping []byte) {
	_ = unix.Madvise(mapping, unix.MADV_HUGEPAGE) // small pages will do
}

// pin ties the calling thread to the i-th usable core. With fewer threads than
// cores, the scheduler knows better which to take.
func pin(i, threads int) {
	var usable, one unix.CPUSet
	if unix.SchedGetaffinity(0, &usable) != nil || usable.Count() != threads {
		return
	}
	for core := 0; ; core++ {
		if !usable.IsSet(core) {
			continue
		}
		i--
		if i < 0 {
			one.Set(core)
			_ = unix.SchedSetaffinity(0, &one) // unpinned will do
			return
		}
	}
}
