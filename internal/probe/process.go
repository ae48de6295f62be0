package probe

import (
	"slices"
	"strconv"
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

// Process is a running program.
type Process struct {
	PID, Parent int
	// Name is the kernel's short name for it.
	Name string
	// Started is in the system's own unit: it tells two users of one PID apart.
	Started uint64
	// Args and Env are kept only for the processes that the Table was asked to keep. Env is nil for another user's.
	Args, Env []string
	// cpu is the time it had used when it was last read in a full scan.
	cpu time.Duration
	// midExec is set while it has a new name, but no command line yet.
	midExec bool
}

// Instance names this run of the process.
func (p Process) Instance() string {
	return strconv.Itoa(p.PID) + "@" + strconv.FormatUint(p.Started, 10)
}

// Use is what one process takes from the machine. A nil figure is unknown.
type Use struct {
	CPU                                  time.Duration
	Resident                             int64
	Anonymous, Mapped, Swap, MajorFaults *int64
}

// Table follows the machine's processes, reading only those that are new.
type Table struct {
	commands commandReader
	known    map[int]Process
	young    []int
	scanned  time.Time
	lastPID  string
}

// A script can exec a server long after it began. That makes no new PID, so only a full scan finds it.
const rescanAfter = 10 * time.Second

// NewTable returns a table that keeps the command lines for which keep is true.
func NewTable(keep func(args []string) bool) *Table {
	read := func(pid int) command {
		args := readArgs(pid)
		if !keep(args) {
			return command{empty: args == nil}
		}
		return command{args: args, env: Environ(pid)}
	}
	return &Table{commands: commandReader{read: read}}
}

// Scan brings the table up to date, and reports whether anything changed.
func (t *Table) Scan() bool {
	full := time.Since(t.scanned) > rescanAfter
	last := lastPID()
	if !full && last != "" && last == t.lastPID && len(t.young) == 0 && t.keptAreAlive() {
		return false
	}
	t.lastPID = last
	if full {
		t.scanned = time.Now()
	}
	t.commands.beginScan()
	var young []int
	changed := false
	next := make(map[int]Process, len(t.known))
	pids := listPIDs()
	slices.Sort(pids)
	for _, pid := range pids {
		old, seen := t.known[pid]
		stale, cpu := false, old.cpu
		if full { // without running it can only have lost its parent, and its clock is far cheaper to read
			_, hasParent := slices.BinarySearch(pids, old.Parent)
			cpu, _ = CPUTime(pid)
			stale = cpu != old.cpu || (old.Parent != 0 && !hasParent)
		}
		// A process seen between its fork and its exec is read once more.
		if seen && !stale && old.Args == nil && !slices.Contains(t.young, pid) {
			next[pid] = old
			continue
		}
		p, ok := readProcess(pid)
		if !ok {
			continue
		}
		// Reading a command line takes the process's memory lock, so read it again only if the name has changed.
		same := seen && p.Started == old.Started
		if same {
			p.Args, p.Env = old.Args, old.Env
		}
		readAgain := !seen && t.known != nil
		if !same || p.Name != old.Name || old.midExec || slices.Contains(t.young, pid) {
			found, answered := t.commands.of(p)
			if answered {
				p.Args, p.Env, p.midExec = found.args, found.env, seen && found.empty
			}
			readAgain = readAgain || !answered
		}
		if readAgain {
			young = append(young, pid)
		}
		changed = changed || p.Started != old.Started || p.Parent != old.Parent || !slices.Equal(p.Args, old.Args)
		p.cpu = cpu
		next[pid] = p
	}
	changed = changed || len(next) != len(t.known)
	t.known, t.young = next, young
	return changed
}

func (t *Table) keptAreAlive() bool {
	for pid, p := range t.known {
		if p.Args != nil {
			if _, ok := readProcess(pid); !ok {
				return false
			}
		}
	}
	return true
}

// Get finds a process by its PID.
func (t *Table) Get(pid int) (Process, bool) {
	p, ok := t.known[pid]
	return p, ok
}

// Kept lists the processes whose command lines were kept, oldest first.
func (t *Table) Kept() []Process {
	return t.list(func(p Process) bool { return p.Args != nil })
}

// All lists every process, oldest first.
func (t *Table) All() []Process { return t.list(func(Process) bool { return true }) }

// Tree lists a process and all that descend from it, oldest first.
func (t *Table) Tree(root int) []Process {
	return t.list(func(p Process) bool { return p.PID == root || t.Descends(p, root) })
}

// Descends reports whether p is a child of the ancestor, at any depth.
func (t *Table) Descends(p Process, ancestor int) bool {
	// The bound guards against a loop made by a reused PID.
	for depth := 0; p.Parent != 0 && depth < 64; depth++ {
		if p.Parent == ancestor {
			return true
		}
		p = t.known[p.Parent]
	}
	return false
}

func (t *Table) list(want func(Process) bool) []Process {
	var found []Process
	for _, p := range t.known {
		if want(p) {
			found = append(found, p)
		}
	}
	slices.SortFunc(found, func(a, b Process) int {
		if a.Started != b.Started {
			return int(int64(a.Started - b.Started))
		}
		return a.PID - b.PID
	})
	return found
}

// Descendants lists all that descend from a process at this moment. It reads no command line.
func Descendants(root int) []int {
	now := Table{known: map[int]Process{}}
	for _, pid := range listPIDs() {
		if p, ok := readProcess(pid); ok {
			now.known[pid] = p
		}
	}
	var pids []int
	for pid, p := range now.known {
		if now.Descends(p, root) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// Alive is false from the moment that a process begins to give up its memory, which can take seconds.
func Alive(pid int) bool { return holdsMemory(pid) }

// Began is when a process started, or the zero time.
func Began(pid int) time.Time {
	ms, err := (&process.Process{Pid: int32(pid)}).CreateTime()
	if err != nil {
		return time.Time{}
	}
	return time.UnixMilli(ms).Add(-time.Second) // the time of boot is known only to a second
}
