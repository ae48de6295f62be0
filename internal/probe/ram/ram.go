// Package ram measures how fast all of the machine's usable cores together read
// and copy its memory. It takes over the scheduler: use it in a process started for it.
package ram

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"llmtop/internal/crash"
)

const (
	warmUps = 3
	// A chunk is the unit of work, 256 KiB.
	chunkWords = 32 << 10
	chunkBytes = chunkWords * 8
)

// Meter holds the memory to measure on, and a thread for each core.
type Meter struct {
	alive   func()
	kernel  kernel
	mapping []byte
	words   []uint64
	workers []chan func()
	// next is the chunk where the next run starts. Runs go round the whole memory,
	// so that even a short one never finds its data in a cache.
	next int
	// ran is the threads' CPU time in the last timed runs, and wanted their time by the clock.
	ran, wanted time.Duration
}

// Open takes that much memory, a whole number of MiB. It calls alive after each run.
func Open(bytes int64, alive func()) (*Meter, error) {
	mapping, err := unix.Mmap(-1, 0, int(bytes), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, fmt.Errorf("cannot take %d MiB of RAM: %w", bytes>>20, err)
	}
	useHugePages(mapping)
	m := &Meter{alive: alive, kernel: fastest(), mapping: mapping, words: unsafe.Slice((*uint64)(unsafe.Pointer(&mapping[0])), bytes/8)} //nolint:gosec // a mapping is aligned

	runtime.SetDefaultGOMAXPROCS() // follows the affinity mask and the cgroup's CPU limit
	m.workers = make([]chan func(), runtime.GOMAXPROCS(0))
	for i := range m.workers {
		m.workers[i] = make(chan func(), 1)
		crash.Go(func() {
			runtime.LockOSThread()
			pin(i, len(m.workers))
			for work := range m.workers[i] {
				work()
			}
		})
	}
	// A page lands on the NUMA node of the thread that first writes it.
	m.pass(0, m.chunks(), m.fill)
	return m, nil
}

// Close gives the memory and the threads back.
func (m *Meter) Close() {
	for _, w := range m.workers {
		close(w)
	}
	_ = unix.Munmap(m.mapping) // it fails only for a range that is not mapped
}

// Threads is how many cores take part.
func (m *Meter) Threads() int { return len(m.workers) }

// Kernel names the instructions in use.
func (m *Meter) Kernel() string { return m.kernel.name }

func (m *Meter) chunks() int { return len(m.words) / chunkWords }

// chunk deals the chunks out in turn from each thread's own stretch of the memory,
// so that any run of them draws on all NUMA nodes, and each thread on its own.
func (m *Meter) chunk(i int) []uint64 {
	threads := m.Threads()
	owner, each, spare := i%threads, m.chunks()/threads, m.chunks()%threads
	return m.words[(owner*each+min(owner, spare)+i/threads)*chunkWords:][:chunkWords]
}

// Crowded reports whether other work took so much of the cores from the last Read
// or Copy that its speed is not the memory's.
func (m *Meter) Crowded() bool { return m.ran < m.wanted*8/10 }

// fill makes each page differ, so that none can be shared, and each chunk sum to zero.
func (m *Meter) fill(i int) {
	words := m.chunk(i)
	for j := 0; j < chunkWords; j += 2 {
		words[j] = uint64(i*chunkWords+j+1) * 0x9e3779b97f4a7c15
		words[j+1] = -words[j]
	}
}

// Read times reads of that many bytes.
func (m *Meter) Read(bytes int64, iters int) ([]time.Duration, error) {
	n := int(bytes / chunkBytes)
	var wrong atomic.Bool
	times := m.time(n, n, iters, func(i int) {
		if m.kernel.sum(m.chunk(i)) != 0 {
			wrong.Store(true)
		}
	})
	if wrong.Load() {
		return nil, errors.New("RAM did not give back what was written to it")
	}
	return times, nil
}

// Copy times copies of that many bytes, which is half the memory at most.
func (m *Meter) Copy(bytes int64, iters int) []time.Duration {
	n := int(bytes / chunkBytes)
	return m.time(n, 2*n, iters, func(i int) { m.kernel.copy(m.chunk(i+n), m.chunk(i)) })
}

// time repeats work on n chunks, which touches span chunks in all.
func (m *Meter) time(n, span, iters int, work func(chunk int)) []time.Duration {
	var times []time.Duration
	for i := range warmUps + iters {
		if i == warmUps {
			m.ran, m.wanted = 0, 0
		}
		if m.next+span > m.chunks() {
			m.next = 0
		}
		times = append(times, m.pass(m.next, n, work))
		m.next += span
		m.alive()
	}
	return times[warmUps:]
}

// pass times work on n chunks, from the first start to the last end. A thread takes
// its own chunks and then helps the others, so that slow cores hold nothing up.
func (m *Meter) pass(first, n int, work func(chunk int)) time.Duration {
	threads := m.Threads()
	shares := make([]struct {
		taken atomic.Int64
		_     [120]byte // a cache line each
	}, threads)
	starts, ends, ran := make([]time.Duration, threads), make([]time.Duration, threads), make([]time.Duration, threads)
	origin := time.Now()
	var awake atomic.Int64
	var done crash.Group
	done.Add(threads)
	for t, worker := range m.workers {
		worker <- func() {
			defer done.Done()
			// Waking a hundred threads takes a good part of a run's time.
			for waiting := awake.Add(1); waiting < int64(threads); {
				waiting = awake.Load()
			}
			before := threadTime()
			starts[t] = time.Since(origin)
			for k := range threads {
				owner := (t + k) % threads
				from := first + (owner+threads-first%threads)%threads
				for {
					i := from + threads*int(shares[owner].taken.Add(1)-1)
					if i >= first+n {
						break
					}
					work(i)
					ends[t] = time.Since(origin)
				}
			}
			ran[t] = threadTime() - before
		}
	}
	done.Wait()
	start := slices.Min(starts)
	for t := range threads {
		m.ran, m.wanted = m.ran+ran[t], m.wanted+max(starts[t], ends[t])-start
	}
	return slices.Max(ends) - start
}

func threadTime() time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &t) // Linux and macOS both have this clock
	return time.Duration(t.Nano())
}
