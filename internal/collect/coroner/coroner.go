// Package coroner notices that a server's process has died, and gathers what each witness says of it.
package coroner

import (
	"context"
	"slices"
	"sync"
	"time"

	"llmtop/internal/collect/fleet"
	"llmtop/internal/collect/logbook"
	"llmtop/internal/crash"
	"llmtop/internal/engines"
	"llmtop/internal/pause"
	"llmtop/internal/probe"
	"llmtop/internal/probe/cgroup"
	"llmtop/internal/probe/oom"
	"llmtop/internal/sample"
)

const (
	// It looks this often when no round makes it look.
	longestSleep = 1300 * time.Millisecond
	// The first sign of a death is followed this soon by the rest.
	settleTime = 350 * time.Millisecond
	// The daemons get this long to tell of the past along with the other witnesses.
	daemonTime = 900 * time.Millisecond
	// A server's processes are remembered this long after they were last seen.
	memory = time.Minute
	// The journal is searched this far back for earlier kills.
	journalReach = 30 * 24 * time.Hour
)

// Subject is a watched server.
type Subject struct {
	Key, Engine string
	// Container is the name of the one that it runs in, and ContainerID its id.
	Container, ContainerID string
	Unit                   string
	Group                  cgroup.Group
	// Owns is set when Group, or the container, exists to run this server.
	Owns bool
	// Processes begins with the main one. It is empty where they are out of sight.
	Processes []Process
	// Since is when it started, or a time before that.
	Since time.Time
	// Several is set for a server that runs its models in child processes.
	Several bool
	// Loading is set until it has been ready.
	Loading bool
	Log     *logbook.Book
	// ModelIn names the model whose weights are in a file. It may ask a daemon.
	ModelIn func(ctx context.Context, file string) string
}

// Process is one of a server's.
type Process struct {
	PID  int
	Name string
	// Worker is set for all but the main one.
	Worker bool
	// Model, File and Settings are set for one that runs a model.
	Model, File string
	Settings    *sample.Settings
}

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
	fleet    *fleet.Fleet
	began    time.Time
	files    map[string]*file
	ring     *oom.Ring
	counter  *oom.Counter
	samePIDs bool
	// counted is the machine's count of kills. Unclaimed of them have no known victim; the last was at risen.
	counted, unclaimed int64
	risen, gathered    time.Time
	// calm is when the count was last seen not to have risen since the last gathering.
	calm time.Time
}

// file is what is remembered of a subject.
type file struct {
	Subject
	seen  time.Time
	limit *sample.Limit
	// alive are the processes last seen so; gone have ended since the last gathering, and dead before it.
	alive, gone, dead []Process
	// kills is the count in the cgroup with this instance, as it was at read.
	instance uint64
	kills    int64
	read     time.Time
	// rose is when it was last seen to rise.
	rose time.Time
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
func (c *Coroner) Run(ctx context.Context, containers *fleet.Fleet) {
	c.fleet = containers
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
	c.look()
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
			pause.For(ctx, settleTime)
			select {
			case <-c.alarms:
			default:
			}
			c.look()
			c.gather(ctx, kills)
		}
		sleep.Reset(longestSleep)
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

// callRoll reports whether any of its processes has ended since the last call.
func (f *file) callRoll() (missing bool) {
	f.alive = slices.DeleteFunc(f.alive, func(p Process) bool {
		ended := !probe.Alive(p.PID)
		if ended {
			f.gone, missing = append(f.gone, p), true
		}
		return ended
	})
	return missing
}

// takeOver moves the file of a server that has changed its key, or opens a new one.
func (c *Coroner) takeOver(s Subject, given []Subject) *file {
	for key, f := range c.files {
		same := len(s.Processes) > 0 && len(f.Processes) > 0 && s.Processes[0].PID == f.Processes[0].PID
		if same && !slices.ContainsFunc(given, func(other Subject) bool { return other.Key == key && len(other.Processes) > 0 }) {
			delete(c.files, key)
			return f
		}
	}
	return &file{}
}

// update reports whether a cgroup that is new to us has had kills.
func (f *file) update(s Subject, now time.Time) (suspect bool) {
	// What was known of a server that has ended is what its post-mortem needs.
	if f.seen = now; len(s.Processes) == 0 && len(f.Processes) > 0 && s.ContainerID == f.ContainerID {
		return false
	}
	fresh := len(s.Processes) > 0 && (len(f.Processes) == 0 || f.Processes[0].PID != s.Processes[0].PID)
	f.Subject = s
	for _, p := range s.Processes {
		same := func(other Process) bool { return other.PID == p.PID }
		if i := slices.IndexFunc(f.alive, same); i >= 0 {
			f.alive[i] = p
		} else if !slices.ContainsFunc(f.gone, same) && !slices.ContainsFunc(f.dead, same) {
			f.alive = append(f.alive, p)
		}
	}
	if !fresh {
		return false
	}
	f.readLimit()
	if instance := s.Group.Instance(); instance != f.instance {
		count, _ := s.Group.Kills()
		if f.instance, f.kills, f.read = instance, count, now; s.Owns {
			f.kills, f.read = 0, s.Since
		}
		return count > f.kills
	}
	return false
}

func (f *file) readLimit() {
	if l, ok := f.Group.Limit(); ok && f.Group.Instance() != 0 {
		f.limit = &sample.Limit{Bytes: l.Bytes, Of: l.Group.Owner()}
	}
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
