package ui

import (
	"context"
	"math"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/colorprofile"
	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/vt"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor"
	"llmtop/internal/sample"
)

const interval = 1250 * time.Millisecond

var noon = time.Date(2026, 3, 4, 12, 0, 0, 0, time.Local)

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
		Name: "NVIDIA GeForce RTX 4090", BusyPercent: new(97.0), BusPercent: new(80.0), MemoryUsedBytes: new(int64(22 * gib)), MemoryTotalBytes: new(int64(24 * gib)),
		PowerWatts: new(388.0), TemperatureC: new(71.0), Bandwidth: &monitor.Bandwidth{GBs: 940, Source: sample.Measured, MeasuredAt: new(noon.Add(-72 * time.Hour))},
	}}
	s := bareServer(round)
	used := maybe.Or(s.StreamTokS, 0) / 44.7
	s.GPUs, s.GPUShare, s.GPUMemoryBytes, s.MemoryBytes, s.ContextRoom = []int{0}, new(1.0), new(int64(20*gib)), new(int64(820*mib)), new(int64(9000))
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
	switch round {
	case 20:
		snapshot.Events = []monitor.Event{{Time: at(round), Kind: monitor.ModelLoaded, Host: "box", ServerID: &ollama.ID, Message: "ollama (docker) loaded gemma3:12b"}}
	case 170:
		snapshot.Events = []monitor.Event{kill(at(round))}
	}
	return snapshot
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
		Time: t, Kind: monitor.OOMKill, Host: "box", ServerID: new("box/ollama"), Model: new("gemma3:12b"), Confidence: monitor.Certain,
		Message: "ollama: runner killed at the container's 8.0 GiB limit", Evidence: []string{"the cgroup's oom_kill count rose"},
		Advice: new("Lower num_ctx from 32768, or raise the container's limit."), PostMortem: p,
	}
}

// screen drives a model as bubbletea would, and runs what it starts to the end.
type screen struct {
	*model
	// out has the messages for the terminal.
	out []tea.Msg
}

func newScreen(w, h int, options Options) *screen {
	options.Interval = interval
	s := &screen{model: newModel(context.Background(), options, look{profile: colorprofile.ANSI256, dark: true})}
	s.send = func(tea.Msg) {}
	s.give(resized{w, h})
	return s
}

func (s *screen) give(msg tea.Msg) {
	cmd := s.update(msg)
	s.frame()
	s.run(cmd)
}

func (s *screen) run(cmd tea.Cmd) {
	if cmd == nil {
		return
	}
	switch msg := cmd().(type) {
	case tea.BatchMsg:
		for _, cmd := range msg {
			s.run(cmd)
		}
	case result:
		s.give(msg)
	default:
		s.out = append(s.out, msg)
	}
}

func (s *screen) play(scene func(int) *monitor.Snapshot, from, to int) *screen {
	for round := from; round < to-1; round++ {
		s.run(s.update(scene(round)))
	}
	s.give(scene(to - 1))
	return s
}

func keyPress(name string) tea.KeyPressMsg {
	name, shifted := strings.CutPrefix(name, "shift+")
	code, named := map[string]rune{
		"up": tea.KeyUp, "down": tea.KeyDown, "left": tea.KeyLeft, "right": tea.KeyRight, "end": tea.KeyEnd, "tab": tea.KeyTab,
		"enter": tea.KeyEnter, "esc": tea.KeyEscape, "space": tea.KeySpace, "backspace": tea.KeyBackspace,
	}[name]
	switch {
	case shifted:
		return tea.KeyPressMsg{Code: code, Mod: tea.ModShift}
	case named:
		return tea.KeyPressMsg{Code: code}
	}
	return tea.KeyPressMsg{Code: []rune(name)[0], Text: name}
}

func (s *screen) keys(names string) *screen {
	for name := range strings.FieldsSeq(names) {
		s.give(keyPress(name))
	}
	return s
}

// painted is the whole frame, as it is sent.
func (s *screen) painted() string { return string(new(painter).paint(s.frame(), s.theme)) }

// terminal is an emulator that was sent the frame.
func (s *screen) terminal() *vt.Emulator {
	term := vt.NewEmulator(s.width, s.height)
	_, _ = term.WriteString(ansi.ResetModeAutoWrap + s.painted())
	return term
}

func (s *screen) text() string { return s.terminal().String() }
