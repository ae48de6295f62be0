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

// meter reads one model's activity, one reading at a time, when the schedule says so.
type meter struct {
	poller *poller
	model  string
	source source
	// runner runs the model; it is the worker too if it is read directly.
	runner, worker *discover.Process

	// These belong to the poller's goroutine.
	health  sample.Health
	pids    []int
	stirred bool
	manners engines.Manners
	cancel  context.CancelFunc

	// These belong to the reading's goroutine.
	last       sample.Activity
	lastGlance *engines.Glance

	mu      sync.Mutex
	reading bool
	gate    gate
	history schedule.History
	// worked says that the last reading showed work, or a change.
	worked bool
}

func newMeter(p *poller, model string, from source) *meter {
	return &meter{poller: p, model: model, source: from, cancel: func() {}}
}

func (m *meter) emit(s sample.Sample) {
	s.Model = m.model
	m.poller.emit(s)
}

func (m *meter) retire() { m.cancel() }

func (m *meter) atWork() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.worked || m.reading
}

// setHealth has a model read afresh once it is ready again.
func (m *meter) setHealth(health sample.Health) {
	if health == m.health {
		return
	}
	m.health = health
	m.mu.Lock()
	defer m.mu.Unlock()
	if health == sample.Sleeping {
		m.history = m.history.AfterSleep()
	} else {
		m.history = m.history.Renewed(time.Now())
	}
}

func (m *meter) renew() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.history = m.history.Renewed(time.Now())
}

// observe looks at the CPU time of its processes, once a round. Where those are not known, the server's stand for them.
func (m *meter) observe(serverStirred bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stirred = serverStirred
	if m.pids != nil && !m.reading {
		m.stirred = m.gate.stirred(m.pids)
	}
}

// facts changes nothing that the schedule goes by.
func (m *meter) facts() schedule.Model {
	m.mu.Lock()
	defer m.mu.Unlock()
	asked, asks := m.source.(askedSource)
	switch {
	case !asks:
		m.manners = engines.Manners{Silence: countingSpan}
	case !m.reading: // during one, the source is that goroutine's
		m.manners = asked.manners()
	}
	return schedule.Model{
		Health: m.health, Direct: asks && m.worker == nil, Manners: m.manners,
		Reading: m.reading, Stirred: m.stirred, History: m.history,
	}
}

// excuse leaves out what our question for the status cost the server. Taken for
// work, it would bring a reading, which starts the wait for sleep afresh.
func (m *meter) excuse() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.worker == nil && !m.reading {
		m.gate.reset(m.pids)
	}
}

// take carries out the round's step.
func (m *meter) take(ctx context.Context, step schedule.Step, round *sync.WaitGroup) {
	switch {
	case step.Action.Asks():
		m.mu.Lock()
		m.reading = true
		load := m.gate.load
		m.mu.Unlock()
		ctx, cancel := context.WithTimeout(ctx, activityPatience)
		m.cancel = cancel
		pids := m.pids
		round.Go(func() {
			defer crash.Guard()
			defer cancel()
			pause.For(ctx, step.Wait)
			m.emit(sample.Sample{Asking: &sample.Asking{}})
			a := m.read(ctx, step.Action, load)
			if !errors.Is(ctx.Err(), context.Canceled) {
				m.emit(sample.Sample{Activity: &a})
			}
			m.remember(a, pids)
		})
	case step.Action == schedule.Rest:
		m.mu.Lock()
		m.worked = false
		m.mu.Unlock()
		m.emit(sample.Sample{Activity: &sample.Activity{Quiet: true}})
	}
}

func (m *meter) read(ctx context.Context, action schedule.Action, load float64) sample.Activity {
	asked, asks := m.source.(askedSource)
	if !asks || action != schedule.Glance {
		return m.source.read(ctx, load)
	}
	glance, err := asked.glance(ctx)
	unchanged := m.lastGlance != nil && *m.lastGlance == glance
	if err == nil && unchanged && !glance.Busy {
		return sample.Activity{Quiet: true, Glanced: true}
	}
	// After an error too, since the reading names the cause.
	m.lastGlance = &glance
	a := m.source.read(ctx, load)
	a.Glanced = err == nil
	return a
}

// remember ends a reading.
func (m *meter) remember(a sample.Activity, pids []int) {
	var outcome schedule.Outcome
	if !a.Quiet {
		a.Glanced = false
		asked, asks := m.source.(askedSource)
		// One count of segments cannot tell whether it moves.
		firstCount := a.Estimated && a.Running == nil
		outcome = schedule.Outcome{Busy: holdsWork(a), Unsure: firstCount || a.Problem != "", Failed: asks && asked.failed()}
		outcome.Worked = outcome.Busy || !reflect.DeepEqual(a, m.last)
		m.last = a
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if !outcome.Worked {
		m.gate.falseAlarm()
	}
	m.gate.reset(pids)
	m.history = m.history.AfterReading(outcome, time.Now())
	m.worked, m.reading = outcome.Worked, false
}

func holdsWork(a sample.Activity) bool {
	running := a.Running != nil && *a.Running > 0
	queued := a.Queued != nil && *a.Queued > 0
	return running || queued || slices.ContainsFunc(a.Slots, func(s sample.Slot) bool { return s.Busy })
}
