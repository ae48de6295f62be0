package collect

import (
	"context"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"llmtop/internal/crash"
	"llmtop/internal/discover"
	"llmtop/internal/pause"
	"llmtop/internal/sample"
)

const (
	// Asked more than once a second, llama-server stops noticing that a client has gone.
	silence = 1100 * time.Millisecond
	// A batch of a long prompt can hold the answer up for minutes on a CPU.
	activityPatience = 10 * time.Minute
)

// source reads one model's activity. The load is its processes' share of a core.
type source interface {
	read(ctx context.Context, load float64) sample.Activity
}

// meter reads one model's activity: one reading at a time, and none while its processes rest.
type meter struct {
	poller *poller
	model  string
	source source
	// runner runs the model; it is the worker too if it is read directly.
	runner, worker *discover.Process

	// These belong to the poller's goroutine.
	health sample.Health
	pids   []int
	wanted bool
	begun  bool
	cancel context.CancelFunc

	reading atomic.Bool
	mu      sync.Mutex
	gate    gate
	last    sample.Activity
	readAt  time.Time
	// worked says that the last reading showed work, or a change.
	worked bool
}

func newMeter(p *poller, model string, from source) *meter {
	return &meter{poller: p, model: model, source: from, wanted: true, cancel: func() {}}
}

func (m *meter) emit(s sample.Sample) {
	s.Model = m.model
	m.poller.emit(s)
}

func (m *meter) retire() { m.cancel() }

func (m *meter) atWork() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.worked || m.reading.Load()
}

func (m *meter) lastRead() time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.readAt
}

// decide works out whether this round needs a reading.
func (m *meter) decide(serverStirred bool) {
	if m.reading.Load() {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	stirred := serverStirred
	if m.pids != nil {
		stirred = m.gate.stirred(m.pids)
	}
	m.wanted = m.health == sample.Ready && (stirred || holdsWork(m.last) || m.last.Problem != "" || m.readAt.IsZero() || undecided(m.last))
	if m.wanted { // from now on, silence means that the server is busy
		m.emit(sample.Sample{Asking: &sample.Asking{}})
	}
}

// followsStatus is true when this round's reading will ask the server itself.
func (m *meter) followsStatus() bool { return m.wanted && m.worker == nil && !m.reading.Load() }

// hasBegun is true once, in the round after the server itself was first read.
func (m *meter) hasBegun() bool {
	was := m.begun
	m.begun = !m.lastRead().IsZero()
	return m.begun && !was && m.worker == nil
}

// excuse leaves out what our question for the status cost the server. Taken for
// work, it would bring a reading, which starts the wait for sleep afresh.
func (m *meter) excuse() {
	if m.worker == nil && !m.wanted && !m.reading.Load() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.gate.reset(m.pids)
	}
}

// undecided is a first count of segments: only a second tells whether it moves.
func undecided(a sample.Activity) bool { return a.Estimated && a.Running == nil }

func holdsWork(a sample.Activity) bool {
	for _, slot := range a.Slots {
		if slot.Busy {
			return true
		}
	}
	return (a.Running != nil && *a.Running > 0) || (a.Queued != nil && *a.Queued > 0)
}

func (m *meter) start(ctx context.Context, round *sync.WaitGroup) {
	switch {
	case m.reading.Load():
	case m.wanted && m.health == sample.Ready:
		m.reading.Store(true)
		ctx, cancel := context.WithTimeout(ctx, activityPatience)
		m.cancel = cancel
		pids := m.pids
		round.Go(func() {
			defer crash.Guard()
			defer m.reading.Store(false)
			defer cancel()
			m.read(ctx, pids)
		})
	case m.health == sample.Ready || m.health == sample.Sleeping:
		m.mu.Lock()
		m.worked = false
		m.mu.Unlock()
		m.emit(sample.Sample{Activity: &sample.Activity{Quiet: true}})
	}
}

func (m *meter) read(ctx context.Context, pids []int) {
	m.mu.Lock()
	rest, load := time.Until(m.readAt.Add(silence)), m.gate.load
	m.mu.Unlock()
	pause.For(ctx, rest)
	m.emit(sample.Sample{Asking: &sample.Asking{}})
	a := m.source.read(ctx, load)
	if ctx.Err() == context.Canceled {
		return
	}
	m.emit(sample.Sample{Activity: &a})

	m.mu.Lock()
	defer m.mu.Unlock()
	if m.worked = holdsWork(a) || !reflect.DeepEqual(a, m.last); !m.worked {
		m.gate.falseAlarm()
	}
	m.last, m.readAt = a, time.Now()
	m.gate.reset(pids)
}
