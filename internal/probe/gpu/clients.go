package gpu

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"llmtop/internal/sample"
)

// Looking through every process's descriptors takes tens of milliseconds. So only
// the watched ones are looked through at each reading. Others are while they are
// new, as a program opens its GPU early, and from then on rarely.
const (
	findNewEvery = 10 * time.Second
	findAllEvery = 5 * time.Minute
	// newFor is the number of searches during which a process counts as new.
	newFor = 2
	// refreshOthersEvery is how often the figures of other programs' clients are read.
	refreshOthersEvery = 5 * time.Second
)

// client is a descriptor of a process for a GPU, with the figures in its fdinfo.
type client struct {
	pid int
	// fdinfo is its file there, and node the device that it has open, such as "renderD128".
	fdinfo folder
	node   string

	readAt time.Time
	// id is the same for descriptors that share their memory and time.
	id string
	// local is its bytes in the card's own memory, and system those in RAM.
	local, system int64
	// engines has the time that it has taken of each of the card's engines.
	engines map[string]engineTime
}

// engineTime counts in nanoseconds or in the GPU's cycles.
type engineTime struct {
	busy, total uint64
	// share is that of the time between the last two readings, if there were two.
	share *float64
}

// clients follows which processes have a GPU open.
type clients struct {
	byPID map[int][]*client
	// closed are the watched processes whose descriptors llmtop may not read.
	closed []int
	// searches counts those that each process has been through.
	searches     map[int]int
	newAt, allAt time.Time
}

func (cs *clients) find(root folder, q query) {
	if cs.byPID == nil {
		cs.byPID = map[int][]*client{}
	}
	if q.now.Sub(cs.newAt) >= findNewEvery {
		cs.findOthers(root, q.now)
	}
	cs.closed = nil
	for _, pid := range q.watched {
		err := cs.search(root, pid)
		if errors.Is(err, fs.ErrPermission) {
			cs.closed = append(cs.closed, pid)
		}
	}
}

func (cs *clients) findOthers(root folder, now time.Time) {
	first := cs.searches == nil
	all := now.Sub(cs.allAt) >= findAllEvery
	cs.newAt = now
	if all {
		cs.allAt = now
	}
	searches := map[int]int{}
	for _, pid := range root.sub("proc").pids() {
		done := cs.searches[pid]
		if all || done < newFor {
			_ = cs.search(root, pid) // other users' processes stay unknown
		}
		searches[pid] = done + 1
		if first {
			searches[pid] = newFor
		}
	}
	cs.searches = searches
	maps.DeleteFunc(cs.byPID, func(pid int, _ []*client) bool { return searches[pid] == 0 })
}

// search looks through a process's descriptors.
func (cs *clients) search(root folder, pid int) error {
	process, before := root.process(pid), cs.byPID[pid]
	delete(cs.byPID, pid)
	descriptors, err := process.sub("fd").names()
	if err != nil {
		return err
	}
	for _, fd := range descriptors {
		target, err := os.Readlink(process.path("fd/" + fd))
		if errors.Is(err, fs.ErrPermission) {
			return err
		}
		node, isGPU := strings.CutPrefix(target, "/dev/dri/")
		if !isGPU {
			continue
		}
		c := &client{pid: pid, fdinfo: process.sub("fdinfo/" + fd), node: node}
		known := slices.IndexFunc(before, func(old *client) bool { return old.fdinfo == c.fdinfo && old.node == node })
		if known >= 0 {
			c = before[known]
		}
		cs.byPID[pid] = append(cs.byPID[pid], c)
	}
	return nil
}

// descriptors lists all that have this card open, by PID.
func (cs *clients) descriptors(c *card) []*client {
	primary, render := c.folder.base(), "renderD"+strconv.Itoa(c.fixed.RenderNode)
	var list []*client
	for _, pid := range slices.Sorted(maps.Keys(cs.byPID)) {
		for _, client := range cs.byPID[pid] {
			if client.node == primary || client.node == render {
				list = append(list, client)
			}
		}
	}
	return list
}

// on lists a card's clients as they were last read. Of descriptors that share a
// client, as after a fork, only the first counts.
func (cs *clients) on(c *card) []*client {
	counted := map[string]bool{"": true}
	return slices.DeleteFunc(cs.descriptors(c), func(client *client) bool {
		repeated := counted[client.id]
		counted[client.id] = true
		return repeated
	})
}

// refresh reads a card's clients anew, and lists them.
func (cs *clients) refresh(c *card, q query) []*client {
	for _, client := range cs.descriptors(c) {
		if slices.Contains(q.watched, client.pid) || q.now.Sub(client.readAt) >= refreshOthersEvery {
			client.read(c.driver, q.now)
		}
	}
	return cs.on(c)
}

// read follows the kernel's Documentation/gpu/drm-usage-stats.rst.
func (c *client) read(driver cardDriver, now time.Time) {
	info := c.fdinfo.text("")
	id := valueOf(info, "drm-client-id:")
	if id != c.id {
		c.engines = nil
	}
	local, system := driver.regions()
	c.id, c.local, c.system = id, residentBytes(info, local), residentBytes(info, system)
	c.readEngines(info, now)
	c.readAt = now
}

func residentBytes(info string, regions []string) int64 {
	var total int64
	for _, region := range regions {
		// amdgpu had a key of its own before the common ones.
		text := cmp.Or(
			valueOf(info, "drm-resident-"+region+":"),
			valueOf(info, "drm-memory-"+region+":"),
			valueOf(info, "drm-total-"+region+":"),
		)
		amount, unit, _ := strings.Cut(text, " ")
		shift := unitShifts[unit]
		n, err := strconv.ParseUint(amount, 10, sizeBits-shift)
		if err == nil {
			total += int64(n) << shift
		}
	}
	return total
}

var unitShifts = map[string]int{"KiB": 10, "MiB": 20}

// computeEngines are the names that xe and i915 give the engines that run shaders.
var computeEngines = []string{"rcs", "ccs", "render", "compute"}

func (c *client) readEngines(info string, now time.Time) {
	count := func(key, engine string) (uint64, bool) {
		digits, _, _ := strings.Cut(valueOf(info, key+engine+":"), " ")
		n, err := strconv.ParseUint(digits, 10, 64)
		return n, err == nil
	}
	engines := map[string]engineTime{}
	for _, engine := range computeEngines {
		var t engineTime
		before, readBefore := c.engines[engine]
		cycles, inCycles := count("drm-cycles-", engine)
		nanoseconds, inTime := count("drm-engine-", engine)
		switch {
		case inCycles:
			t.busy = cycles
			t.total, _ = count("drm-total-cycles-", engine)
		case inTime:
			t.busy = nanoseconds
			if readBefore {
				t.total = before.total + uint64(now.Sub(c.readAt))
			}
		default:
			continue
		}
		if readBefore && t.total > before.total && t.busy >= before.busy {
			t.share = new(float64(t.busy-before.busy) / float64(t.total-before.total))
		}
		engines[engine] = t
	}
	c.engines = engines
}

// clientsBusyPercent is the load of the engine that these clients use most, or nil if none tells.
func clientsBusyPercent(clients []*client) *float64 {
	shares := map[string]float64{}
	for _, c := range clients {
		for engine, t := range c.engines {
			if t.share != nil {
				shares[engine] += *t.share
			}
		}
	}
	if len(shares) == 0 {
		return nil
	}
	busiest := slices.Max(slices.Collect(maps.Values(shares)))
	return new(100 * min(busiest, 1))
}

// holders sums a card's clients by process. RAM counts only on a unified GPU, where it holds the model.
func holders(c *card, clients []*client, watched []int) []sample.GPUProcess {
	var list []sample.GPUProcess
	for _, client := range clients {
		bytes, carveOut := client.local, int64(0)
		if c.fixed.Unified {
			bytes, carveOut = client.local+client.system, client.local
		}
		if bytes == 0 {
			continue
		}
		if len(list) == 0 || list[len(list)-1].PID != client.pid {
			graphics := !slices.Contains(watched, client.pid)
			list = append(list, sample.GPUProcess{PID: client.pid, Bytes: new(int64), Graphics: graphics})
		}
		p := &list[len(list)-1]
		*p.Bytes += bytes
		p.CarveOutBytes += carveOut
	}
	return list
}

// mergeHolders joins the processes that a driver lists as computing with those seen
// by their descriptors. Both can tell of the same memory, so the larger figure counts.
func mergeHolders(computing, seen []sample.GPUProcess) []sample.GPUProcess {
	for _, p := range computing {
		at := slices.IndexFunc(seen, func(q sample.GPUProcess) bool { return q.PID == p.PID })
		if at < 0 {
			seen = append(seen, p)
			continue
		}
		seen[at].Graphics = false
		*seen[at].Bytes = max(*seen[at].Bytes, *p.Bytes)
	}
	slices.SortFunc(seen, func(a, b sample.GPUProcess) int { return cmp.Compare(a.PID, b.PID) })
	return seen
}
