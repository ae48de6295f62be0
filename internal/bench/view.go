package bench

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/crash"
	"llmtop/internal/monitor"
	"llmtop/internal/text"
)

// view is what the monitor has seen of one server during a sweep.
type view struct {
	mu sync.Mutex
	// latest holds only this server's entries.
	latest monitor.Snapshot
	// readings reach back to the start of the current step.
	readings []reading
	events   []monitor.Event
	drained  int
	// flagWaits counts the rounds spent in awaitFlags, so that a server that hides its flags is waited for once.
	flagWaits int
	own       ownLoad
	// otherCPU is that of the latest reading.
	otherCPU *float64
	// next is closed by the next snapshot; nil where none will come.
	next chan struct{}
}

// reading is a server's entries at one moment.
type reading struct {
	time    time.Time
	entries []monitor.Server
	// otherCPU is the load of all else on its machine.
	otherCPU *float64
}

// snapshotTimeout is how long a snapshot is waited for, whatever the interval.
const snapshotTimeout = 3 * time.Second

func watch(ctx context.Context, target Target) *view {
	v := &view{}
	if target.Watch == nil {
		return v
	}
	first, snapshots := target.Watch(ctx)
	first.Events = nil // they are from before the sweep
	v.next = make(chan struct{})
	v.add(target, first)
	crash.Go(func() {
		for {
			select {
			case snapshot, open := <-snapshots:
				if !open {
					return
				}
				v.add(target, snapshot)
			case <-ctx.Done():
				return
			}
		}
	})
	// A sweep that has just ended shows as work for a round or two more.
	for range 2 {
		settling := v.any(func(s monitor.Server) bool {
			justEnded := working(s) && s.SlotsBusy != nil && *s.SlotsBusy == 0
			return s.Sweeping || justEnded
		})
		if !settling {
			break
		}
		ticked := v.tick(ctx)
		if !ticked {
			break
		}
	}
	return v
}

// add takes in a snapshot, under the names that the run has for the server and its models.
func (v *view) add(target Target, snapshot monitor.Snapshot) {
	id := cmp.Or(target.watchedAs, target.ID)
	v.mu.Lock()
	defer v.mu.Unlock()
	snapshot.Servers = slices.DeleteFunc(slices.Clone(snapshot.Servers), func(s monitor.Server) bool { return s.ID != id })
	for i, entry := range snapshot.Servers {
		if entry.Model != nil {
			snapshot.Servers[i].Model = new(savedName(*entry.Model))
		}
	}
	v.latest = snapshot
	v.otherCPU = otherLoad(snapshot, v.own.percent())
	v.readings = append(v.readings, reading{time.Now(), snapshot.Servers, v.otherCPU})
	for _, event := range snapshot.Events {
		ofThisServer := event.ServerID != nil && *event.ServerID == id
		causedBySweeps := event.Kind == monitor.ModelLoaded || event.Kind == monitor.ModelUnloaded
		if ofThisServer && !causedBySweeps {
			event = ownCopy(event)
			hideHomes(&event)
			event.ServerID = &target.ID
			v.events = append(v.events, event)
		}
	}
	close(v.next)
	v.next = make(chan struct{})
}

// ownCopy is a deep copy. The monitor's other subscribers hold the same event, so it must not be changed.
func ownCopy(event monitor.Event) (own monitor.Event) {
	text, _ := json.Marshal(event) // it is made to be JSON
	_ = json.Unmarshal(text, &own)
	return own
}

// tick waits for the next snapshot, and reports whether one came.
func (v *view) tick(ctx context.Context) bool {
	v.mu.Lock()
	next := v.next
	v.mu.Unlock()
	if next == nil {
		return false
	}
	select {
	case <-next:
		return true
	case <-ctx.Done():
	case <-time.After(snapshotTimeout):
	}
	return false
}

// await lets the monitor catch up with a model that has just been loaded.
func (v *view) await(ctx context.Context, model string) {
	seen := v.entry(model)
	loaded := seen.Model != nil && seen.State != monitor.Loading && seen.State != monitor.Sleeping
	if loaded {
		return
	}
	// The first snapshot can be of a round that began too early.
	came := v.tick(ctx)
	if came {
		v.tick(ctx)
	}
}

// runnerFlags are those of a model's runner, by its command line or else by the server's log.
func (v *view) runnerFlags(model string) []string {
	entry := v.entry(model)
	if len(entry.Flags) > 0 {
		return entry.Flags
	}
	return entry.LoggedFlags
}

// catchUp waits until the monitor shows what has just happened. That takes three rounds: the one under
// way began too early, the second reads the log, and the third reports what the log said.
func (v *view) catchUp(ctx context.Context) {
	for range 3 {
		v.tick(ctx)
	}
}

// awaitFlags gives the monitor time to find a loaded model's runner. On a busy machine that takes
// some rounds, and a sweep that began without its flags would reload the model without its options.
func (v *view) awaitFlags(ctx context.Context, model string) {
	const roundsOutOfSight, roundsInSight = 3, 6
	for len(v.runnerFlags(model)) == 0 && ctx.Err() == nil {
		v.mu.Lock()
		most := roundsOutOfSight
		if v.local() {
			most = roundsInSight
		}
		v.flagWaits++
		spent := v.flagWaits > most
		v.mu.Unlock()
		if spent {
			return
		}
		v.tick(ctx)
	}
}

// awaitRunner gives the monitor a few rounds to see a model's new runner, and reports whether it did.
func (v *view) awaitRunner(ctx context.Context, model string, isNew func(flags []string) bool) bool {
	const rounds = 12
	for range rounds {
		if isNew(v.runnerFlags(model)) {
			return true
		}
		v.tick(ctx)
	}
	return isNew(v.runnerFlags(model))
}

func entryOf(entries []monitor.Server, model string) monitor.Server {
	i := slices.IndexFunc(entries, func(s monitor.Server) bool { return s.Model != nil && *s.Model == model })
	if i >= 0 {
		return entries[i]
	}
	return monitor.Server{}
}

// entry is the model's latest entry; zero if it has none.
func (v *view) entry(model string) monitor.Server {
	v.mu.Lock()
	defer v.mu.Unlock()
	return entryOf(v.latest.Servers, model)
}

func (v *view) any(holds func(monitor.Server) bool) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.ContainsFunc(v.latest.Servers, holds)
}

func (v *view) busy() bool { return v.any(working) }

func working(s monitor.Server) bool { return s.State == monitor.Busy || s.State == monitor.Stalled }

// during returns the readings between two times, and forgets earlier ones.
func (v *view) during(from, to time.Time) []reading {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.readings = slices.DeleteFunc(v.readings, func(r reading) bool { return r.time.Before(from) })
	return slices.DeleteFunc(slices.Clone(v.readings), func(r reading) bool { return r.time.After(to) })
}

// series is a model's readings between two times. The latest levels are added,
// as a step can be shorter than a round.
func (v *view) series(model string, from, to time.Time) []record.Point {
	var points []record.Point
	for _, r := range v.during(from, to) {
		if len(r.entries) > 0 {
			entry, point := entryOf(r.entries, model), levels(r, model)
			point.DecodeTokS, point.PromptTokS, point.KVUsed = entry.DecodeTokS, entry.PromptTokS, entry.KVUsed
			point.SlotsBusy, point.Queued, point.CPUPercent = entry.SlotsBusy, entry.Queued, r.entries[0].CPUPercent
			points = append(points, point)
		}
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	late := len(v.readings) > 0 && v.readings[len(v.readings)-1].time.After(to)
	needsLatest := len(points) == 0 || late
	if len(v.latest.Servers) > 0 && needsLatest {
		points = append(points, levels(reading{to, v.latest.Servers, v.otherCPU}, model))
	}
	return points
}

func levels(r reading, model string) record.Point {
	entry := entryOf(r.entries, model)
	point := record.Point{Time: r.time.UTC().Truncate(time.Millisecond), GPUMemoryBytes: entry.GPUMemoryBytes, CeilingTokS: entry.CeilingTokS}
	// What a server's entries share is on the first.
	point.MemoryBytes, point.OtherCPUPercent = r.entries[0].MemoryBytes, r.otherCPU
	return point
}

// drain returns the events that it has not returned before.
func (v *view) drain() []monitor.Event {
	v.mu.Lock()
	defer v.mu.Unlock()
	fresh := v.events[v.drained:]
	v.drained = len(v.events)
	return fresh
}

// death waits a little for the monitor to tell of one since the given time, and
// longer if the server is known to be down.
func (v *view) death(ctx context.Context, since time.Time, down bool) *monitor.Event {
	rounds := 2
	if down {
		rounds = 4
	}
	for {
		v.mu.Lock()
		events := v.events
		// Only the processes of this machine can be seen to die.
		visible := down || v.local()
		v.mu.Unlock()
		for _, event := range events {
			fatal := event.Kind == monitor.OOMKill || event.Kind == monitor.GPUOOM || event.Kind == monitor.Crash
			if fatal && event.Time.After(since.Add(-time.Second)) {
				return &event
			}
		}
		rounds--
		if rounds < 0 || !visible {
			return nil
		}
		came := v.tick(ctx)
		if !came {
			return nil
		}
	}
}

// local reports whether the server's processes are in sight. The lock is held.
func (v *view) local() bool {
	return len(v.latest.Servers) > 0 && v.latest.Servers[0].MemoryBytes != nil
}

// hardware adds what snapshots tell of the machine; nil unless the server is seen to run on it.
func (v *view) hardware(known *record.Hardware) *record.Hardware {
	v.mu.Lock()
	defer v.mu.Unlock()
	if known == nil || !v.local() {
		return nil
	}
	whole := *known
	for _, host := range v.latest.Hosts {
		if host.Name == v.latest.Servers[0].Host {
			whole.MemoryBytes, whole.GPUs = host.MemoryTotalBytes, nil
			for _, gpu := range host.GPUs {
				whole.GPUs = append(whole.GPUs, gpu.Name)
			}
		}
	}
	return &whole
}

// hideHomes takes home folders out of an event that names a model by its file. Flags and logs come without them.
func hideHomes(e *monitor.Event) {
	for _, sentence := range []*string{&e.Message, &e.Summary, e.Model, e.Server, e.Advice} {
		if sentence != nil {
			*sentence = text.Unhome(*sentence)
		}
	}
	for _, list := range [][]string{e.Evidence, e.AdviceSteps} {
		for i := range list {
			list[i] = text.Unhome(list[i])
		}
	}
	if e.PostMortem != nil {
		e.PostMortem.Victim = text.Unhome(e.PostMortem.Victim)
	}
}
