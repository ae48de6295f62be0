package logbook

import (
	"slices"
	"time"

	"llmtop/internal/engines"
	"llmtop/internal/sample"
)

const (
	// A book keeps this many facts for the next round, or few while nobody has come for any.
	maxFacts       = 32_000
	maxUnwanted    = 1000
	factsPerSample = 2000
)

// written is when a line was written.
type written struct {
	at time.Time
	// changed is the last change of its file, which it came before; zero for a line of a stream, whose time is exact.
	changed time.Time
	// past is set for a line that was in its file when that was first read.
	past bool
}

// facts are those that wait to go to the monitor.
type facts struct {
	waiting      []fact
	lost, wanted bool
	// heading has the slot and task of the lines that name none.
	heading sample.LogFact
	// clocks has when each process that stamps its lines began, by its port in a router's log.
	clocks map[int]*clock
}

type fact struct {
	sample.LogFact
	written
	clock  *clock
	uptime time.Duration
}

// clock ties a process's uptimes to the time of day.
type clock struct {
	began  time.Time
	uptime time.Duration
	// earlier is set for a process of a file's past that another followed. When it ran is not known.
	earlier bool
}

func (f *facts) add(when written, line engines.LogLine) {
	next := fact{LogFact: line.Fact, written: when}
	if line.Continues {
		next.Slot, next.Task = f.heading.Slot, f.heading.Task
	}
	if line.Heading {
		f.heading = line.Fact
	}
	if !when.changed.IsZero() {
		f.stamp(&next, line)
	}
	if next.Kind == "" {
		return
	}
	most := maxUnwanted
	if f.wanted {
		most = maxFacts
	}
	if len(f.waiting) >= most {
		f.waiting, f.lost = slices.Delete(f.waiting, 0, most/2), f.wanted
	}
	f.waiting = append(f.waiting, next)
}

// stamp notes a line's uptime. The last line was written at the file's last change, which dates all before it.
func (f *facts) stamp(next *fact, line engines.LogLine) {
	c := f.clocks[next.Port]
	if line.Continues && c != nil {
		next.clock, next.uptime = c, c.uptime
	}
	if line.Uptime == 0 {
		return
	}
	// Threads can log a moment out of order. Further back than that is another process.
	if c == nil || line.Uptime < c.uptime-time.Second {
		if c != nil {
			c.earlier = next.past
		}
		if f.clocks == nil {
			f.clocks = map[int]*clock{}
		}
		c = &clock{}
		f.clocks[next.Port] = c
	}
	c.began, c.uptime = next.changed.Add(-line.Uptime), line.Uptime
	next.clock, next.uptime = c, line.Uptime
}

func (b *Book) markLost() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.mender = mender{}
	b.facts.lost = true
}

// Facts returns what the log has told since the last call. Lines from before began are old.
func (b *Book) Facts(began, now time.Time) []sample.Log {
	b.mu.Lock()
	f := &b.facts
	waiting, lost := f.waiting, f.lost
	f.waiting, f.lost, f.wanted = nil, false, true
	if len(f.clocks) > engines.MaxModels {
		clear(f.clocks)
	}
	for i, next := range waiting {
		if next.clock != nil && !next.clock.earlier {
			waiting[i].written = written{at: next.clock.began.Add(next.uptime)}
		}
	}
	b.mu.Unlock()

	var logs []sample.Log
	if lost {
		logs = append(logs, sample.Log{Lost: true})
	}
	for _, next := range waiting {
		old := next.at.Before(began)
		last := len(logs) - 1
		if last < 0 || logs[last].Old != old || len(logs[last].Facts) == factsPerSample {
			logs = append(logs, sample.Log{Old: old})
			last++
		}
		next.AgoMs, next.Vague = max(0, now.Sub(next.at).Milliseconds()), !next.changed.IsZero()
		logs[last].Facts = append(logs[last].Facts, next.LogFact)
	}
	return logs
}
