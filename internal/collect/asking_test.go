package collect

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"llmtop/internal/collect/schedule"
	"llmtop/internal/discover"
	"llmtop/internal/engines"
	"llmtop/internal/sample"
	"llmtop/test/lab"
)

func byURL(url string) discover.Location {
	return discover.Location{Endpoint: engines.Endpoint{URL: url}}
}

// pollSoon is a round that comes later than the pause between two questions for the status.
func (r *rig) pollSoon(t *testing.T, at discover.Location) sample.Status {
	if asked := &r.poller.asked; !asked.AskedAt.IsZero() {
		asked.AskedAt = asked.AskedAt.Add(-1250 * time.Millisecond)
	}
	return r.poll(t, at)
}

// skipIdleMinutes makes the next idle reading begin a gap.
func (r *rig) skipIdleMinutes() {
	for _, m := range r.poller.readers {
		m.history.WorkedAt = time.Now().Add(-schedule.IdleBeforeGaps)
	}
}

func leftAlone(status sample.Status) bool {
	m := status.Models[0]
	return !m.Metered && slices.ContainsFunc(m.Notes, func(n sample.Note) bool { return n.Code == sample.NoteLeftAlone })
}

// Neither can be read without being kept awake: one is too old, and the other has no /metrics.
func TestServerWatchedByURLSleepsInAGap(t *testing.T) {
	for release, args := range map[lab.Release][]string{lab.Llama9222: {"--metrics"}, lab.NewestLlama: nil} {
		t.Run(string(release), func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.servers = []*server{r.poller.server}
			server := lab.StartLlama(t, lab.Options{Release: release, Args: append(args, "--sleep-idle-seconds", "4")})
			at := byURL(server.URL)
			beginGap := func() {
				server.Generate(t, lab.Request{Tokens: 1}).Wait(t)
				r.AskNow("")
				r.pollSoon(t, at)
				r.skipIdleMinutes()
				r.pollSoon(t, at)
				if status := r.pollSoon(t, at); !leftAlone(status) && status.Health != sample.Sleeping {
					t.Fatalf("after five idle minutes: %+v", status)
				}
			}
			beginGap()
			r.AskNow("")
			if leftAlone(r.pollSoon(t, at)) {
				t.Error("the gap was not ended")
			}
			beginGap()
			lab.Until(t, "sleep", func() bool { return r.pollSoon(t, at).Health == sample.Sleeping })
			if leftAlone(r.poller.status) || !strings.Contains(server.Log(), "entering sleeping state") {
				t.Errorf("asleep, it is %+v", r.poller.status)
			}
		})
	}
}

func TestFailingServerIsAskedLessOftenThanASoundOne(t *testing.T) {
	requestsIn := func(failingPath string) int64 {
		var requests atomic.Int64
		var failing atomic.Bool
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			requests.Add(1)
			if failing.Load() && strings.HasPrefix(req.URL.Path, failingPath) {
				w.WriteHeader(http.StatusInternalServerError)
			} else {
				lab.MockLlama("m").ServeHTTP(w, req)
			}
		}))
		defer server.Close()
		r := newRig(t)
		r.poll(t, byURL(server.URL))
		failing.Store(true)
		requests.Store(0)
		for range 48 { // a minute
			for _, m := range r.poller.readers {
				m.history.ReadAt = m.history.ReadAt.Add(-1250 * time.Millisecond)
			}
			r.pollSoon(t, byURL(server.URL))
		}
		return requests.Load()
	}
	sound, down, unread := requestsIn("/none"), requestsIn("/"), requestsIn("/slots")
	if down > sound/2 || unread > sound/2 {
		t.Errorf("%d requests to a sound server, %d to one that fails all, %d to one that fails /slots", sound, down, unread)
	}
}
