package live

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"llmtop/internal/engines"
	"llmtop/internal/engines/all"
	"llmtop/internal/monitor"
	"llmtop/internal/sample"
	"llmtop/test/lab"
)

func recording(t *testing.T, r lab.Release) (rounds []round) {
	t.Helper()
	f, err := os.Open(recordingPath(r))
	lab.Check(t, err)
	defer f.Close()
	unpacked, err := gzip.NewReader(f)
	lab.Check(t, err)
	lab.Check(t, json.NewDecoder(unpacked).Decode(&rounds))
	replies := map[string]reply{}
	for i := range rounds {
		maps.Copy(replies, rounds[i].Replies)
		rounds[i].Replies = maps.Clone(replies)
	}
	return rounds
}

// replay serves the rounds in turn to the engine that recognises them, less the
// endpoint that is off, and returns the monitor's entry for each.
func replay(t *testing.T, rounds []round, off string) (entries []monitor.Server) {
	t.Helper()
	var current atomic.Pointer[round]
	current.Store(&rounds[0])
	client := engines.NewClient(engines.Endpoint{URL: lab.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		got, recorded := current.Load().Replies[r.URL.Path]
		switch {
		case r.URL.Path == off:
			w.WriteHeader(http.StatusNotImplemented)
		case !recorded:
			http.NotFound(w, r)
		default:
			for name, v := range got.Header {
				w.Header().Set(name, v)
			}
			w.WriteHeader(got.Status)
			fmt.Fprint(w, got.Body)
		}
	}))})
	engine := recognise(t, client)
	watcher := engine.Watch(client)

	var m monitor.Monitor
	m.Apply(sample.Sample{Server: "s", Found: &sample.Found{Engine: engine.Name()}})
	for i, now := range rounds {
		current.Store(&rounds[i])
		status, err := watcher.Status(t.Context())
		lab.Check(t, err)
		m.Apply(sample.Sample{Server: "s", Mono: now.At, Status: &status})
		if model := status.Models[0]; model.Metered {
			activity, err := watcher.Activity(t.Context(), model.Name)
			lab.Check(t, err)
			m.Apply(sample.Sample{Server: "s", Mono: now.At, Activity: &activity})
		}
		m.Apply(sample.Sample{Mono: now.At, Tick: &sample.Tick{}})
		entries = append(entries, only(t, m.Tick(time.Time{})))
	}
	return entries
}

func recognise(t *testing.T, client *engines.Client) engines.Engine {
	t.Helper()
	for _, engine := range all.Engines() {
		if is, _ := engine.Recognise(t.Context(), client); is {
			return engine
		}
	}
	t.Fatal("no engine recognises it")
	return nil
}

// With -record, the recordings are first made anew.
func TestRecordedRepliesGiveTheClientsFigures(t *testing.T) {
	for _, r := range lab.Releases {
		t.Run(string(r), func(t *testing.T) {
			if *rerecord {
				record(t, r)
			}
			rounds := recording(t, r)
			if r.IsOllama() {
				s := replay(t, rounds, "")[0]
				if value(s.Engine) != "ollama" || !strings.HasPrefix(value(s.Model), "lab") || value(s.ContextTokens) != 8192 || value(s.Quant) != "Q8_0" || s.DecodeTokS != nil {
					t.Errorf("%s with %s in %s, a context of %d, at %v tok/s", value(s.Engine), value(s.Model), value(s.Quant), value(s.ContextTokens), s.DecodeTokS)
				}
				return
			}
			for name, off := range map[string]string{"both": "", "slots": "/metrics", "metrics": "/slots"} {
				t.Run(name, func(t *testing.T) {
					entries := replay(t, rounds, off)
					if s := entries[0]; value(s.Engine) != "llama-server" || value(s.Model) != brisk.Name() || value(s.SlotsTotal) != 4 {
						t.Errorf("%s with %s and %d slots", value(s.Engine), value(s.Model), value(s.SlotsTotal))
					}
					checkRecordedRates(t, rounds, entries, off)
					checkRecordedTotals(t, rounds, entries, off)
				})
			}
		})
	}
}

// corrected is how many tokens a scene may be off for the sake of the one before. With slots alone, the
// length of the mix's last short reply is a guess until the next request's id shows it.
func corrected(scene, off string) (tokens int) {
	if scene == "reused" && off == "/metrics" {
		return mixedReply
	}
	return 0
}

func checkRecordedRates(t *testing.T, rounds []round, entries []monitor.Server, off string) {
	t.Helper()
	steady := map[string]int{}
	for i := 1; i < len(rounds); i++ {
		before, now, got := rounds[i-1], rounds[i], value(entries[i].DecodeTokS)
		seconds := (now.At - before.At).Seconds()
		want := float64(now.Received-before.Received) / seconds
		// Either source alone only estimates short requests beside a long one. Each client can be a token behind at either end.
		exact := now.Scene != "mix" || off == ""
		slack := 0.05*want + float64(max(before.Streams, now.Streams, 1)+1)/seconds
		slack += float64(corrected(now.Scene, off)) / seconds
		if !exact && slices.Contains(entries[i].Estimated, monitor.FigureDecodeTokS) {
			slack += 0.6 * want
		}
		if got > want+slack || exact && got < want-slack {
			t.Errorf("%s, round %d: %.1f tok/s, the clients got %.1f", now.Scene, i, got, want)
		}
		if before.Streams > 0 && now.Streams > 0 {
			steady[now.Scene]++
			if !generating(entries[i]) {
				t.Errorf("%s, round %d: %s at %.1f tok/s in the middle of a reply", now.Scene, i, entries[i].State, got)
			}
		}
	}
	if steady["one"] < 2 || steady["four"] < 2 {
		t.Errorf("the recorded replies are too short: they fill %v rounds", steady)
	}
}

func checkRecordedTotals(t *testing.T, rounds []round, entries []monitor.Server, off string) {
	t.Helper()
	for from, to := 0, 1; to < len(rounds); to++ {
		scene := rounds[to].Scene
		if to+1 < len(rounds) && rounds[to+1].Scene == scene {
			continue
		}
		got, want := value(entries[to].GeneratedTokens)-value(entries[from].GeneratedTokens), rounds[to].Received-rounds[from].Received
		// Slots alone estimate short requests. A server makes a few more tokens before it sees that a client has gone.
		within := 0.01
		switch {
		case scene == "mix" && off == "/metrics" && slices.Contains(entries[to].Estimated, monitor.FigureGeneratedTokens):
			within = 0.25
		case scene == "cancelled":
			within = 0.03
		}
		within += float64(corrected(scene, off)) / float64(max(1, want))
		if !lab.Within(got, want, within) {
			t.Errorf("%s: generated %d tokens, the clients received %d", scene, got, want)
		}
		from = to
	}
}
