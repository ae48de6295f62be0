package live

import (
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"llmtop/internal/monitor"
	"llmtop/test/lab"
)

func wakings(server *lab.Server) int { return strings.Count(server.Log(), "exiting sleeping state") }

func TestLocalServerFallsAsleepAndStaysAsleep(t *testing.T) {
	eachInParallel(t, recentLlama, func(t *testing.T, r lab.Release) {
		server := lab.StartLlama(t, lab.Options{Release: r, Model: lab.Small, Args: []string{"--metrics", "--sleep-idle-seconds", "3"}})
		stream := server.Generate(t, lab.Request{Tokens: endless})
		w := watchFast(t, server.URL)
		w.UntilServer(t, "tokens", generating)
		before := wakings(server)
		stream.Cancel()
		w.UntilState(t, monitor.Sleeping)
		checkStaysAsleep(t, w)
		if wakings(server) != before {
			t.Error("it was woken")
		}

		server.Generate(t, lab.Request{Tokens: endless})
		w.UntilServer(t, "tokens after it woke", generating)
		if wakings(server) == before {
			t.Error("this build's log does not tell when it wakes, so the test proves nothing")
		}
		checkTotalsNeverFall(t, w)
	})
}

// The gaps that other servers need begin after five idle minutes, so the collector's own tests have those.
func TestNewestServerWithMetricsFallsAsleepThoughWatchedByURL(t *testing.T) {
	t.Parallel()
	server := lab.StartLlama(t, lab.Options{Release: lab.NewestLlama, Args: []string{"--metrics", "--sleep-idle-seconds", "2"}})
	w := watchFast(t, distant(t, server).URL)
	for range 2 {
		w.UntilState(t, monitor.Sleeping)
		before := wakings(server)
		checkStaysAsleep(t, w)
		stream := server.Generate(t, lab.Request{Tokens: endless})
		w.UntilServer(t, "tokens after it woke", generating)
		stream.Cancel()
		if wakings(server) == before {
			t.Error("it was shown asleep, but its log tells of no waking")
		}
	}
	w.UntilState(t, monitor.Sleeping)
	checkTotalsNeverFall(t, w)
}

func checkStaysAsleep(t *testing.T, w *lab.Watch) {
	t.Helper()
	for range 10 {
		if s := only(t, w.Next(t)); s.State != monitor.Sleeping {
			t.Errorf("a sleeping server is %s", s.State)
		}
	}
}

func TestSleepingServerIsNotWokenByANewWatcher(t *testing.T) {
	eachInParallel(t, recentLlama, func(t *testing.T, r lab.Release) {
		server := lab.StartLlama(t, lab.Options{Release: r, Args: []string{"--metrics", "--sleep-idle-seconds", "1"}})
		lab.Until(t, "sleep", func() bool { return strings.Contains(server.Log(), "entering sleeping state") })
		for _, target := range []string{server.URL, distant(t, server).URL} {
			user := lab.NewUser(t)
			first := user.Watch(t, "--interval", "250ms", target)
			first.UntilState(t, monitor.Sleeping)
			second := user.Watch(t, "--interval", "250ms", target)
			second.UntilState(t, monitor.Sleeping)
			lab.NewUser(t).Run(t, "doctor", target)
			// The second llmtop now has to ask by itself.
			first.Stop(t, os.Interrupt)
			second.Fresh(t)
			second.Next(t)
			second.Next(t)
			asleep := slices.IndexFunc(second.Seen, func(s monitor.Snapshot) bool { return at(s, target).State == monitor.Sleeping })
			for _, snapshot := range second.Seen[asleep:] {
				if s := only(t, snapshot); s.State != monitor.Sleeping {
					t.Errorf("a sleeping server is %s", s.State)
				}
			}
		}
		if wakings(server) != 0 {
			t.Error("it was woken")
		}
	})
}

// One llmtop watches every release through as many rounds as a minute has by default.
func TestIdleServersLogTwoLinesInFiftyRoundsYetWorkShows(t *testing.T) {
	t.Parallel()
	releases := lab.Installed(t)
	if !lab.Isolated(t) { // another llmtop on this machine would find the servers, and add its own lines
		return
	}
	var servers []*lab.Server
	var targets []string
	for _, r := range releases {
		server := startLoaded(t, r, lab.Small, 0)
		servers, targets = append(servers, server), append(targets, server.URL)
	}
	w := watchFast(t, targets...)
	for _, server := range servers {
		w.Until(t, "an idle "+string(server.Release), func(s monitor.Snapshot) bool { return at(s, server.URL).State == monitor.Idle })
	}
	// The list of models is asked for once more, five seconds after a server last ran.
	allIdle := w.Fresh(t).Time
	w.Until(t, "the start to be over", func(s monitor.Snapshot) bool { return s.Time.Sub(allIdle) > 6*time.Second })

	before := make([]int, len(servers))
	for i, server := range servers {
		before[i] = len(server.Log())
	}
	for range 50 {
		w.Next(t)
	}
	for i, server := range servers {
		if added := server.Log()[before[i]:]; strings.Count(added, "\n") > 2 {
			t.Errorf("%s logged %d lines:\n%.600s", server.Release, strings.Count(added, "\n"), added)
		}
	}

	for _, server := range servers {
		stream := server.Generate(t, lab.Request{Tokens: endless})
		w.Until(t, string(server.Release)+" to be busy", func(s monitor.Snapshot) bool { return at(s, server.URL).State == monitor.Busy })
		stream.Cancel()
	}
}

func TestAbandonedRequestIsStillCancelled(t *testing.T) {
	eachInParallel(t, llamaEnds, func(t *testing.T, r lab.Release) {
		server := startLoaded(t, r, lab.Small, 0)
		w := watchFast(t, server.URL)
		stream := server.Generate(t, lab.Request{Tokens: endless, Whole: true})
		w.UntilServer(t, "tokens", generating)
		stream.Cancel()
		w.UntilState(t, monitor.Idle)
		lab.Until(t, "the server to cancel the task", func() bool { return strings.Contains(server.Log(), "cancel task") })
	})
}

func TestPromptThatBlocksTheEndpointsIsBusy(t *testing.T) {
	eachInParallel(t, olderLlama, func(t *testing.T, r lab.Release) {
		// One batch, which takes minutes.
		server := lab.StartLlama(t, lab.Options{Release: r, Model: lab.Small, Args: append([]string{"-np", "1", "-c", "32768", "-b", "32768", "--threads-http", "8"}, bothSources...)})
		far := distant(t, server)
		w := watchFast(t, server.URL, far.URL)
		both := func(state monitor.State) func(monitor.Snapshot) bool {
			return func(s monitor.Snapshot) bool {
				return at(s, server.URL).State == state && at(s, far.URL).State == state
			}
		}
		w.Until(t, "idle", both(monitor.Idle))
		server.Generate(t, lab.Request{Tokens: 1, Prompt: lab.Prompt(30000, 1)})
		w.Until(t, "busy", both(monitor.Busy))
		late := watchFast(t, server.URL)
		polls := far.asked("/metrics", "/slots")
		for range 20 {
			snapshot := w.Next(t)
			if !both(monitor.Busy)(snapshot) || value(at(snapshot, far.URL).DecodeTokS) != 0 {
				t.Fatal("a server that works on a prompt is not shown busy, or has a decode speed")
			}
		}
		// Asking again and again starves old builds.
		if more := far.asked("/metrics", "/slots") - polls; more > 2 {
			t.Errorf("%d more polls were sent to a server that had not answered the last", more)
		}
		late.UntilState(t, monitor.Busy)
		if len(w.Events(monitor.WentDown))+len(late.Events(monitor.WentUp)) > 0 {
			t.Error("it was reported down")
		}
	})
}

func TestServerWithEveryThreadTakenIsBusy(t *testing.T) {
	t.Parallel()
	server := lab.StartLlama(t, lab.Options{Release: lab.OldestLlama, Model: lab.Small, Args: []string{"--slots", "-np", "2", "-c", "16384", "--threads-http", "2"}})
	for range 2 {
		server.Generate(t, lab.Request{Tokens: endless}).WaitFor(t, 1)
	}
	if s := watchFast(t, server.URL).UntilState(t, monitor.Busy); value(s.Model) != lab.Small.Name() || s.DecodeTokS != nil {
		t.Errorf("its model is %q, and its speed %v though it cannot answer", value(s.Model), value(s.DecodeTokS))
	}
}

func TestWatchingOllamaLoadsNothingAndKeepsItsExpiry(t *testing.T) {
	eachInParallel(t, lab.Release.IsOllama, func(t *testing.T, r lab.Release) {
		server := startLoaded(t, r, lab.Tiny, 0)
		server.Create(t, "unused", lab.Model{Width: 256, Layers: 1})
		_, before := server.Get(t, "/api/ps")
		far := distant(t, server)
		user := lab.NewUser(t)
		user.Run(t, "doctor", server.URL, far.URL)
		user.Run(t, "watch", "--count", "3", "--interval", "250ms", server.URL, far.URL)
		if _, after := server.Get(t, "/api/ps"); after != before {
			t.Errorf("its models were\n%s\nand are\n%s", before, after)
		}
		if n := far.count(func(r *http.Request) bool { return r.Method != http.MethodGet && r.URL.Path != "/api/show" }); n > 0 || far.asked("/api/ps") == 0 {
			t.Errorf("%d requests did more than read, and %d read /api/ps", n, far.asked("/api/ps"))
		}
	})
}

func TestWhatIsNoInferenceServerIsSeldomAsked(t *testing.T) {
	t.Parallel()
	var mended atomic.Bool
	mock := lab.MockLlama("late")
	other := newSpy(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if mended.Load() {
			mock.ServeHTTP(w, r)
		} else {
			http.NotFound(w, r)
		}
	}))
	began := time.Now()
	w := watchFast(t, other.URL)
	w.UntilState(t, monitor.Down)
	for range 16 {
		w.Next(t)
	}
	if tries, took := other.asked("/props"), time.Since(began); tries > 1+int(took/(5*time.Second)) {
		t.Errorf("%d tries in %v", tries, took)
	}
	mended.Store(true)
	w.UntilState(t, monitor.Busy)
}
