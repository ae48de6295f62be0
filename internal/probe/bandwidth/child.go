package bandwidth

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/probe/ram"
	"llmtop/internal/text"
	"llmtop/vulkan"
)

// ChildCommand is the hidden command that must call Child with its one argument.
const ChildCommand = "measure"

// message is a line from the child. An empty one shows that it is alive.
type message struct {
	Progress
	UUID string `json:"uuid,omitempty"`
	// Crowded comes with a read during which other work held the cores.
	Crowded bool   `json:"crowded,omitempty"`
	Error   string `json:"error,omitempty"`
	// NoDriver comes with the Error of a GPU that Vulkan does not reach.
	NoDriver bool `json:"no_driver,omitempty"`
	// ReadsDone says that the figure is whole, whatever comes of the tests after it.
	ReadsDone bool `json:"reads_done,omitempty"`
	Done      bool `json:"done,omitempty"`
}

type reporter struct {
	out  *json.Encoder
	last time.Time
}

func (r *reporter) send(m message) {
	r.last = time.Now()
	_ = r.out.Encode(m) // a parent that has gone takes the child with it
}

func (r *reporter) tell(p Progress) { r.send(message{Progress: p}) }

func (r *reporter) alive() {
	if time.Since(r.last) > 100*time.Millisecond {
		r.send(message{})
	}
}

func (r *reporter) shrunk(free, largest int64) {
	r.tell(Progress{Note: fmt.Sprintf("%d MiB are free, so sizes are cut to fit: the largest read is %d MiB", free/mib, largest)})
}

// Child does the measuring for the process that started this one.
func Child(argument string, out io.Writer) error {
	var j job
	err := json.Unmarshal([]byte(argument), &j)
	if err != nil || j.Iters < 1 {
		return fmt.Errorf("%s is for llmtop's own use: run llmtop bandwidth", ChildCommand)
	}
	// If memory runs out anyway, have the kernel kill this process and not a server.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0o600)
	r := &reporter{out: json.NewEncoder(out)}
	measure := measureCUDA
	switch {
	case j.GPU == nil:
		measure = measureRAM
	case j.API == Vulkan:
		measure = measureVulkan
	}
	if err := measure(j, r); err != nil {
		r.send(message{Error: text.Clean(err.Error()), NoDriver: errors.Is(err, vulkan.ErrNoDriver)})
	} else {
		r.send(message{Done: true})
	}
	return nil
}

func measureRAM(j job, r *reporter) error {
	machine, err := ram.Survey()
	if err != nil {
		return err
	}
	// Under this size, a cache would hold enough of the buffer to flatter the result.
	least := max(4*machine.CacheBytes/mib, 64)
	room := budget(machine.SpareBytes)
	if room < least {
		return fmt.Errorf("only %d MiB of RAM are spare, and %d are needed to get past the caches with a margin: free some, or pass --bandwidth",
			machine.SpareBytes/mib, least+max(least, margin))
	}
	wanted := orDefault(j.SizesMiB, []int64{max(1024, 2*least)})
	reads, shrunk := fit(wanted, room)
	if shrunk {
		r.shrunk(machine.SpareBytes, room)
	}
	taken := max(least, slices.Max(reads))
	if !j.Brief {
		taken = max(taken, min(2*slices.Max(reads), room))
	}
	meter, err := ram.Open(taken*mib, r.alive)
	if err != nil {
		return err
	}
	defer meter.Close()
	r.tell(Progress{Device: &DeviceLine{
		Head: j.head("device"), Name: maybe.NonZero(text.Clean(ram.Processor())), Threads: new(meter.Threads()), Kernel: new(meter.Kernel()),
	}})
	for _, size := range reads {
		times, err := meter.Read(size*mib, j.Iters)
		if err != nil {
			return err
		}
		r.send(message{Progress: j.pass(testRead, size*mib, 0, times), Crowded: meter.Crowded()})
	}
	r.send(message{ReadsDone: true})
	if j.Brief {
		return nil
	}
	copies, _ := fit(wanted, taken/2)
	for _, size := range copies {
		r.tell(j.pass(testCopy, size*mib, 0, meter.Copy(size*mib, j.Iters)))
	}
	return nil
}
