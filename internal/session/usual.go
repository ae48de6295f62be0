package session

import (
	"context"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"llmtop/internal/bench/record"
	"llmtop/internal/crash"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/ceiling"
	"llmtop/internal/monitor/usual"
	"llmtop/internal/sample"
)

// usualSpeeds is what a member has learnt of one of its servers' models.
type usualSpeeds struct {
	Server string                 `json:"server"`
	Model  string                 `json:"model"`
	Points []sample.BaselinePoint `json:"points"`
}

// setUsual sends the speeds out as a sample, so that a recording gives the same verdicts.
func (m *member) setUsual(_ context.Context, speeds usualSpeeds) (nothing, error) {
	collector, key := m.collectorFor(speeds.Server)
	if collector == nil || key == "" {
		return nothing{}, errNoCollector
	}
	m.hub.mu.Lock()
	baselines := m.hub.baselines
	m.hub.mu.Unlock()
	baselines.setUsual(record.Subject{ServerID: sample.ServerID{Host: m.hub.host, Key: key}.String(), Model: speeds.Model}, speeds.Points)
	return nothing{}, nil
}

// RecallSpeeds reads the history's replies, newest first, for as long as ctx lasts.
func RecallSpeeds(ctx context.Context) usual.Record {
	r, err := OpenHistory(ctx)
	if err != nil { // doctor tells of that
		return usual.Record{}
	}
	return r.Speeds(ctx, time.Now())
}

// ReachedHere is how near this machine's models have come to their ceilings. Where the history
// takes long to read, as it does after an upgrade, only its newest part counts.
func ReachedHere(ctx context.Context) []ceiling.Reach {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	speeds := RecallSpeeds(ctx)
	return speeds.Reached(time.Now())
}

// speedLearner learns the usual speeds of this machine's models, from the history and from the session's snapshots.
type speedLearner struct {
	session *Session
	learner usual.Learner
	// sent is what the collector has of each model. A model has no entry where that may be out of date.
	sent map[usual.Subject][]sample.BaselinePoint
}

// learnSpeeds runs until ctx ends. Call it before Run.
func (s *Session) learnSpeeds(ctx context.Context) {
	var newCollector atomic.Bool
	s.OnSample(func(in sample.Sample) {
		if in.Start != nil {
			newCollector.Store(true)
		}
	})
	snapshots := s.Subscribe(ctx)
	crash.Go(func() {
		l := speedLearner{session: s, sent: map[usual.Subject][]sample.BaselinePoint{}}
		recalled, recalling := make(chan usual.Record, 1), false
		for snapshot := range snapshots {
			changed := l.learner.Add(&snapshot)
			select {
			case past := <-recalled:
				l.learner.Merge(past)
				changed = true
			default:
			}
			if newCollector.Swap(false) {
				clear(l.sent)
			}
			// The history is left unread until there is a speed to compare with it.
			if !recalling && slices.ContainsFunc(snapshot.Servers, func(e monitor.Server) bool { return e.State == monitor.Busy }) {
				recalling = true
				crash.Go(func() { recalled <- RecallSpeeds(ctx) })
			}
			l.send(ctx, &snapshot, changed)
		}
	})
}

func (l *speedLearner) send(ctx context.Context, snapshot *monitor.Snapshot, changed bool) {
	for i := range snapshot.Servers {
		e := &snapshot.Servers[i]
		if e.Host != l.session.host || e.Model == nil {
			continue
		}
		who := usual.Subject{ServerID: e.ID, Model: *e.Model}
		before, sent := l.sent[who]
		if sent && !changed {
			continue
		}
		points := l.learner.Points(who, snapshot.Time)
		if slices.EqualFunc(before, points, nearlySame) {
			l.sent[who] = before
			continue
		}
		_, err := hubUsual.ask(ctx, l.session.local, usualSpeeds{sample.ParseServerID(e.ID).Key, *e.Model, points})
		if err != nil { // the collector is changing, so the next round tries again
			delete(l.sent, who)
			continue
		}
		l.sent[who] = points
	}
}

// nearlySame reports whether a point has changed too little to send again. Otherwise every reply would add a sample to the history.
func nearlySame(a, b sample.BaselinePoint) bool {
	const speedShare, depthShare, timeApart = 0.03, 0.25, 10 * time.Minute
	return a.Concurrency == b.Concurrency && a.Version == b.Version && slices.Equal(a.Flags, b.Flags) &&
		math.Abs(a.StreamTokS-b.StreamTokS) <= speedShare*a.StreamTokS &&
		math.Abs(float64(a.Depth-b.Depth)) <= depthShare*float64(a.Depth) &&
		b.Until.Sub(a.Until).Abs() <= timeApart
}
