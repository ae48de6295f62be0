package collect

import (
	"fmt"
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

// pollSoon is a round that comes 1.25 s after the last.
func (r *rig) pollSoon(t *testing.T, at discover.Location) sample.Status {
	backdate := func(when *time.Time) {
		if !when.IsZero() {
			*when = when.Add(-1250 * time.Millisecond)
		}
	}
	backdate(&r.poller.asked.AskedAt)
	for _, m := range r.poller.readers {
		backdate(&m.history.ReadAt)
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
	t.Parallel()
	for release, args := range map[lab.Release][]string{lab.Llama9222: {"--metrics"}, lab.NewestLlama: nil} {
		t.Run(string(release), func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			server := lab.StartLlama(t, lab.Options{Release: release, Args: append(args, "--sleep-idle-seconds", "2")})
			at := byURL(server.URL)
			r.pollSoon(t, at)
			r.skipIdleMinutes()
			lab.Until(t, "sleep", func() bool {
				r.poller.asked.AskedAt = time.Time{}
				return r.poll(t, at).Health == sample.Sleeping
			})
			if leftAlone(r.poller.status) {
				t.Errorf("asleep, it is %+v", r.poller.status)
			}
			lab.Until(t, "its log to agree", func() bool { return strings.Contains(server.Log(), "entering sleeping state") })
		})
	}
}

func TestGapShowsOnTheRowUntilAKeyEndsIt(t *testing.T) {
	var readings atomic.Int64
	at := byURL(lab.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path == "/slots" {
			readings.Add(1)
			fmt.Fprint(w, `[{"id":0}]`)
			return
		}
		fmt.Fprint(w, `{"default_generation_settings":{},"model_alias":"m","is_sleeping":false,"endpoint_slots":true,"endpoint_metrics":false}`)
	})))
	r := newRig(t)
	r.servers = []*server{r.poller.server}
	r.pollSoon(t, at)
	r.skipIdleMinutes()
	r.pollSoon(t, at)
	before := readings.Load()
	if status := r.pollSoon(t, at); !leftAlone(status) || readings.Load() != before {
		t.Fatalf("after five idle minutes it was read, or is %+v", status)
	}
	r.AskNow("s")
	if status := r.pollSoon(t, at); leftAlone(status) || readings.Load() != before+1 {
		t.Errorf("after the key it was not read, or is %+v", status)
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
			r.pollSoon(t, byURL(server.URL))
		}
		return requests.Load()
	}
	sound, down, unread := requestsIn("/none"), requestsIn("/"), requestsIn("/slots")
	if down > sound/2 || unread > sound/2 {
		t.Errorf("%d requests to a sound server, %d to one that fails all, %d to one that fails /slots", sound, down, unread)
	}
}
