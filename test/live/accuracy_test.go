package live

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"testing"
	"time"

	"llmtop/internal/monitor"
	"llmtop/test/lab"
)

// replies are streams that run together.
type replies []*lab.Stream

// rate is the tokens per second that the clients received between two moments.
func (r replies) rate(from, to time.Time) float64 {
	tokens := 0
	for _, stream := range r {
		tokens += stream.CountAt(to) - stream.CountAt(from)
	}
	return float64(tokens) / to.Sub(from).Seconds()
}

// span is the time in which all the streams were generating.
func (r replies) span() (from, to time.Time) {
	for i, stream := range r {
		arrivals := stream.Arrivals()
		if arrivals[0].After(from) {
			from = arrivals[0]
		}
		if last := arrivals[len(arrivals)-1]; i == 0 || last.Before(to) {
			to = last
		}
	}
	return from, to
}

const (
	pace = 1250 * time.Millisecond
	// lag is how long a round waits for its readings.
	lag = 500 * time.Millisecond
)

// bounds are the clients' least and greatest rates over a window that slides from `from` to `to`.
func (r replies) bounds(from, to time.Time, window time.Duration) (least, most float64) {
	least = math.Inf(1)
	for ; !from.Add(window).After(to); from = from.Add(10 * time.Millisecond) {
		rate := r.rate(from, from.Add(window))
		least, most = min(least, rate), max(most, rate)
	}
	return least, most
}

// watchReplies runs that many replies at once, each to its own end, and long
// enough to fill four whole rounds. It returns the snapshots from before their
// start to after their end, and the indexes of those that they filled.
func watchReplies(t testing.TB, server *lab.Server, w *lab.Watch, streams int) (all replies, seen []monitor.Snapshot, filled []int) {
	t.Helper()
	run := func(tokens int) replies {
		all := make(replies, streams)
		for i := range all {
			all[i] = server.Generate(t, lab.Request{Tokens: tokens, Prompt: lab.Prompt(4, uint64(tokens+i))})
		}
		for _, stream := range all {
			stream.Wait(t)
		}
		return all
	}
	began := time.Now()
	run(24)
	for tokens := int(24 * 6 / time.Since(began).Seconds()); len(filled) < 4; tokens *= 2 {
		settled(t, w)
		first := len(w.Seen) - 1
		all = run(max(tokens, 24))
		settled(t, w)
		seen, filled = w.Seen[first:], nil
		from, to := all.span()
		for i := 1; i < len(seen); i++ {
			if seen[i-1].Time.Add(-lag).After(from) && seen[i].Time.Before(to) {
				filled = append(filled, i)
			}
		}
	}
	return all, seen, filled
}

// checkSpeed compares llmtop's tok/s with the clients', for one reply and for four at once.
func checkSpeed(t *testing.T, server *lab.Server, w *lab.Watch) {
	t.Helper()
	for _, streams := range []int{1, 4} {
		matches := func() bool {
			all, seen, filled := watchReplies(t, server, w, streams)
			checkNoGapOrSpike(t, all, seen, filled)
			return speedMatches(t, all, seen, filled)
		}
		// The clients' own count is off if they are kept waiting for a core; a fault shows twice.
		if first := matches(); !first && !matches() {
			t.Errorf("%d streams: not within 5%% of the clients", streams)
		}
	}
}

func speedMatches(t *testing.T, all replies, seen []monitor.Snapshot, filled []int) bool {
	t.Helper()
	began, _ := all.span()
	// A slow answer is shown a round late, and a busy machine changes speed in that time.
	matches := func(got float64, from, to time.Time) bool {
		earliest := slices.MaxFunc([]time.Time{began, from.Add(-pace)}, time.Time.Compare)
		least, most := all.bounds(earliest, to, to.Sub(from))
		return got >= 0.95*least && got <= 1.05*most
	}
	var rounds []string
	strays := 0
	for _, i := range filled {
		got, from, to := value(only(t, seen[i]).DecodeTokS), seen[i-1].Time, seen[i].Time
		rounds = append(rounds, fmt.Sprintf("%.1f/%.1f", got, all.rate(from, to)))
		if !matches(got, from, to) {
			strays++
		}
	}
	mean, from, to := meanSpeed(t, seen, filled)
	t.Logf("%d streams: off by %+.1f%%, %d rounds stray; shown/counted tok/s: %v", len(all), 100*(mean/all.rate(from, to)-1), strays, rounds)
	return matches(mean, from, to) && strays <= len(filled)/4
}

// meanSpeed is what llmtop showed over the filled rounds.
func meanSpeed(t testing.TB, seen []monitor.Snapshot, filled []int) (mean float64, from, to time.Time) {
	t.Helper()
	var tokens float64
	for _, i := range filled {
		tokens += value(only(t, seen[i]).DecodeTokS) * seen[i].Time.Sub(seen[i-1].Time).Seconds()
	}
	from, to = seen[filled[0]-1].Time, seen[filled[len(filled)-1]].Time
	return tokens / to.Sub(from).Seconds(), from, to
}

func checkNoGapOrSpike(t *testing.T, all replies, seen []monitor.Snapshot, filled []int) {
	t.Helper()
	_, end := all.span()
	for _, i := range filled {
		s := only(t, seen[i])
		// A slot is free before its last token has reached the client.
		ending := end.Sub(seen[i].Time) < lag
		if s.State != monitor.Busy || s.DecodeTokS != nil && *s.DecodeTokS == 0 || !ending && s.SlotsBusy != nil && *s.SlotsBusy != int64(len(all)) {
			t.Errorf("in the middle of %d replies: %s at %.1f tok/s, with %d busy slots", len(all), s.State, value(s.DecodeTokS), value(s.SlotsBusy))
		}
	}
	_, peak := all.bounds(seen[0].Time, seen[len(seen)-1].Time, lag)
	for _, snapshot := range seen {
		if got := value(only(t, snapshot).DecodeTokS); got < 0 || got > 1.1*peak {
			t.Errorf("%d streams: shows %.1f tok/s, but the clients never got more than %.1f", len(all), got, peak)
		}
	}
	if last := only(t, seen[len(seen)-1]); last.DecodeTokS == nil || *last.DecodeTokS != 0 {
		t.Errorf("%d streams: an idle server's speed is not 0", len(all))
	}
}

// It is not parallel to other tests, which would leave its servers too little of a core.
func TestSpeedIsWhatClientsCount(t *testing.T) {
	lab.Each(t, anyRelease, func(t *testing.T, r lab.Release) {
		t.Parallel()
		server := startLoaded(t, r, brisk, 0)
		checkSpeed(t, server, lab.NewUser(t).Watch(t, server.URL))
	})
}

// BenchmarkAccuracy gives llmtop's tok/s as a ratio to the clients', with no allowance for timing.
func BenchmarkAccuracy(b *testing.B) {
	for _, r := range lab.Installed(b) {
		b.Run(string(r), func(b *testing.B) {
			server, user := startLoaded(b, r, brisk, 0), lab.NewUser(b)
			user.Binary = lab.PlainBinary(b)
			w := user.Watch(b, server.URL)
			for _, streams := range []int{1, 4} {
				all, seen, filled := watchReplies(b, server, w, streams)
				mean, from, to := meanSpeed(b, seen, filled)
				b.ReportMetric(mean/all.rate(from, to), fmt.Sprint("ratio-", streams))
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

// llama-server answers between batches, which take this long for a large model on a CPU.
func TestSlowAnswersLeaveNoGap(t *testing.T) {
	t.Parallel()
	mock := lab.MockLlama("slow")
	w := lab.NewUser(t).Watch(t, lab.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/metrics" || r.URL.Path == "/slots" {
			time.Sleep(250 * time.Millisecond)
		}
		mock.ServeHTTP(w, r)
	})))
	w.UntilServer(t, "tokens", generating)
	for round := range 12 {
		if s := only(t, w.Next(t)); !generating(s) {
			t.Errorf("round %d: %s at %.1f tok/s: %v", round, s.State, value(s.DecodeTokS), s.Notes)
		}
	}
}

func TestEitherSourceAloneGivesTheSpeed(t *testing.T) {
	for source, flags := range map[string][]string{"slots": {"--slots"}, "metrics": {"--metrics", "--no-slots"}} {
		t.Run(source, func(t *testing.T) {
			eachInParallel(t, llamaEnds, func(t *testing.T, r lab.Release) {
				server := lab.StartLlama(t, lab.Options{Release: r, Model: brisk, Args: append([]string{"-np", "4", "-c", "32768"}, flags...)})
				w := lab.NewUser(t).Watch(t, server.URL)
				checkSpeed(t, server, w)
				missing := map[string]string{"slots": "--metrics", "metrics": "--slots"}[source]
				if s := only(t, w.Next(t)); !noteWith(s, missing) {
					t.Errorf("no note suggests %s: %v", missing, s.Notes)
				}
			})
		})
	}
}

func TestNeitherSourceGivesUnknownNotZero(t *testing.T) {
	eachInParallel(t, llamaEnds, func(t *testing.T, r lab.Release) {
		server := lab.StartLlama(t, lab.Options{Release: r, Model: lab.Small, Args: []string{"--no-slots"}})
		server.Generate(t, lab.Request{Tokens: endless}).WaitFor(t, 1)
		w := lab.NewUser(t).Watch(t, server.URL)
		w.UntilServer(t, "a note on the flags", func(s monitor.Server) bool { return noteWith(s, "--metrics") })
		s := only(t, w.Next(t))
		if s.DecodeTokS != nil || s.GeneratedTokens != nil || s.Queued != nil || s.State == monitor.Idle || s.State == monitor.Down {
			t.Errorf("a working server that shows nothing is %s, or has figures", s.State)
		}
		if value(s.Model) != lab.Small.Name() || value(s.MemoryBytes) == 0 {
			t.Errorf("its model (%q) and memory (%d) can still be known", value(s.Model), value(s.MemoryBytes))
		}
	})
}

func TestTotalsHoldOverLongAndShortRequests(t *testing.T) {
	eachInParallel(t, anyLlama, func(t *testing.T, r lab.Release) {
		server := startLoaded(t, r, brisk, 0)
		server.Generate(t, lab.Request{Tokens: 30}).Wait(t) // before the watch, so not its to count
		w := lab.NewUser(t).Watch(t, server.URL)
		w.UntilState(t, monitor.Idle)

		total := 0
		long := server.Generate(t, lab.Request{Tokens: 100})
		for i, began := 0, time.Now(); time.Since(began) < 7*time.Second; i++ {
			total += server.Generate(t, lab.Request{Tokens: 1 + i%5, Prompt: lab.Prompt(3, uint64(i)), Whole: i%2 == 0}).Wait(t)
			if long.Ended() {
				total += long.Wait(t)
				long = server.Generate(t, lab.Request{Tokens: 100})
			}
		}
		total += long.Wait(t)
		if got := value(settled(t, w).GeneratedTokens); !lab.Within(got, total, 0.01) {
			t.Errorf("generated_tokens is %d, the clients received %d", got, total)
		}
		checkTotalsNeverFall(t, w)
	})
}

func checkTotalsNeverFall(t *testing.T, w *lab.Watch) {
	t.Helper()
	var generated, prompt []int64
	for _, snapshot := range w.Seen {
		s := only(t, snapshot)
		if s.GeneratedTokens != nil {
			generated = append(generated, *s.GeneratedTokens)
		}
		if s.PromptTokens != nil {
			prompt = append(prompt, *s.PromptTokens)
		}
	}
	if !slices.IsSorted(generated) || !slices.IsSorted(prompt) {
		t.Errorf("a total fell: generated %v, prompt %v", generated, prompt)
	}
}

func TestCancelledRequestKeepsItsTokens(t *testing.T) {
	eachInParallel(t, llamaEnds, func(t *testing.T, r lab.Release) {
		server := startLoaded(t, r, lab.Small, 0)
		w := lab.NewUser(t).Watch(t, server.URL)
		w.UntilState(t, monitor.Idle)
		stream := server.Generate(t, lab.Request{Tokens: endless})
		w.UntilServer(t, "tokens", generating)
		stream.WaitFor(t, stream.Count()+100)
		stream.Cancel()
		total := stream.Count()
		settled(t, w)
		total += server.Generate(t, lab.Request{Tokens: 40}).Wait(t)
		// The server makes a token or two more before it sees that the client has gone.
		if got := value(settled(t, w).GeneratedTokens); !lab.Within(got, total, 0.05) {
			t.Errorf("generated_tokens is %d, the clients received %d", got, total)
		}
	})
}
