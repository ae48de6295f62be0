package bandwidth

import (
	"fmt"
	"slices"
	"time"

	"llmtop/cuda"
	"llmtop/internal/maybe"
	"llmtop/internal/probe/ram"
	"llmtop/internal/text"
)

const (
	graphLaunches = 32
	// leastVRAM is the smallest buffer worth measuring on, in MiB.
	leastVRAM = 64
)

// divideVRAM says how many MiB to measure on, and how many to flush L2 with.
func divideVRAM(free, l2Bytes int64) (room, flush int64) {
	l2 := max(1, (l2Bytes+mib-1)/mib)
	flush = max(l2, min(2*l2, budget(free)/3))
	room = budget(free) - flush
	if room < leastVRAM && l2 > leastVRAM {
		// Such a GPU's context is larger too, and the gibibyte that a server leaves would not do.
		room = min(free/mib/2, free/mib-(margin-leastVRAM)) - flush
	}
	return room, flush
}

func measureCUDA(j job, r *reporter) error {
	d, err := cuda.Open(j.Identity.UUID, *j.GPU)
	if err != nil {
		return err
	}
	defer d.Close()
	d.Alive = r.alive
	free, err := d.Free()
	if err != nil {
		return err
	}
	if d.Integrated {
		machine, err := ram.Survey()
		if err != nil {
			return err
		}
		// The driver calls only unused RAM free, and not the page cache that it could have.
		free = machine.SpareBytes
	}
	room, flush := divideVRAM(free, d.L2Bytes)
	if room < leastVRAM {
		return fmt.Errorf("its memory is too full to measure safely (%d MiB are free beside a CUDA context): %s", free/mib, makeRoom)
	}
	sizes, steps := orDefault(j.SizesMiB, DefaultSizesMiB), orDefault(j.GraphMiB, DefaultGraphMiB)
	reads, shrunk := fit(sizes, room)
	copies, copiesShrunk := fit(sizes, room/2)
	steps, stepsShrunk := fit(steps, room/graphLaunches)
	taken := slices.Max(reads)
	if j.Brief {
		reads, copies, steps = []int64{taken}, nil, nil
	} else {
		taken, shrunk = max(taken, 2*slices.Max(copies), graphLaunches*slices.Max(steps)), copiesShrunk || stepsShrunk
	}
	if shrunk {
		r.shrunk(free, slices.Max(reads))
	}
	if err := d.Reserve(taken*mib, flush*mib); err != nil {
		return err
	}
	r.send(message{UUID: d.UUID})
	r.tell(Progress{Device: &DeviceLine{
		Head: j.head("device"), API: new(CUDA), Name: maybe.NonZero(text.Clean(d.Name)), CC: new(fmt.Sprintf("%d.%d", d.Major, d.Minor)), SMs: &d.SMs,
		L2Bytes: &d.L2Bytes, BusBits: maybe.NonZero(d.BusBits), MemClockKHz: maybe.NonZero(d.ClockKHz), TheoreticalGBs: maybe.NonZero(d.TheoreticalGBs()),
	}})
	if err := timePasses(j, r, testRead, reads, d.Read); err != nil {
		return err
	}
	r.send(message{ReadsDone: true})
	if err := timePasses(j, r, testCopy, copies, d.Copy); err != nil {
		return err
	}
	return timeGraphs(j, r, d, steps)
}

func timePasses(j job, r *reporter, test string, sizes []int64, run func(bytes int64, blocksPerSM, iters int) ([]time.Duration, error)) error {
	for _, size := range sizes {
		for _, blocksPerSM := range []int{4, 8} {
			times, err := run(size*mib, blocksPerSM, j.Iters)
			if err != nil {
				return err
			}
			r.tell(j.pass(test, size*mib, blocksPerSM, times))
		}
	}
	return nil
}

func timeGraphs(j job, r *reporter, d *cuda.Device, sizes []int64) error {
	for _, size := range sizes {
		for _, pdl := range slices.Compact([]bool{false, d.HasPDL()}) {
			times, err := d.GraphRead(size*mib, graphLaunches, pdl, j.Iters)
			if err != nil {
				return err
			}
			middle := median(times)
			r.tell(Progress{Graph: &GraphLine{
				Head: j.head("graph_read"), BytesPerLaunch: size * mib, Launches: graphLaunches, PDL: pdl, Iters: len(times),
				UsPerLaunch: float64(middle) / 1e3 / graphLaunches, GBs: gbs(graphLaunches*size*mib, middle),
			}})
		}
	}
	return nil
}
