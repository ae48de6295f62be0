// Package live tests the live monitor from outside: the llmtop binary against real servers.
package live

import (
	"flag"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"llmtop/internal/monitor"
	"llmtop/internal/sample"
	"llmtop/test/lab"
)

func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "llama" {
		log.Fatal(http.ListenAndServe("127.0.0.1:9931", lab.MockLlama("m")))
	}
	// These tests mostly wait for rounds to pass, so more fit than there are cores.
	_ = flag.Set("test.parallel", "8")
	os.Exit(m.Run())
}

// fast is for a test that waits for rounds, and does not depend on their length.
var fast = []string{"--interval", "250ms"}

// watchFast is a new user's watch of these targets, with short rounds.
func watchFast(t *testing.T, targets ...string) *lab.Watch {
	t.Helper()
	return lab.NewUser(t).Watch(t, slices.Concat(fast, targets)...)
}

// bothSources turns on /metrics, and /slots where it is off by default.
var bothSources = []string{"--metrics", "--slots"}

// eachInParallel is lab.Each with parallel subtests.
func eachInParallel(t *testing.T, wanted func(lab.Release) bool, test func(*testing.T, lab.Release)) {
	t.Parallel()
	lab.Each(t, wanted, func(t *testing.T, r lab.Release) {
		t.Parallel()
		test(t, r)
	})
}

func anyRelease(lab.Release) bool { return true }

// llamaEnds are the builds at the ends of each generation, for what does not differ in between.
func llamaEnds(r lab.Release) bool { return olderLlama(r) || r == lab.NewestLlama }

// olderLlama are builds that answer only between batches.
func olderLlama(r lab.Release) bool { return r == lab.OldestLlama || r == lab.Llama9222 }

// Sleep and router mode are in the builds after 7327.
func recentLlama(r lab.Release) bool { return r.Build() > 7327 }

// startLoaded starts any release with the model loaded, four slots, and room for long replies.
func startLoaded(t testing.TB, r lab.Release, model lab.Model, uid int, llamaArgs ...string) *lab.Server {
	t.Helper()
	if !r.IsOllama() {
		return lab.StartLlama(t, lab.Options{Release: r, Model: model, UID: uid, Args: slices.Concat([]string{"-np", "4", "-c", "32768"}, bothSources, llamaArgs)})
	}
	server := lab.StartOllama(t, lab.Options{Release: r, UID: uid, Env: []string{"OLLAMA_NUM_PARALLEL=4", "OLLAMA_KEEP_ALIVE=1h"}})
	server.Create(t, "lab", model, "num_ctx 8192")
	server.Generate(t, lab.Request{Tokens: 1}).Wait(t)
	return server
}

// brisk makes enough tokens in a round, on one slow core, that one more or less is no error.
var brisk = lab.Model{Width: 1024, Layers: 3}

// endless is more tokens than lab.Small makes before a test's patience ends.
const endless = 100_000

// only is the one entry of a snapshot.
func only(t testing.TB, snapshot monitor.Snapshot) monitor.Server {
	t.Helper()
	if len(snapshot.Servers) != 1 {
		t.Fatalf("%d entries, want one", len(snapshot.Servers))
	}
	return snapshot.Servers[0]
}

// at is the first entry with that URL, or an empty one.
func at(snapshot monitor.Snapshot, url string) monitor.Server {
	for _, s := range snapshot.Servers {
		if value(s.URL) == url {
			return s
		}
	}
	return monitor.Server{}
}

// value is zero for a figure that is unknown.
func value[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}

func generating(s monitor.Server) bool { return s.State == monitor.Busy && value(s.DecodeTokS) > 0 }

func noteWith(s monitor.Server, text string) bool {
	return slices.ContainsFunc(s.Notes, func(n sample.Note) bool { return strings.Contains(n.Message, text) })
}

// settled waits until the server is shown idle twice, so that all its work is booked.
func settled(t testing.TB, w *lab.Watch) monitor.Server {
	t.Helper()
	w.Fresh(t)
	w.UntilState(t, monitor.Idle)
	return w.UntilState(t, monitor.Idle)
}

// spy passes requests on, and keeps them.
type spy struct {
	URL string

	mu       sync.Mutex
	requests []*http.Request
}

func newSpy(t *testing.T, next http.Handler) *spy {
	s := new(spy)
	s.URL = lab.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.requests = append(s.requests, r.Clone(t.Context()))
		s.mu.Unlock()
		next.ServeHTTP(w, r)
	}))
	return s
}

// distant makes a server look like one on another host: none of its processes is behind the port.
func distant(t *testing.T, server *lab.Server) *spy {
	t.Helper()
	target, err := url.Parse(server.URL)
	lab.Check(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = &http.Transport{DisableKeepAlives: true}
	proxy.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	return newSpy(t, proxy)
}

func (s *spy) count(matches func(*http.Request) bool) (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.requests {
		if matches(r) {
			n++
		}
	}
	return n
}

func (s *spy) asked(paths ...string) int {
	return s.count(func(r *http.Request) bool { return slices.Contains(paths, r.URL.Path) })
}
