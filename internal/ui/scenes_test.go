package ui

import (
	"fmt"
	"math"
	"time"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/monitor/ceiling"
	"llmtop/internal/monitor/requests"
	"llmtop/internal/sample"
)

// The scenes are snapshots of what the lab cannot run, such as a GPU, and of single cases.

const mib, gib = 1 << 20, 1 << 30

const interval = 1250 * time.Millisecond

var noon = time.Date(2026, 3, 4, 12, 0, 0, 0, time.UTC)

func at(round int) time.Time { return noon.Add(time.Duration(round) * interval) }

// streams is how many requests run in a round of the scenes.
func streams(round int) int64 {
	return [...]int64{1, 1, 2, 4, 4, 2, 0, 0, 1, 3, 3, 2}[round/9%12]
}

func machine() monitor.Host {
	return monitor.Host{Name: "box", CPUPercent: new(34.0), MemoryUsedBytes: new(int64(21 * gib)), MemoryTotalBytes: new(int64(64 * gib))}
}

// bareServer is llama-server with no flags, on a CPU.
func bareServer(round int) monitor.Server {
	n := streams(round)
	each := 0.0
	s := monitor.Server{
		ID: "box/8080", Name: "llama-server :8080", Host: "box", URL: new("http://127.0.0.1:8080"), Engine: new("llama-server"), Version: new("b9222"),
		State: monitor.Idle, Model: new("qwen3-32b"), Quant: new("Q4_K_M"), ModelBytes: new(int64(18 * gib)),
		SlotsBusy: &n, SlotsTotal: new(int64(4)), ContextTokens: new(int64(8192)), GeneratedTokens: new(int64(round * 60)),
		CPUPercent: new(float64(min(n, 1)) * 780), MemoryBytes: new(int64(19*gib + round*mib)), AnonymousBytes: new(int64(gib + round*mib)), MappedBytes: new(int64(18 * gib)),
		Notes: []sample.Note{{Code: "no_metrics", Message: "Start it with --metrics to see prompt speed and the queue."}},
	}
	if n > 0 {
		each = (40 - 2.5*float64(n)) * (1 + 0.03*math.Sin(float64(round)))
		s.State, s.StreamTokS = monitor.Busy, &each
	}
	s.DecodeTokS = new(each * float64(n))
	for id := range int64(4) {
		slot := monitor.Slot{ID: id, Phase: monitor.PhaseIdle, ContextTokens: s.ContextTokens}
		if id < n {
			slot.Phase, slot.DecodeTokS, slot.GeneratedTokens = monitor.PhaseDecode, &each, new(int64(round%40*30)+id*300)
		}
		s.Slots = append(s.Slots, slot)
	}
	return s
}

func bare(round int) *monitor.Snapshot {
	return &monitor.Snapshot{Time: at(round), Hosts: []monitor.Host{machine()}, Servers: []monitor.Server{bareServer(round)}}
}

// full has a GPU, a ceiling, more servers, a sweep and, in round 170, a kill.
func full(round int) *monitor.Snapshot {
	host := machine()
	host.GPUs = []monitor.GPU{{
		Name: "NVIDIA GeForce RTX 4090", BusyPercent: new(97 * float64(min(streams(round), 1))), BusPercent: new(80.0), MemoryUsedBytes: new(int64(22 * gib)), MemoryTotalBytes: new(int64(24 * gib)),
		PowerLimitWatts: new(450.0), Processes: []monitor.GPUProcess{
			{PID: 4100, Name: new("llama-server"), Bytes: new(int64(20 * gib)), ServerID: new("box/8080"), Model: new("qwen3-32b")},
			{PID: 977, Name: new("ComfyUI"), Bytes: new(int64(1200 * mib))}, {PID: 612, Name: new("Xorg"), Bytes: new(int64(400 * mib))},
		},
		PowerWatts: new(60 + 80*float64(streams(round))), TemperatureC: new(71.0), Bandwidth: &monitor.Bandwidth{GBs: 940, Source: sample.Measured, MeasuredAt: new(noon.Add(-72 * time.Hour))},
	}}
	s := bareServer(round)
	used := maybe.Or(s.StreamTokS, 0) / 44.7
	s.GPUs, s.GPUShare, s.GPUMemoryBytes, s.MemoryBytes = []int{0}, new(1.0), new(int64(20*gib)), new(int64(820*mib))
	s.Memory = []ceiling.Holding{{GPU: new(0), WeightsBytes: 18 * gib, KVBytes: 1500 * mib, BufferBytes: 548 * mib}}
	s.CeilingAllTokS = new(44.7 * float64(max(streams(round), 1)))
	s.AnonymousBytes, s.MappedBytes = new(int64(600*mib)), new(int64(220*mib))
	s.CeilingTokS, s.CeilingUsed, s.CeilingSource, s.BandwidthGBs, s.BandwidthUsedGBs = new(44.7), &used, new(sample.Measured), new(940.0), new(940*used)
	s.Queued, s.PromptTokens, s.CacheShare, s.Notes, s.Sweeping = new(int64(0)), new(int64(40112)), new(0.63), nil, round > 125 && round < 160
	if round%9 == 0 && streams(round) > 0 {
		s.PromptTokS = new(1500 + float64(round%7)*110)
	}
	if used > 0 {
		s.Verdict = &sample.Note{Code: "bandwidth_bound", Message: "Bound by memory bandwidth: a smaller quant would be faster."}
	}
	for i := range s.Slots {
		if s.Slots[i].GeneratedTokens != nil {
			s.Slots[i].HeldTokens = new(*s.Slots[i].GeneratedTokens + 2000)
		}
	}
	ollama := monitor.Server{
		ID: "box/ollama", Name: "ollama (docker)", Host: "box", Engine: new("ollama"), Container: new("ollama"), State: monitor.Idle,
		DecodeTokS: new(0.0), MemoryBytes: new(int64(100 * mib)), MemoryLimitBytes: new(int64(8 * gib)), Estimated: []monitor.Figure{"decode_tok_s"},
	}
	if round < 170 {
		ollama.Model, ollama.DecodeTokS, ollama.MemoryBytes = new("gemma3:12b"), new(12.5), new(int64(round)*48*mib)
	}
	down := monitor.Server{ID: "box/9000", Name: "10.0.0.7:9000", Host: "box", State: monitor.Down, Problem: new("connection refused")}
	snapshot := &monitor.Snapshot{Time: at(round), Hosts: []monitor.Host{host}, Servers: []monitor.Server{s, ollama, down}}
	snapshot.Requests = traffic(round)
	switch round {
	case 20:
		snapshot.Events = []monitor.Event{{
			ID: "load", Time: at(round), Kind: monitor.ModelLoaded, Host: "box", ServerID: &ollama.ID, Server: &ollama.Name,
			Message: "ollama (docker) loaded gemma3:12b", Summary: "loaded gemma3:12b",
		}}
	case 170:
		snapshot.Events = []monitor.Event{kill(at(round))}
	}
	return snapshot
}

// request is an ended one.
func request(n int, caller string, started time.Time) monitor.Request {
	return monitor.Request{
		ID: fmt.Sprint("box/8080#", n), ServerID: "box/8080", Model: new("qwen3-32b"), State: requests.Done, Caller: &monitor.Caller{Name: caller},
		Started: started, QueueMs: new(0.0), TTFTMs: new(400.0), TotalMs: new(6000.0), DecodeTokS: new(35.8),
		PromptTokens: new(int64(1200 + n)), CachedTokens: new(int64(1116)), GenTokens: new(int64(200)), ContextUsed: new(0.18),
	}
}

// traffic has a request that ends in every ninth round, and from round 200 on, one in each state.
func traffic(round int) []monitor.Request {
	var all []monitor.Request
	if round%9 == 8 {
		all = append(all, request(round, [...]string{"open-webui", "editor", "aider"}[round/9%3], at(round-5)))
	}
	if round < 200 {
		return all
	}
	replying, reading, waiting := request(1001, "10.0.0.7", at(190)), request(1002, "aider", at(194)), request(1003, "editor", at(200))
	replying.State, replying.Slot, replying.TotalMs = requests.Decode, new(int64(0)), nil
	reading.State, reading.TTFTMs, reading.TotalMs, reading.GenTokens = requests.Prompt, nil, nil, nil
	reading.PromptTokens, reading.PromptProgress, reading.SecondsLeft, reading.RecomputedSeconds = new(int64(31000)), new(0.39), new(30.0), new(12.0)
	reading.ContextUsed, reading.Estimated = new(0.65), []monitor.Figure{monitor.FigureSecondsLeft}
	reading.Notes = []sample.Note{{Message: "The start of its prompt changed, at about token 40."}}
	waiting = monitor.Request{ID: waiting.ID, ServerID: waiting.ServerID, Caller: waiting.Caller, Started: waiting.Started, State: requests.Queued}
	return append(all, replying, reading, waiting)
}

// changed is a scene with one change to its first server.
func changed(scene func(int) *monitor.Snapshot, change func(round int, s *monitor.Server)) func(int) *monitor.Snapshot {
	return func(round int) *monitor.Snapshot {
		s := scene(round)
		change(round, &s.Servers[0])
		return s
	}
}

func kill(t time.Time) monitor.Event {
	p := &monitor.PostMortem{
		Victim: "ollama runner (pid 4121)", LimitBytes: new(int64(8 * gib)), State: new(monitor.Loading), ContextTokens: new(int64(32768)),
		KernelLines: []string{"Memory cgroup out of memory: Killed process 4121 (ollama)"}, LogTail: []string{"llama runner process has terminated"},
	}
	for i := range int64(48) {
		p.Memory = append(p.Memory, monitor.MemoryPoint{Time: t.Add(time.Duration(i-48) * interval), Bytes: min(8*gib, 3*gib+i*150*mib), AnonymousBytes: new(gib + i*150*mib)})
	}
	return monitor.Event{
		ID: fmt.Sprint("kill at ", t.Unix()), Server: new("ollama (docker)"), Summary: "runner killed at the container's 8.0 GiB limit",
		Time: t, Kind: monitor.OOMKill, Host: "box", ServerID: new("box/ollama"), Model: new("gemma3:12b"), Confidence: monitor.Certain,
		Message: "ollama (docker): runner killed at the container's 8.0 GiB limit", Evidence: []string{"the cgroup's oom_kill count rose"},
		Advice: new("Lower num_ctx from 32768, or raise the container's limit."), PostMortem: p,
	}
}
