package live

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"llmtop/internal/monitor"
	"llmtop/internal/monitor/requests"
	"llmtop/test/lab"
)

// evidence is what a server gives llmtop besides its slots.
type evidence string

const (
	withLog     evidence = "log"
	withMetrics evidence = "metrics"
	withNeither evidence = "neither"
)

// traffic is what some callers ask for, one request after another. Every other reply is streamed.
type traffic struct {
	users, requests int
	least, most     int
	// cancel has callers give up on each streamed reply, halfway.
	cancel bool
}

// Each prompt has this many words, and a token before them.
const promptWords = 12

// run is a real server with some traffic behind it, and what llmtop made of that.
type run struct {
	server *lab.Server
	watch  *lab.Watch
	// first is the snapshot before the traffic, and last the entry after it.
	first int
	last  monitor.Server
	// received has each reply's tokens, as its caller counted them.
	received []int
	// logged is the length of the log before the traffic.
	logged int
}

func startWith(t testing.TB, r lab.Release, model lab.Model, from evidence, load traffic) *lab.Server {
	t.Helper()
	o := lab.Options{Release: r, Model: model, NoLog: from != withLog}
	if r.IsOllama() {
		o.Env = []string{"OLLAMA_KEEP_ALIVE=1h"}
		if load.cancel {
			// When a caller leaves in mid-stream, Ollama can block for good in sending it a token, and never free that slot.
			o.Env = append(o.Env, "OLLAMA_NUM_PARALLEL=12")
		}
		server := lab.StartOllama(t, o)
		server.Create(t, "lab", model)
		server.Generate(t, lab.Request{Tokens: 1}).Wait(t)
		return server
	}
	o.Args = append(flagsFor(r, from), "-c", "8192")
	return lab.StartLlama(t, o)
}

// flagsFor are those with which llama-server gives that evidence.
func flagsFor(r lab.Release, from evidence) (flags []string) {
	if r == lab.OldestLlama { // later builds have these by default
		flags = append(flags, "--slots", "-np", "4")
	}
	if from == withMetrics {
		flags = append(flags, "--metrics")
	}
	return flags
}

// play watches a server while the traffic runs.
func play(t testing.TB, server *lab.Server, user *lab.User, load traffic) run {
	t.Helper()
	r := run{server: server, watch: user.Watch(t, server.URL)}
	r.watch.UntilState(t, monitor.Idle)
	r.first, r.logged = len(r.watch.Seen)-1, len(server.Log())
	streams := make([][]*lab.Stream, load.users)
	var callers sync.WaitGroup
	for caller := range load.users {
		callers.Go(func() { streams[caller] = load.send(t, server, uint64(caller)) })
	}
	callers.Wait()
	for _, stream := range slices.Concat(streams...) {
		r.received = append(r.received, stream.Count())
	}
	r.last = settled(t, r.watch)
	return r
}

func (load traffic) send(t testing.TB, server *lab.Server, caller uint64) (streams []*lab.Stream) {
	random := rand.New(rand.NewPCG(caller, 7))
	for i := range load.requests {
		request := lab.Request{Tokens: load.least + random.IntN(load.most-load.least+1), Prompt: lab.Prompt(promptWords, random.Uint64()), Whole: i%2 == 1}
		wanted := request.Tokens
		if load.cancel && !request.Whole {
			request.Tokens = 2000
		}
		stream := server.Generate(t, request)
		for !stream.Ended() && (stream.Count() < wanted || wanted == request.Tokens) && t.Context().Err() == nil {
			time.Sleep(time.Millisecond)
		}
		stream.Cancel()
		streams = append(streams, stream)
		time.Sleep(time.Duration(random.IntN(60)) * time.Millisecond)
	}
	return streams
}

var slotHeld = regexp.MustCompile(`stop processing: n_(?:tokens|past) = (\d+)`)

// generated is the truth. A server makes a few more tokens before it sees that a caller
// has gone, so there it is what each slot held, less the prompt that was sent.
func (r run) generated(load traffic) (tokens int) {
	if !load.cancel || r.server.Release == lab.Ollama24 {
		for _, n := range r.received {
			tokens += n
		}
		return tokens
	}
	for _, m := range slotHeld.FindAllStringSubmatch(r.server.Log()[r.logged:], -1) {
		held, _ := strconv.Atoi(m[1])
		tokens += held - promptWords
	}
	return tokens
}

// rated is the tokens that the rates stand for.
func (r run) rated(t testing.TB) (tokens float64) {
	seen := r.watch.Seen[r.first:]
	for i := 1; i < len(seen); i++ {
		tokens += value(only(t, seen[i]).DecodeTokS) * seen[i].Time.Sub(seen[i-1].Time).Seconds()
	}
	return tokens
}

func (r run) ended() (list []monitor.Request) {
	for _, snapshot := range r.watch.Seen {
		list = append(list, slices.DeleteFunc(slices.Clone(snapshot.Requests), func(r monitor.Request) bool { return !r.State.Ended() })...)
	}
	return list
}

// eachSource runs a test on each release with each kind of evidence that it can give.
func eachSource(t *testing.T, sources []evidence, test func(*testing.T, lab.Release, evidence)) {
	t.Parallel()
	lab.Each(t, anyRelease, func(t *testing.T, r lab.Release) {
		t.Parallel()
		for _, from := range sources {
			if from != withMetrics || !r.IsOllama() {
				t.Run(string(from), func(t *testing.T) {
					t.Parallel()
					test(t, r, from)
				})
			}
		}
	})
}

func TestShortRepliesAreAllCounted(t *testing.T) {
	eachSource(t, []evidence{withLog, withMetrics, withNeither}, func(t *testing.T, r lab.Release, from evidence) {
		if r == lab.Ollama24 {
			checkCountOfSegments(t, from)
			return
		}
		load, within := traffic{users: 3, requests: 12, least: 20, most: 120}, 0.0
		estimated := from == withNeither
		if estimated {
			load.users, load.requests, within = 1, 36, 0.05
		}
		run := play(t, startWith(t, r, lab.Tiny, from, load), lab.NewUser(t), load)
		got, want := value(run.last.GeneratedTokens), run.generated(load)
		marked := slices.Contains(run.last.Estimated, monitor.FigureGeneratedTokens)
		if marked && from == withMetrics { // older builds' counters can look as if a caller had cancelled
			estimated, within = true, 0.01
		}
		if !lab.Within(got, want, within) || marked != estimated {
			t.Errorf("generated_tokens is %d, the clients received %d; the estimates are %v", got, want, run.last.Estimated)
		}
		checkTotalsNeverFall(t, run.watch)
		streamed := func(s monitor.Snapshot) bool { return value(only(t, s).StreamTokS) > 0 }
		if !estimated && !slices.ContainsFunc(run.watch.Seen, streamed) {
			t.Error("no round has a stream's speed")
		}
		if from == withLog {
			checkRows(t, run)
		}
	})
}

// checkCountOfSegments is for Ollama 0.24, whose tokens are counted on its runner's connection.
func checkCountOfSegments(t *testing.T, from evidence) {
	t.Helper()
	load := traffic{users: 1, requests: 16, least: 20, most: 120}
	// The tiny model can make ten tokens before Ollama next gets a core, and TCP then sends several in one segment.
	server := startWith(t, lab.Ollama24, brisk, from, load)
	before := runnerPeers(t, server)
	run := play(t, server, lab.NewUser(t), load)
	checkTotalsNeverFall(t, run.watch)

	// Ollama closes the connection if it reads a reply's last token before the runner has ended the stream.
	kept := slices.Equal(before, runnerPeers(t, server))
	if !kept && run.last.GeneratedTokens == nil && noteWith(run.last, "update Ollama") {
		return
	}
	within := 0.05
	if !kept {
		within += 0.1 // a larger loss makes the total unknown
	}
	got, want := value(run.last.GeneratedTokens), run.generated(load)
	if !lab.Within(got, want, within) || !slices.Contains(run.last.Estimated, monitor.FigureGeneratedTokens) {
		t.Errorf("generated_tokens is %d, the clients received %d; the estimates are %v; connection kept: %v", got, want, run.last.Estimated, kept)
	}
}

// runnerPeers are the ports from which Ollama is connected to its runner.
func runnerPeers(t *testing.T, server *lab.Server) (ports []uint32) {
	t.Helper()
	for _, runner := range server.Children() {
		connections, err := (&process.Process{Pid: int32(runner)}).Connections()
		lab.Check(t, err)
		for _, c := range connections {
			if c.Status == "ESTABLISHED" {
				ports = append(ports, c.Raddr.Port)
			}
		}
	}
	slices.Sort(ports)
	return ports
}

func checkRows(t *testing.T, run run) {
	t.Helper()
	var counts []int
	isCount := func(f monitor.Figure) bool { return strings.HasSuffix(string(f), "_tokens") }
	for _, r := range run.ended() {
		counts = append(counts, int(value(r.GenTokens)))
		if r.State != requests.Done || value(r.PromptTokens) != promptWords+1 || r.TTFTMs == nil || slices.ContainsFunc(r.Estimated, isCount) {
			t.Errorf("a request is %s after a prompt of %d, with the estimates %v", r.State, value(r.PromptTokens), r.Estimated)
		}
	}
	if !slices.Equal(slices.Sorted(slices.Values(counts)), slices.Sorted(slices.Values(run.received))) {
		t.Errorf("the rows have %v tokens, the clients received %v", counts, run.received)
	}
}

func TestCancelledRepliesKeepTheirTokens(t *testing.T) {
	eachSource(t, []evidence{withLog, withMetrics}, func(t *testing.T, r lab.Release, from evidence) {
		load := traffic{users: 1, requests: 24, least: 20, most: 120, cancel: true}
		run := play(t, startWith(t, r, lab.Tiny, from, load), lab.NewUser(t), load)
		if r == lab.Ollama24 { // whose runner's count of a cancelled reply goes with its socket
			if run.last.GeneratedTokens != nil || !noteWith(run.last, "update Ollama") {
				t.Errorf("generated_tokens is %d, with the notes %v", value(run.last.GeneratedTokens), run.last.Notes)
			}
			return
		}
		within := 0.1 // older builds leave cancelled requests out of their counters
		if from == withLog {
			within = 0.01
		}
		if got, want := value(run.last.GeneratedTokens), run.generated(load); !lab.Within(got, want, within) {
			t.Errorf("generated_tokens is %d, the server made %d", got, want)
		}
		if rows := run.ended(); from == withLog && len(rows) != load.requests {
			t.Errorf("%d rows for %d requests", len(rows), load.requests)
		}
	})
}

// class ends the name of a figure, and so picks its target in `make ratios`: exact, or an estimate for one user or several.
func class(r lab.Release, from evidence, load traffic) string {
	exact := from == withLog || from == withMetrics && !load.cancel
	switch {
	case exact && r != lab.Ollama24:
		return ""
	case load.users == 1:
		return "-one"
	}
	return "-several"
}

// BenchmarkAccuracy gives llmtop's total and mean rate as ratios to the truth.
func BenchmarkAccuracy(b *testing.B) {
	loads := []struct {
		name string
		traffic
	}{
		{"short", traffic{users: 1, requests: 30, least: 20, most: 120}},
		{"cancelled", traffic{users: 1, requests: 30, least: 20, most: 120, cancel: true}},
		{"three", traffic{users: 3, requests: 4, least: 200, most: 400}},
	}
	for _, r := range lab.Installed(b) {
		for _, from := range []evidence{withLog, withMetrics, withNeither} {
			for _, load := range loads {
				if from == withMetrics && r.IsOllama() {
					continue
				}
				b.Run(fmt.Sprint(r, "/", from, "/", load.name), func(b *testing.B) {
					user := lab.NewUser(b)
					user.Binary = lab.PlainBinary(b)
					run := play(b, startWith(b, r, brisk, from, load.traffic), user, load.traffic)
					truth := float64(run.generated(load.traffic))
					b.ReportMetric(0, "ns/op")
					if run.last.GeneratedTokens == nil && r == lab.Ollama24 && load.cancel {
						return // it is unknown, as it should be
					}
					b.ReportMetric(float64(value(run.last.GeneratedTokens))/truth, "total"+class(r, from, load.traffic))
					b.ReportMetric(run.rated(b)/truth, "rate"+class(r, from, load.traffic))
				})
			}
		}
	}
}
