// Package coroner notices that a server's process has died, and gathers what each witness says of it.
package coroner

import (
	"context"
	"sync"
	"time"

	"llmtop/internal/collect/logbook"
	"llmtop/internal/crash"
	"llmtop/internal/discover/containerwatch"
	"llmtop/internal/engines"
	"llmtop/internal/pause"
	"llmtop/internal/probe/oom"
	"llmtop/internal/sample"
)

const (
	// It looks this often when no round makes it look.
	longestSleep = 1300 * time.Millisecond
	// The first sign of a death is followed this soon by the rest.
	settleTime = 350 * time.Millisecond
	// A sign this late in that time can be the first of another death.
	lateSign = settleTime / 3
	// The daemons get this long to tell of the past along with the other witnesses.
	daemonTime = 900 * time.Millisecond
	// A server's processes are remembered this long after they were last seen.
	memory = time.Minute
	// The journal is searched this far back for earlier kills.
	journalReach = 30 * 24 * time.Hour
)

// Options say where to look, and whom to tell.
type Options struct {
	// Root is "/" outside tests.
	Root    string
	Engines []engines.Engine
	// All is set when any server is of interest, and not only the subjects.
	All bool
	// ReadLogs brings the logs that are files up to date.
	ReadLogs func()
	Emit     func(server string, d *sample.Death)
}

// Coroner watches for deaths. Its methods may be called from any goroutine.
type Coroner struct {
	Options
	looks, alarms chan struct{}
	pastTold      chan struct{}

	mu    sync.Mutex
	given []Subject
	loose []*logbook.Book

	// The rest belongs to Run.
	containers *containerwatch.Watcher
	began      time.Time
	files      map[string]*file
	ring       *oom.Ring
	counter    *oom.Counter
	samePIDs   bool
	// counted is the machine's count of kills. Unclaimed of them have no known victim; the last was at risen.
	counted, unclaimed int64
	risen, gathered    time.Time
	// calm is when the count was last seen not to have risen since the last gathering.
	calm time.Time
}

// New returns a coroner that is yet to Run.
func New(o Options) *Coroner {
	return &Coroner{
		Options: o, began: time.Now(), files: map[string]*file{}, samePIDs: oom.SamePIDs(o.Root),
		looks: make(chan struct{}, 1), alarms: make(chan struct{}, 1), pastTold: make(chan struct{}),
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Watch replaces the subjects, and the logs that are no subject's, and checks for deaths.
func (c *Coroner) Watch(subjects []Subject, loose []*logbook.Book) {
	c.mu.Lock()
	c.given, c.loose = subjects, loose
	c.mu.Unlock()
	signal(c.looks)
}

// Alarm says that a daemon or a log has something to tell.
func (c *Coroner) Alarm() { signal(c.alarms) }

// PastTold is closed once the deaths from before the start have been emitted.
func (c *Coroner) PastTold() <-chan struct{} { return c.pastTold }

// Run watches until ctx ends.
func (c *Coroner) Run(ctx context.Context, containers *containerwatch.Watcher) {
	c.containers = containers
	var err error
	if c.counter, err = oom.OpenCounter(c.Root); err == nil {
		defer c.counter.Close()
		c.counted, _ = c.counter.Read()
	}
	if c.ring, err = oom.OpenRing(c.Root); err == nil {
		defer c.ring.Close()
	}
	var past sync.WaitGroup
	defer past.Wait()
	journal := make(chan []oom.Kill, 1)
	past.Go(func() {
		defer crash.Guard()
		journal <- c.journal(ctx, 20*time.Second, c.began.Add(-journalReach), true)
	})

	// What is slower than this is told when it comes.
	patience, cancel := context.WithTimeout(ctx, daemonTime)
	defer cancel()
	var kills []oom.Kill
	daemons := containers.Ready()
	for patience.Err() == nil && (journal != nil || daemons != nil) {
		select {
		case kills = <-journal:
			journal = nil
		case <-daemons:
			daemons = nil
		case <-patience.Done():
		}
	}
	select {
	case <-c.looks: // the first subjects
	case <-ctx.Done():
	}
	c.gather(ctx, kills)
	c.watch(ctx, journal, daemons)
}

func (c *Coroner) watch(ctx context.Context, journal <-chan []oom.Kill, daemons <-chan struct{}) {
	told := sync.OnceFunc(func() { close(c.pastTold) })
	sleep := time.NewTimer(longestSleep)
	for {
		if journal == nil && daemons == nil {
			told()
		}
		var kills []oom.Kill
		alarmed := true
		select {
		case <-ctx.Done():
			return
		case kills = <-journal:
			journal = nil
		case <-daemons:
			daemons = nil
		case <-c.alarms:
		case <-c.looks:
			alarmed = false
		case <-sleep.C:
			alarmed = false
		}
		if c.look() || alarmed {
			c.settle(ctx)
			c.gather(ctx, kills)
		}
		sleep.Reset(longestSleep)
	}
}

// settle waits until the signs have stopped coming, and twice settleTime at most.
func (c *Coroner) settle(ctx context.Context) {
	news := func(wait time.Duration) bool {
		pause.For(ctx, wait)
		select {
		case <-c.alarms:
			c.look()
			return true
		default:
			return c.look()
		}
	}
	news(settleTime - lateSign)
	for range 1 + settleTime/lateSign {
		if !news(lateSign) {
			return
		}
	}
}

// look is all the work of a round in which nothing dies. It reports whether something may have.
func (c *Coroner) look() (suspect bool) {
	now := time.Now()
	c.mu.Lock()
	given := c.given
	c.mu.Unlock()
	for _, s := range given {
		if c.files[s.Key] == nil {
			c.files[s.Key] = c.takeOver(s, given)
		}
		suspect = c.files[s.Key].update(s, now) || suspect
	}
	for key, f := range c.files {
		if now.Sub(f.seen) > memory {
			delete(c.files, key)
		}
		suspect = f.callRoll() || suspect
	}
	c.ReadLogs()
	if c.counter == nil {
		return suspect
	}
	if count, ok := c.counter.Read(); ok && count > c.counted {
		c.counted, c.unclaimed, c.risen = count, c.unclaimed+count-c.counted, now
		return true
	}
	if !c.risen.After(c.gathered) {
		c.calm = now
	}
	return suspect
}

func (c *Coroner) journal(ctx context.Context, patience time.Duration, since time.Time, kernel bool) []oom.Kill {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	killers := []string{oom.Oomd, oom.Earlyoom}
	if kernel {
		killers = append(killers, oom.Kernel)
	}
	kills, _ := oom.Journal(ctx, since, killers...) // many machines have none, or keep it from us; doctor says so
	return kills
}
