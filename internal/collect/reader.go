package collect

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"time"

	"llmtop/internal/collect/schedule"
	"llmtop/internal/crash"
	"llmtop/internal/discover"
	"llmtop/internal/engines"
	"llmtop/internal/pause"
	"llmtop/internal/sample"
)

const (
	// A batch of a long prompt can hold the answer up for minutes on a CPU.
	activityPatience = 10 * time.Minute
	// Tokens that are counted from packets need this long to stand out from other traffic.
	countingSpan = 1100 * time.Millisecond
)

// source reads one model's activity. The load is its processes' share of a core.
type source interface {
	read(ctx context.Context, load float64) sample.Activity
}

// askedSource is a source that sends requests to a server.
type askedSource interface {
	source
	manners() engines.Manners
	glance(ctx context.Context) (engines.Glance, error)
	// failed says whether the server failed the last reading.
	failed() bool
}

// reader reads one model's activity, one reading at a time, when the schedule says so.
type reader struct {
	poller *poller
	model  string
	source source
	// runner runs the model; it is the worker too if it is read directly.
	runner, worker *discover.Process

	// These belong to the poller's goroutine.
	health  sample.Health
	pids    []int
	usedCPU bool
	manners engines.Manners
	cancel  context.CancelFunc

	// These belong to the reading's goroutine.
	last       sample.Activity
	lastGlance *engines.Glance

	mu      sync.Mutex
	reading bool
	cpu     cpuWatch
	history schedule.History
	// worked says that the last reading showed work, or a change.
	worked bool
}

func newReader(p *poller, model string, from source) *reader {
	return &reader{poller: p, model: model, source: from, cancel: func() {}}
}

func (r *reader) emit(s sample.Sample) {
	s.Model = r.model
	r.poller.emit(s)
}

func (r *reader) stop() { r.cancel() }

func (r *reader) atWork() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.worked || r.reading
}

// setHealth has a model read afresh once it is ready again.
func (r *reader) setHealth(health sample.Health) {
	if health == r.health {
		return
	}
	r.health = health
	r.mu.Lock()
	defer r.mu.Unlock()
	if health == sample.Sleeping {
		r.history = r.history.AfterSleep()
	} else {
		r.history = r.history.Renewed(time.Now())
	}
}

func (r *reader) renew() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.history = r.history.Renewed(time.Now())
}

// observe looks at the CPU time of its processes, once a round. Where those are not known, the server's stand for them.
func (r *reader) observe(serverUsedCPU bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.usedCPU = serverUsedCPU
	if r.pids != nil && !r.reading {
		r.usedCPU = r.cpu.worked(r.pids)
	}
}

// facts changes nothing that the schedule goes by.
func (r *reader) facts() schedule.Model {
	r.mu.Lock()
	defer r.mu.Unlock()
	asked, asks := r.source.(askedSource)
	switch {
	case !asks:
		r.manners = engines.Manners{Silence: countingSpan}
	case !r.reading: // during one, the source is that goroutine's
		r.manners = asked.manners()
	}
	facts := schedule.Model{
		Health: r.health, Direct: asks && r.worker == nil, Manners: r.manners,
		Reading: r.reading, UsedCPU: r.usedCPU, WorkedHard: r.cpu.load > mostNoise, History: r.history,
	}
	if r.runner != nil {
		facts.CommandKnown, facts.SleepAfter = true, r.runner.Launch.SleepAfter
	}
	return facts
}

// discountQuestion leaves out what our question for the status cost the server. Taken for
// work, it would bring a reading, which starts the wait for sleep afresh.
func (r *reader) discountQuestion() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.worker == nil && !r.reading {
		r.cpu.reset(r.pids)
	}
}

// take carries out the round's step.
func (r *reader) take(ctx context.Context, step schedule.Step, round *crash.Group) {
	switch {
	case step.Action.Asks():
		r.mu.Lock()
		r.reading = true
		load := r.cpu.load
		r.mu.Unlock()
		ctx, cancel := context.WithTimeout(ctx, activityPatience)
		r.cancel = cancel
		pids, silence := r.pids, r.manners.Silence
		round.Go(func() {
			defer cancel()
			pause.For(ctx, step.Wait)
			r.mu.Lock()
			r.history = r.history.BeforeReading(silence, time.Now())
			r.mu.Unlock()
			r.emit(sample.Sample{Asking: &sample.Asking{}})
			a := r.read(ctx, step.Action, load)
			if !errors.Is(ctx.Err(), context.Canceled) {
				r.emit(sample.Sample{Activity: &a})
			}
			r.remember(a, pids)
		})
	case step.Action == schedule.Postpone:
		r.mu.Lock()
		r.history = r.history.Postponed()
		r.mu.Unlock()
		r.rest()
	case step.Action == schedule.Rest:
		r.rest()
	}
}

func (r *reader) rest() {
	r.mu.Lock()
	r.worked = false
	r.mu.Unlock()
	r.emit(sample.Sample{Activity: &sample.Activity{Quiet: true}})
}

func (r *reader) read(ctx context.Context, action schedule.Action, load float64) sample.Activity {
	asked, asks := r.source.(askedSource)
	if !asks || action != schedule.Glance {
		return r.source.read(ctx, load)
	}
	glance, err := asked.glance(ctx)
	unchanged := r.lastGlance != nil && *r.lastGlance == glance
	if err == nil && unchanged && !glance.Busy {
		return sample.Activity{Quiet: true, Glanced: true}
	}
	// After an error too, since the reading names the cause.
	r.lastGlance = &glance
	a := r.source.read(ctx, load)
	a.Glanced = err == nil
	return a
}

// remember ends a reading.
func (r *reader) remember(a sample.Activity, pids []int) {
	var outcome schedule.Outcome
	if !a.Quiet {
		a.Glanced = false
		asked, asks := r.source.(askedSource)
		// It takes two counts of TCP segments to see whether the count is rising.
		firstCount := a.Estimated && a.Running == nil
		outcome = schedule.Outcome{Busy: holdsWork(a), Unsure: firstCount || a.Problem != "", Failed: asks && asked.failed()}
		outcome.Worked = outcome.Busy || !reflect.DeepEqual(a, r.last)
		r.last = a
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !outcome.Worked {
		r.cpu.learnNoise()
	}
	r.cpu.reset(pids)
	r.history = r.history.AfterReading(outcome, time.Now())
	r.worked, r.reading = outcome.Worked, false
}

func holdsWork(a sample.Activity) bool {
	running := a.Running != nil && *a.Running > 0
	queued := a.Queued != nil && *a.Queued > 0
	return running || queued || slices.ContainsFunc(a.Slots, func(s sample.Slot) bool { return s.Busy })
}
