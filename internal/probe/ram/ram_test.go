package ram

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"llmtop/test/lab"
)

func open(t testing.TB, bytes int64) *Meter {
	m, err := Open(bytes, func() {})
	lab.Check(t, err)
	return m
}

func TestKernelsTouchEveryWordAndNoOther(t *testing.T) {
	m := open(t, 1<<20)
	defer m.Close()
	random := rand.New(rand.NewPCG(1, 2))
	for _, k := range []kernel{fastest(), portable} {
		for i := range m.words {
			m.words[i] = random.Uint64()
		}
		var want uint64
		for _, word := range m.chunk(1) {
			want += word
		}
		if got := k.sum(m.chunk(1)); got != want {
			t.Errorf("%s: sum %x, want %x", k.name, got, want)
		}
		after := slices.Concat(m.chunk(0), m.chunk(1), m.chunk(0), m.chunk(3))
		if k.copy(m.chunk(2), m.chunk(0)); !slices.Equal(slices.Concat(m.chunk(0), m.chunk(1), m.chunk(2), m.chunk(3)), after) {
			t.Errorf("%s: the copy differs, or spills", k.name)
		}
		t.Log("checked", k.name)
	}
}

func TestNEONUnderEmulation(t *testing.T) {
	if runtime.GOARCH == "arm64" || runtime.GOOS != "linux" {
		t.Skip("the kernels run natively, or there is no emulator")
	}
	cmd := exec.CommandContext(t.Context(), "go", "test", "-count=1", "-v", "-exec", lab.Program(t, "qemu-aarch64"), "-run", "TestKernels", ".")
	cmd.Env = append(os.Environ(), "GOARCH=arm64", "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "checked NEON") {
		t.Fatalf("%v\n%s", err, out)
	}
}

func TestShortRunsGoRoundTheWholeMemory(t *testing.T) {
	m := open(t, 5<<20)
	defer m.Close()
	visits := make([]atomic.Int32, m.chunks())
	times := m.time(4, 4, 7, func(i int) { visits[i].Add(1) })
	if len(times) != 7 {
		t.Errorf("%d timed runs, want 7", len(times))
	}
	for i := range visits {
		if n := visits[i].Load(); n != 2 {
			t.Errorf("ten runs of a fifth read chunk %d %d times", i, n)
		}
	}
}

// A thread's stretch of the memory lies on its NUMA node.
func TestHalfOfTheChunksDrawOnEveryThreadsStretch(t *testing.T) {
	m := &Meter{words: make([]uint64, 14*chunkWords), workers: make([]chan func(), 4)}
	for i := range 14 {
		m.words[i*chunkWords] = uint64(i)
	}
	var order []uint64
	for i := range 14 {
		order = append(order, m.chunk(i)[0])
	}
	// The stretches begin at 0, 4, 8 and 11.
	if want := []uint64{0, 4, 8, 11, 1, 5, 9, 12, 2, 6, 10, 13, 3, 7}; !slices.Equal(order, want) {
		t.Errorf("got %v, want %v", order, want)
	}
}

func TestThreadsKeptFromTheirCoresAreNoticed(t *testing.T) {
	m := open(t, 1<<20)
	defer m.Close()
	if m.time(4, 4, 3, func(int) { time.Sleep(20 * time.Millisecond) }); !m.Crowded() {
		t.Errorf("the threads ran for %v of %v", m.ran, m.wanted)
	}
}

func TestWrongMemoryGivesNoFigure(t *testing.T) {
	m := open(t, 2<<20)
	defer m.Close()
	m.Copy(1<<20, 1)
	_, err := m.Read(2<<20, 1)
	lab.Check(t, err)
	m.words[len(m.words)-1]++
	if times, err := m.Read(2<<20, 1); err == nil {
		t.Errorf("got %v from memory that changed", times)
	}
}

// The two take turns, so that both meet the same noise.
func BenchmarkAgainstOpenMP(b *testing.B) {
	const bytes, turns = 1 << 30, 7
	peer := filepath.Join(b.TempDir(), "openmp")
	build := exec.CommandContext(b.Context(), lab.Program(b, "gcc"), "-O3", "-march=native", "-fopenmp", "-o", peer, "testdata/openmp.c")
	if out, err := build.CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, out)
	}
	var ours, theirs, ratios []float64
	for i := range turns {
		run := exec.CommandContext(b.Context(), peer, strconv.Itoa(bytes))
		run.Env = append(os.Environ(), "OMP_PROC_BIND=true")
		out, err := run.Output()
		lab.Check(b, err)
		gbs, err := strconv.ParseFloat(string(out), 64)
		lab.Check(b, err)

		m := open(b, bytes)
		times, err := m.Read(bytes, 15)
		m.Close()
		lab.Check(b, err)
		slices.Sort(times)
		ours, theirs = append(ours, bytes/times[7].Seconds()/1e9), append(theirs, gbs)
		ratios = append(ratios, ours[i]/gbs)
	}
	for unit, values := range map[string][]float64{"llmtop-GB/s": ours, "OpenMP-GB/s": theirs, "ratio": ratios} {
		slices.Sort(values)
		b.ReportMetric(values[turns/2], unit)
	}
	b.ReportMetric(0, "ns/op")
}
