package bandwidth

import (
	"fmt"
	"slices"

	"llmtop/internal/maybe"
	"llmtop/internal/probe/ram"
	"llmtop/internal/text"
	"llmtop/vulkan"
)

// assumedCacheBytes stands in where the API does not tell a GPU's last cache. It is
// the largest on a desktop card: the Infinity Cache of the Radeon RX 6800 and 6900.
const assumedCacheBytes = 128 * mib

func measureVulkan(j job, r *reporter) error {
	d, err := vulkan.Open(j.Identity)
	if err != nil {
		return err
	}
	d.Alive = r.alive
	free := d.Free()
	if j.FreeBytes != nil {
		free = min(free, *j.FreeBytes)
	}
	if d.Integrated {
		machine, err := ram.Survey()
		if err != nil {
			return err
		}
		free = min(free, j.CarveOutFree+machine.SpareBytes)
	}
	room, flush := divideVRAM(free, assumedCacheBytes)
	if room < leastVRAM {
		return fmt.Errorf("its memory is too full to measure safely (%d MiB are free): %s", free/mib, makeRoom)
	}
	reads, shrunk := fit(orDefault(j.SizesMiB, DefaultSizesMiB), room)
	largest := slices.Max(reads)
	if shrunk {
		r.shrunk(free, largest)
	}
	if j.Brief {
		reads = []int64{largest}
	}
	if err := d.Reserve(largest*mib, flush*mib); err != nil {
		return err
	}
	r.tell(Progress{Device: &DeviceLine{
		Head: j.head("device"), API: new(Vulkan), Name: maybe.NonZero(text.Clean(d.Name)), TheoreticalGBs: j.DatasheetGBs,
	}})
	for _, size := range reads {
		times, err := d.Read(size*mib, j.Iters)
		if err != nil {
			return err
		}
		r.tell(j.pass(testRead, size*mib, 0, times))
	}
	r.send(message{ReadsDone: true})
	return nil
}
