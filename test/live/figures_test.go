package live

import (
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/shirou/gopsutil/v4/mem"
	"github.com/shirou/gopsutil/v4/process"

	"llmtop/internal/monitor"
	"llmtop/test/lab"
)

type timings struct {
	Tokens    int64   `json:"prompt_n"`
	PerSecond float64 `json:"prompt_per_second"`
}

// promptTimings sends a prompt, and returns the server's own account of it.
func promptTimings(t *testing.T, server *lab.Server, prompt string) timings {
	t.Helper()
	_, body := server.Post(t, "/completion", fmt.Sprintf(`{"prompt":%q,"n_predict":1}`, prompt))
	var reply struct{ Timings timings }
	lab.Check(t, json.Unmarshal([]byte(body), &reply))
	return reply.Timings
}

func TestPromptSpeedIsTheServersOwnAndLeavesOutTheCache(t *testing.T) {
	eachInParallel(t, llamaEnds, func(t *testing.T, r lab.Release) {
		server := lab.StartLlama(t, lab.Options{Release: r, Model: lab.Small, Args: append([]string{"-np", "1"}, bothSources...)})
		w := lab.NewUser(t).Watch(t, server.URL)
		if s := w.UntilState(t, monitor.Idle); s.PromptTokS != nil {
			t.Errorf("prompt_tok_s is %v before any prompt", *s.PromptTokS)
		}
		cold := promptTimings(t, server, lab.Prompt(200, 1))
		s := w.UntilServer(t, "a prompt speed", func(s monitor.Server) bool { return s.PromptTokS != nil })
		if !lab.Within(*s.PromptTokS, cold.PerSecond, 0.02) {
			t.Errorf("prompt_tok_s is %.1f, the server says %.1f", *s.PromptTokS, cold.PerSecond)
		}
		warm := promptTimings(t, server, lab.Prompt(220, 1))
		if warm.Tokens > 30 {
			t.Fatalf("the server computed %d tokens of a prompt that it had cached", warm.Tokens)
		}
		s = settled(t, w)
		if got, want := value(s.PromptTokens), cold.Tokens+warm.Tokens; got != want || s.PromptTokS != nil {
			t.Errorf("prompt_tokens is %d, want %d; prompt_tok_s is %v when idle", got, want, s.PromptTokS)
		}
	})
}

func TestSlotsAndQueue(t *testing.T) {
	eachInParallel(t, llamaEnds, func(t *testing.T, r lab.Release) {
		server := lab.StartLlama(t, lab.Options{Release: r, Model: lab.Small, Args: append([]string{"-np", "2", "-c", "16384", "--threads-http", "16"}, bothSources...)})
		w := lab.NewUser(t).Watch(t, server.URL)
		for range 5 {
			server.Generate(t, lab.Request{Tokens: endless})
		}
		w.UntilServer(t, "a queue of three", func(s monitor.Server) bool { return value(s.Queued) == 3 && generating(s) })
		s := w.UntilServer(t, "two slots that decode", func(s monitor.Server) bool {
			return len(s.Slots) == 2 && value(s.Slots[0].DecodeTokS) > 0 && value(s.Slots[1].DecodeTokS) > 0
		})
		if value(s.SlotsBusy) != 2 || value(s.SlotsTotal) != 2 || value(s.ContextTokens) != 8192 {
			t.Errorf("%d of %d slots with a context of %d, want 2 of 2 with 8192", value(s.SlotsBusy), value(s.SlotsTotal), value(s.ContextTokens))
		}
		// A step gives each slot one token. A slot's speed is that of the last reading, and the server's
		// that of the round, which holds two readings where one came late.
		w.UntilServer(t, "each slot, and a stream, to make half of the tokens", func(s monitor.Server) bool {
			makesHalf := func(slot monitor.Slot) bool {
				return slot.Phase == monitor.PhaseDecode && lab.Within(2*value(slot.DecodeTokS), value(s.DecodeTokS), 0.02)
			}
			streamMakesHalf := lab.Within(2*value(s.StreamTokS), value(s.DecodeTokS), 0.02)
			return generating(s) && streamMakesHalf && len(s.Slots) == 2 && makesHalf(s.Slots[0]) && makesHalf(s.Slots[1])
		})
	})
}

func TestSpeculativeTokensAreAllCounted(t *testing.T) {
	t.Parallel()
	server := lab.StartLlama(t, lab.Options{Args: []string{"--metrics", "-c", "4096", "--temp", "0", "--spec-type", "ngram-mod"}})
	w := lab.NewUser(t).Watch(t, server.URL)
	w.UntilState(t, monitor.Idle)
	// The second reply repeats the first, so its drafts are accepted.
	total := server.Generate(t, lab.Request{Tokens: 200}).Wait(t) + server.Generate(t, lab.Request{Tokens: 400}).Wait(t)
	if got := value(settled(t, w).GeneratedTokens); !lab.Within(got, total, 0.01) || !strings.Contains(server.Log(), "draft acceptance") {
		t.Errorf("generated_tokens is %d, the clients received %d; or nothing was drafted", got, total)
	}
}

func TestMemoryAndCPUAreThoseOfTheProcessTree(t *testing.T) {
	eachInParallel(t, func(r lab.Release) bool { return r == lab.Llama9222 || r == lab.Ollama24 }, func(t *testing.T, r lab.Release) {
		server := startLoaded(t, r, lab.Small, 0)
		server.Generate(t, lab.Request{Tokens: endless}).WaitFor(t, 10)
		w := watchFast(t, server.URL)
		w.UntilServer(t, "tokens", generating)

		used := func() (cpu float64, resident int64) {
			for _, pid := range append(server.Children(), server.PID) {
				memory, err := (&process.Process{Pid: int32(pid)}).MemoryInfo()
				lab.Check(t, err)
				cpu, resident = cpu+lab.CPUTime(t, pid).Seconds(), resident+int64(memory.RSS)
			}
			return cpu, resident
		}
		// A snapshot's reading is taken some time between two of ours, so the kernel's count is known within bounds.
		bracket := func() (before, after float64, index int) {
			before, _ = used()
			w.Fresh(t)
			w.Next(t)
			after, _ = used()
			return before, after, len(w.Seen) - 1
		}
		earliestStart, latestStart, first := bracket()
		for range 16 {
			w.Next(t)
		}
		earliestEnd, latestEnd, end := bracket()
		var seconds float64
		for i := first + 1; i <= end; i++ {
			seconds += value(only(t, w.Seen[i]).CPUPercent) / 100 * w.Seen[i].Time.Sub(w.Seen[i-1].Time).Seconds()
		}
		least, most := earliestEnd-latestStart, latestEnd-earliestStart
		if seconds < 0.8*least || seconds > 1.2*most {
			t.Errorf("cpu_percent adds up to %.2f s, the kernel counted from %.2f to %.2f", seconds, least, most)
		}
		last := w.Seen[end]
		_, resident := used()
		if got := value(only(t, last).MemoryBytes); !lab.Within(got, resident, 0.1) {
			t.Errorf("memory_bytes is %d, the kernel says %d", got, resident)
		}

		ram, err := mem.VirtualMemory()
		lab.Check(t, err)
		host := last.Hosts[0]
		if value(host.MemoryTotalBytes) != int64(ram.Total) || value(host.MemoryUsedBytes) <= 0 || host.SwapTotalBytes == nil {
			t.Errorf("the host uses %d of %d bytes; it has %d", value(host.MemoryUsedBytes), value(host.MemoryTotalBytes), ram.Total)
		}
		if got := value(host.CPUPercent); got <= 0 || got > 100 {
			t.Errorf("a host with %d cores and a busy server is at %.1f%%", runtime.NumCPU(), got)
		}
	})
}
