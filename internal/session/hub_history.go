package session

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"llmtop/internal/history"
	"llmtop/internal/replay"
	"llmtop/internal/sample"
	"llmtop/internal/sample/stream"
	"llmtop/internal/text"
)

// hubHistory writes the history for all of a hub's members, for as long as one of them records.
type hubHistory struct {
	// opening is held while the recorder is opened or closed, which a disk can hold up.
	opening sync.Mutex

	mu         sync.Mutex
	recorder   *history.Recorder
	stopCaches func()
	// standing has, for each recording member, the samples that still describe its ssh hosts.
	standing map[*member]*stream.Standing
	// recordedFrom has, for each ssh host, the one member whose samples of it are recorded.
	recordedFrom map[string]*member
	// problem says why the history cannot be written. changed is closed when that changes.
	problem string
	changed chan struct{}
}

func newHubHistory() *hubHistory {
	return &hubHistory{standing: map[*member]*stream.Standing{}, recordedFrom: map[string]*member{}, changed: make(chan struct{})}
}

func (h *hubHistory) join(m *member) {
	if !m.subscription.records() {
		return
	}
	h.opening.Lock()
	defer h.opening.Unlock()
	dir, err := HistoryDir()
	if err != nil {
		h.setProblem("no history is kept: " + err.Error())
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.standing[m] = &stream.Standing{}
	if h.recorder == nil {
		var rotated func()
		rotated, h.stopCaches = replay.KeepCaches(dir)
		h.recorder = history.NewRecorder(history.OpenStore(dir, m.subscription.History, rotated), h.report)
	}
}

func (h *hubHistory) leave(m *member) {
	h.opening.Lock()
	defer h.opening.Unlock()
	h.mu.Lock()
	delete(h.standing, m)
	last := len(h.standing) == 0
	var ended []string
	for host, from := range h.recordedFrom {
		if from == m {
			delete(h.recordedFrom, host)
			ended = append(ended, host)
		}
	}
	h.mu.Unlock()
	for _, host := range ended {
		h.endHost(host)
	}
	if last {
		h.closeRecorder()
	}
}

// close writes what is left. It returns what went wrong in that, unless the members know of a problem already.
func (h *hubHistory) close() (problem string) {
	h.opening.Lock()
	defer h.opening.Unlock()
	return h.closeRecorder()
}

func (h *hubHistory) closeRecorder() (problem string) {
	h.mu.Lock()
	recorder, stopCaches, known := h.recorder, h.stopCaches, h.problem != ""
	h.recorder = nil
	h.mu.Unlock()
	if recorder == nil {
		return ""
	}
	err := recorder.Close()
	stopCaches()
	h.setProblem("")
	if err == nil || known {
		return ""
	}
	return fmt.Sprintf("the history is incomplete: %v: %s", err, HistoryFix)
}

func (h *hubHistory) add(s sample.Sample) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.recorder != nil {
		h.recorder.Add(s)
	}
}

// endHost records that a host is no longer watched. A replay would otherwise go on showing its last figures.
func (h *hubHistory) endHost(host string) {
	h.add(sample.Sample{Host: host, Time: time.Now().Round(0), Gone: &sample.Gone{}})
}

// addRemote records a member's samples of its ssh hosts, except those of a host that another member records.
func (h *hubHistory) addRemote(m *member, samples []sample.Sample) {
	h.mu.Lock()
	defer h.mu.Unlock()
	standing := h.standing[m]
	if standing == nil || h.recorder == nil {
		return
	}
	for _, s := range samples {
		if h.recordedFrom[s.Host] == nil {
			h.recordedFrom[s.Host] = m
			for _, known := range standing.Samples() {
				if known.Host == s.Host {
					known.Time = s.Time
					h.recorder.Add(known)
				}
			}
		}
		standing.Apply(s)
		if h.recordedFrom[s.Host] == m {
			h.recorder.Add(s)
		}
	}
}

// flush puts all that was recorded on the disk, for a reader.
func (h *hubHistory) flush(ctx context.Context) {
	h.mu.Lock()
	recorder := h.recorder
	h.mu.Unlock()
	if recorder != nil {
		recorder.Flush(ctx)
	}
}

func (h *hubHistory) report(err error) {
	switch {
	case err == nil:
		h.setProblem("")
	case errors.Is(err, history.ErrTaken):
		h.setProblem("the history is not written: another llmtop holds it, and does not share it. Restart that one, or give each its own XDG_STATE_HOME")
	default:
		h.setProblem(fmt.Sprintf("the history cannot be written: %v: %s", err, HistoryFix))
	}
}

func (h *hubHistory) setProblem(problem string) {
	problem = text.Clean(problem)
	h.mu.Lock()
	defer h.mu.Unlock()
	if problem != h.problem {
		close(h.changed)
		h.problem, h.changed = problem, make(chan struct{})
	}
}

// nextProblem waits until the problem differs from known.
func (h *hubHistory) nextProblem(ctx context.Context, known string) (string, error) {
	for {
		h.mu.Lock()
		problem, changed := h.problem, h.changed
		h.mu.Unlock()
		if problem != known {
			return problem, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return known, ctx.Err()
		}
	}
}
