package monitor

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"llmtop/internal/sample"
)

const gb = 1_000_000_000

// driver is what a process holds on a GPU beside its model.
const driver = 300 << 20

// rig is a host with one server and one model, which by default is 10 GB of
// weights in RAM that reads at 50 GB/s. A GPU reads at 1000.
type rig struct {
	monitor Monitor
	now     time.Duration
	remote  bool
	model   sample.Model
	shape   sample.Shape
	usage   sample.Usage
	gpus    sample.GPUs
	figures []sample.Bandwidth
	// Each of streams makes pace tokens a second, at a context of depth if that is known.
	streams, pace int64
	depth, queued *int64
	// accepted is the share of tokens that were drafted.
	accepted float64
	log      *sample.Log
	events   []Event
}

func newRig() *rig {
	return &rig{
		model: sample.Model{Name: "m", Health: sample.Ready, Metered: true, Settings: &sample.Settings{}},
		// A token's cache is 100,000 bytes in F16.
		shape: sample.Shape{WeightBytes: 11 * gb, DenseBytes: 10 * gb, Layers: 40, KeyValues: 25000, ValueValues: 25000},
		usage: sample.Usage{Memory: 11 * gb}, streams: 1, pace: 2,
		figures: []sample.Bandwidth{{Device: sample.CPUDevice, GBs: 50, Source: sample.Measured}, {Device: "a", GBs: 1000, Source: sample.Measured}},
	}
}

// gpu adds one on which the server holds that many bytes.
func (r *rig) gpu(held int64) *sample.GPU {
	n := len(r.gpus.Devices)
	r.usage.Memory = gb
	r.gpus.Devices = append(r.gpus.Devices, sample.GPU{
		Index: n, Maker: sample.NVIDIA, Device: string(rune('a' + n)), DatasheetGBs: new(500.0), PowerWatts: new(200.0),
		MemoryUsed: &held, MemoryFree: new(int64(gb + 256<<20)), Processes: []sample.GPUProcess{{PID: 1, Server: "s", Bytes: &held}},
	})
	return &r.gpus.Devices[n]
}

func (r *rig) mixture() {
	r.shape.DenseBytes, r.shape.ExpertBytes, r.shape.Experts, r.shape.ExpertsUsed = 2*gb, 32*gb, 8, 2
}

func (r *rig) flag(gbs float64) {
	r.figures = append(r.figures, sample.Bandwidth{GBs: gbs, Source: sample.FromFlag})
}

func (r *rig) feed(samples ...sample.Sample) {
	for _, s := range samples {
		s.Host, s.Server, s.Mono, s.Time = "h", "s", r.now, time.Unix(1e9, 0).Add(r.now)
		r.monitor.Apply(s)
	}
}

func (r *rig) round() Server {
	r.now += time.Second
	decoded := int64(r.now/time.Second) * r.pace
	activity := sample.Activity{Queued: r.queued}
	for i := range r.streams {
		activity.Slots = append(activity.Slots, sample.Slot{ID: i, Busy: true, Task: &i, Decoded: decoded, Held: r.depth, Context: 100000})
	}
	if r.accepted > 0 {
		activity.DraftAccepted = new(r.accepted * float64(decoded))
	}
	r.feed(sample.Sample{Found: &sample.Found{Name: "s", Local: !r.remote}},
		sample.Sample{Status: &sample.Status{Health: sample.Ready, Models: []sample.Model{r.model}, Several: true}},
		sample.Sample{Shape: &r.shape}, sample.Sample{Usage: new(r.usage)}, sample.Sample{GPUs: &r.gpus},
		sample.Sample{Machine: &sample.Machine{MemoryTotal: 64 * gb, MemoryUsed: 4 * gb}}, sample.Sample{Activity: &activity})
	if r.log != nil {
		r.feed(sample.Sample{Log: r.log})
	}
	for _, figure := range r.figures {
		r.feed(sample.Sample{Bandwidth: &figure})
	}
	r.feed(sample.Sample{Tick: &sample.Tick{}})
	snapshot := r.monitor.Tick(time.Time{})
	r.events = append(r.events, snapshot.Events...)
	return snapshot.Servers[0]
}

// buffers is the log of a load with weights on two devices, after a trial run that allocates nothing.
func buffers(gpu string, onGPU int64, ram string, inRAM int64) *sample.Log {
	log := &sample.Log{Facts: []sample.LogFact{{Kind: sample.LogLoading}}}
	for _, b := range []sample.Buffer{
		{Device: gpu, Use: sample.BufferWeights}, {Device: gpu, Use: sample.BufferCompute, Bytes: gb},
		{Device: gpu, Use: sample.BufferWeights, Bytes: onGPU}, {Device: ram, Use: sample.BufferWeights, Bytes: inRAM},
		{Device: gpu, Use: sample.BufferKV, Bytes: 8192 * 100000}, {Device: gpu, Use: sample.BufferCompute, Bytes: gb / 4},
	} {
		log.Facts = append(log.Facts, sample.LogFact{Kind: sample.LogBuffer, Buffer: &b})
	}
	return log
}

func rigged(setUp func(*rig)) Server {
	r := newRig()
	setUp(r)
	r.round()
	r.round()
	return r.round()
}

func noted(e Server, text string) bool {
	return slices.ContainsFunc(e.Notes, func(n sample.Note) bool { return strings.Contains(n.Message, text) })
}

func roughly[T int64 | float64](got *T, want float64) bool {
	return got != nil && math.Abs(float64(*got)-want) <= 0.001+want*1e-6
}

func TestHandComputedCeilings(t *testing.T) {
	for name, c := range map[string]struct {
		setUp         func(*rig)
		ceiling, used float64
		source        string
		estimated     bool
	}{
		"in RAM":                            {func(*rig) {}, 5, 0.4, "measured", false},
		"a batch reads the weights once":    {func(r *rig) { r.streams = 4 }, 5, 0.4, "measured", false},
		"but each stream's 2.5 GB of cache": {func(r *rig) { r.streams, r.depth = 4, new(int64(25000)) }, 4, 0.8, "measured", false},
		"a cache in q8_0 and q4_0": {func(r *rig) {
			r.depth, r.model.Settings = new(int64(64000)), &sample.Settings{CacheTypeK: "q8_0", CacheTypeV: "q4_0"}
		}, 50 / 12.6, 2 * 12.6 / 50, "measured", false},
		"a window caps its layers' cache": {func(r *rig) {
			r.depth, r.shape.Window, r.shape.WindowKeyValues = new(int64(20000)), 1000, 250000
		}, 4, 0.5, "measured", false},
		"2 of 8 experts: 2 + 8 GB":            {(*rig).mixture, 5, 0.4, "measured", false},
		"two streams touch 7/16: 2 + 14 GB":   {func(r *rig) { r.mixture(); r.streams = 2 }, 5, 0.64, "measured", false},
		"whole on a GPU":                      {func(r *rig) { r.gpu(11 * gb) }, 100, 0.02, "measured", false},
		"8 GB on a GPU, 2 in RAM: 8 + 40 ms":  {func(r *rig) { r.gpu(8*gb + driver) }, 1000 / 48.0, 0.096, "measured", true},
		"-ngl 21 is the output and 20 layers": {func(r *rig) { r.gpu(7 * gb); r.model.Settings.GPULayers = new(int64(21)) }, 1000 / 105.0, 0.21, "measured", false},
		"-nkvo reads 2.5 GB of cache from RAM: 10 + 50 ms": {func(r *rig) {
			r.gpu(11 * gb)
			r.depth, r.model.Settings.Layout.CacheInRAM = new(int64(25000)), true
		}, 1000 / 60.0, 0.12, "measured", false},
		"-ngl 0 with buffers on the GPU": {func(r *rig) { r.gpu(gb); r.model.Settings.GPULayers = new(int64) }, 5, 0.4, "measured", false},
		"Ollama says three quarters: 7.5 + 50 ms": {func(r *rig) {
			r.gpu(10 * gb)
			r.model.LoadedBytes, r.model.VRAMBytes = new(int64(12*gb)), new(int64(9*gb))
		}, 1000 / 57.5, 0.115, "measured", true},
		"experts spill first: 2 + 2 ms, and 120":              {func(r *rig) { r.mixture(); r.gpu(10*gb + driver) }, 1000 / 124.0, 0.248, "measured", true},
		"two GPUs take turns: 31 layers in 7.75 ms, 9 in 4.5": {func(r *rig) { r.gpu(9*gb + driver); r.gpu(3*gb + driver) }, 1000 / 12.25, 0.0245, "datasheet", true},
		"the flag wins":                    {func(r *rig) { r.flag(200) }, 20, 0.1, "flag", false},
		"in a split the flag is the GPU's": {func(r *rig) { r.gpu(8*gb + driver); r.flag(800) }, 20, 0.1, "flag", true},
		"another machine, with the flag":   {func(r *rig) { r.remote = true; r.flag(200) }, 20, 0.1, "flag", false},
		"a GPU that it does not use":       {func(r *rig) { r.gpu(20 * gb).Processes[0].Server = ""; r.usage.Memory = 11 * gb }, 5, 0.4, "measured", false},
		"WSL lists no process":             {func(r *rig) { r.gpu(11 * gb).Processes = nil }, 100, 0.02, "measured", true},
		"but this one is resident in RAM":  {func(r *rig) { r.gpu(11 * gb).Processes = nil; r.usage.Memory = 10 * gb }, 5, 0.4, "measured", false},
		"a Mac": {func(r *rig) {
			r.gpus.Devices = []sample.GPU{{Maker: sample.Apple, Unified: true, DatasheetGBs: new(400.0)}}
			r.usage.Memory = 11 * gb
		}, 40, 0.05, "datasheet", true},
		"a few KiB on a second GPU are no share of it": {func(r *rig) {
			r.gpu(11 * gb)
			r.gpu(12 << 10).DatasheetGBs = nil
		}, 100, 0.02, "measured", false},
		"a runner that fits itself moves experts first: 4 + 120 ms": {func(r *rig) {
			r.mixture()
			r.gpu(11 * gb)
			r.model.LoadedBytes, r.model.VRAMBytes, r.model.Settings.Layout.AutoFit = new(int64(34*gb)), new(int64(10*gb)), true
		}, 1000 / 124.0, 0.248, "measured", true},
		"--n-cpu-moe 10 of 40: 2 + 6 ms, and 40": {func(r *rig) {
			r.mixture()
			r.gpu(27 * gb)
			r.model.Settings.Layout.ExpertLayersInRAM = 10
		}, 1000 / 48.0, 0.096, "measured", false},
		"--device none on a Mac": {func(r *rig) {
			r.gpus.Devices = []sample.GPU{{Maker: sample.Apple, Unified: true, DatasheetGBs: new(400.0)}}
			r.model.Settings.Layout.NoGPU = true
		}, 5, 0.4, "measured", false},
		"three drafts touch 175/256 of the experts, for two tokens": {func(r *rig) {
			r.mixture()
			r.accepted, r.model.Settings.Layout.DraftTokens = 0.5, 3
		}, 2 * 50 / 23.875, 23.875 / 50, "measured", true},
		"the log's 5 GB of weights on a GPU beat the driver's sum": {func(r *rig) {
			r.gpu(11 * gb)
			r.model.Context, r.log = new(int64(8192)), buffers("CUDA0", 5*gb, "CPU_Mapped", 11*gb)
		}, 1000 / 105.0, 0.21, "measured", false},
		"half of the tokens are drafts": {func(r *rig) { r.accepted = 0.5 }, 10, 0.2, "measured", true},
	} {
		e := rigged(c.setUp)
		if !roughly(e.CeilingTokS, c.ceiling) || !roughly(e.CeilingUsed, c.used) || *e.CeilingSource != c.source ||
			slices.Contains(e.Estimated, "ceiling_tok_s") != c.estimated {
			t.Errorf("%s: want %.3f tok/s, %.3f used, %s; got %s", name, c.ceiling, c.used, c.source, jsonOf(e))
		}
	}
}

func TestNoCeilingHasAReason(t *testing.T) {
	for reason, setUp := range map[string]func(*rig){
		"--device cpu":         func(r *rig) { r.figures = nil },
		"llmtop bandwidth":     func(r *rig) { r.gpu(8*gb + driver); r.figures = nil },
		"cut off":              func(r *rig) { r.shape = sample.Shape{Problem: "cut off"} },
		"row split":            func(r *rig) { r.gpu(6 * gb); r.gpu(6 * gb); r.model.Settings.SplitMode = "row" },
		"memory on each GPU":   func(r *rig) { r.gpu(6 * gb); r.gpu(6 * gb).Processes[0].Bytes = nil },
		"not on this machine":  func(r *rig) { r.remote = true },
		"cannot be measured":   func(r *rig) { r.gpu(11 * gb).Partitioned = true },
		"does not answer":      func(r *rig) { r.gpus.Problem, r.usage.Memory = "the driver does not answer", gb },
		"neither in RAM nor":   func(r *rig) { r.usage.Memory = gb },
		"on other machines":    func(r *rig) { r.gpu(5 * gb); r.model.Settings.Layout.Remote = true },
		"pass --bandwidth GBS": func(r *rig) { r.gpus.Devices, r.usage.Memory = []sample.GPU{{Maker: sample.Intel, Unlisted: true}}, gb },
		"holds it is not kno":  func(r *rig) { r.model.LoadedBytes, r.model.VRAMBytes = new(int64(gb)), new(int64(gb)) },
	} {
		if e := rigged(setUp); e.CeilingTokS != nil || e.CeilingUsed != nil || e.CeilingSource != nil || !noted(e, reason) {
			t.Errorf("want no ceiling and %q; got %s", reason, jsonOf(e))
		}
	}
}

func TestUnknownDepthIsSaid(t *testing.T) {
	if !noted(rigged(func(*rig) {}), "weights only") || noted(rigged(func(r *rig) { r.depth = new(int64(9)) }), "weights only") {
		t.Error("the note does not follow whether the depth is known")
	}
}

func TestVRAMAndTokensPerJoule(t *testing.T) {
	e := rigged(func(r *rig) { r.gpu(9 * gb); r.gpu(3 * gb); r.pace = 60 })
	if !roughly(e.GPUMemoryBytes, 12*gb) || !slices.Equal(e.GPUs, []int{0, 1}) || !roughly(e.TokensPerJoule, 0.15) || !roughly(e.BandwidthUsedGBs, 600) {
		t.Errorf("got %s", jsonOf(e))
	}
	if e := rigged(func(r *rig) { r.gpu(11 * gb); r.shape = sample.Shape{Problem: "unread"} }); !roughly(e.TokensPerJoule, 0.01) {
		t.Errorf("with no shape: %s", jsonOf(e))
	}
	if e := rigged(func(r *rig) { r.gpu(8*gb + driver) }); e.TokensPerJoule != nil {
		t.Error("a figure that leaves out the CPU's power")
	}
	if e := rigged(func(r *rig) { r.gpu(11 * gb).Processes[0].Bytes = nil }); e.GPUMemoryBytes != nil {
		t.Error("a figure for memory that the driver does not tell")
	}
}

func TestRoomForContext(t *testing.T) {
	const margin = 256 << 20
	for want, setUp := range map[float64]func(*rig){
		10000: func(r *rig) { r.gpu(11 * gb) },
		12500: func(r *rig) { r.gpu(8*gb + driver) },
		// Of 60 GB that are free, the weights take 11.
		(49*gb - margin) / 100000: func(*rig) {},
		20000:                     func(r *rig) { r.usage.Limit = &sample.Limit{Bytes: 14*gb + margin, Anonymous: gb} },
		0:                         func(r *rig) { r.usage.Limit = &sample.Limit{Bytes: 5 * gb} },
	} {
		if e := rigged(setUp); !roughly(e.ContextRoom, want) || !slices.Contains(e.Estimated, "context_room_tokens") {
			t.Errorf("want room for %v tokens; got %s", want, jsonOf(e))
		}
	}
}

func TestVerdicts(t *testing.T) {
	neighbour := func(r *rig, graphics bool) {
		g := r.gpu(11 * gb)
		g.Processes = append(g.Processes, sample.GPUProcess{PID: 7, Bytes: new(int64(5 * gb)), Graphics: graphics})
	}
	for i, c := range []struct {
		want  string
		setUp func(*rig)
	}{
		{"", func(*rig) {}},
		{"bandwidth_bound", func(r *rig) { r.pace = 4 }},
		{"", func(r *rig) { r.pace = 50 }},
		{"", func(r *rig) { r.pace, r.model.Settings.Speculative = 4, true }},
		{"cpu_spill", func(r *rig) { r.gpu(8*gb + driver) }},
		{"throttled", func(r *rig) { r.gpu(11 * gb).Throttled = "thermal"; r.pace = 80 }},
		{"throttled", func(r *rig) { r.gpu(11 * gb).Throttled = "power" }},
		{"bandwidth_bound", func(r *rig) { r.gpu(11 * gb).Throttled = "power"; r.pace = 80 }},
		{"", func(r *rig) { r.gpu(11 * gb).Throttled = "thermal"; r.pace = 0 }},
		{"gpu_shared", func(r *rig) { neighbour(r, false) }},
		{"", func(r *rig) { neighbour(r, true) }},
		{"bandwidth_bound", func(r *rig) { neighbour(r, false); r.pace = 80 }},
		// The process is the server itself, under a PID from outside the container.
		{"", func(r *rig) { p := &r.gpu(11 * gb).Processes[0]; p.Server, p.Hidden = "", true }},
		{"", func(r *rig) { r.gpu(11 * gb).Throttled = "power"; r.shape = sample.Shape{Problem: "unread"} }},
		{"queueing", func(r *rig) { r.queued, r.pace = new(int64(3)), 4 }},
		{"context_full", func(r *rig) { r.depth = new(int64(95000)) }},
	} {
		got := ""
		if v := rigged(c.setUp).Verdict; v != nil {
			got = string(v.Code)
		}
		if got != c.want {
			t.Errorf("case %d: verdict %q, want %q", i, got, c.want)
		}
	}
}

func TestFigureFromABusyMachineIsMarkedAndProvesNothing(t *testing.T) {
	e := rigged(func(r *rig) { r.pace, r.figures[0].Busy = 4, true })
	if e.Verdict != nil || !roughly(e.CeilingUsed, 0.8) || !slices.Contains(e.Estimated, "ceiling_tok_s") || !noted(e, "measure again") {
		t.Errorf("got %s", jsonOf(e))
	}
}

func TestWeightsReadFromDiskAreTheVerdict(t *testing.T) {
	r := newRig()
	r.queued = new(int64(1))
	var e Server
	for i := range int64(5) {
		r.usage.Mapped, r.usage.Reread = new(int64(gb)), new(i*gb)
		e = r.round()
	}
	if e.Verdict == nil || e.Verdict.Code != "thrashing" {
		t.Errorf("got %s", jsonOf(e))
	}
}

func TestThreeReloadsInTenMinutes(t *testing.T) {
	r := newRig()
	for i, context := range []int64{4096, 8192, 4096, 4096} {
		if r.model.Context = &context; r.round().Verdict != nil {
			t.Errorf("a verdict in round %d, after two reloads at most", i)
		}
	}
	r.feed(sample.Sample{Status: &sample.Status{Health: sample.Ready, Several: true}})
	if v := r.round().Verdict; v == nil || v.Code != "reloading" {
		t.Errorf("verdict %v", v)
	}
	if r.now += 10 * time.Minute; r.round().Verdict != nil {
		t.Error("the verdict outlasts its evidence")
	}
}

func TestOldGPUReadingIsDropped(t *testing.T) {
	r := newRig()
	r.gpu(gb)
	r.round()
	r.now += 5 * time.Second
	r.feed(sample.Sample{Tick: &sample.Tick{}})
	if got := r.monitor.Tick(time.Time{}); len(got.Hosts[0].GPUs) > 0 || len(got.Hosts[0].Notes) != 1 || got.Servers[0].GPUMemoryBytes != nil {
		t.Errorf("%+v", got)
	}
}

func jsonOf(e Server) []byte {
	text, _ := json.Marshal(e)
	return text
}

func TestMemoryComesFromTheLogWhereThereIsOne(t *testing.T) {
	e := rigged(func(r *rig) {
		r.gpu(11 * gb)
		r.model.Context, r.log = new(int64(8192)), buffers("Vulkan0", 5*gb, "Vulkan_Host", 6*gb)
	})
	if len(e.Memory) != 2 || slices.Contains(e.Estimated, FigureMemory) {
		t.Fatalf("got %s", jsonOf(e))
	}
	if gpu := e.Memory[0]; gpu.WeightsBytes != 5*gb || gpu.KVBytes != 8192*100000 || gpu.BufferBytes != gb/4 || e.Memory[1].WeightsBytes != 6*gb {
		t.Errorf("got %s", jsonOf(e))
	}
}

func TestLargestContextEndsWhereTheModelsTrainingDid(t *testing.T) {
	e := rigged(func(r *rig) { r.model.Context, r.shape.TrainedContext = new(int64(4096)), 32768 })
	if !roughly(e.MaxContextTokens, 32768) {
		t.Errorf("got %s", jsonOf(e))
	}
}

func TestSharedMemoryPromisesNoMoreThanRAMHas(t *testing.T) {
	e := rigged(func(r *rig) {
		g := r.gpu(11 * gb)
		g.Unified, g.MemoryFree = true, new(int64(120*gb))
	})
	// Of 60 GB that are available, the input table takes one.
	if !roughly(e.ContextRoom, (59*gb-256<<20)/100000) {
		t.Errorf("got %s", jsonOf(e))
	}
}

func TestHiddenGPUMemoryIsExplained(t *testing.T) {
	e := rigged(func(r *rig) {
		g := r.gpu(11 * gb)
		g.Processes, g.ClosedServers = nil, []string{"s"}
	})
	if !noted(e, "only its own user and root") || !roughly(e.CeilingTokS, 100) {
		t.Errorf("got %s", jsonOf(e))
	}
}

func TestOffGPU(t *testing.T) {
	idleGPU := func(r *rig) *sample.GPU {
		g := r.gpu(0)
		g.Processes, g.MemoryFree, r.usage.Memory = nil, new(int64(24*gb)), 11*gb
		return g
	}
	says := func(r *rig, vram int64) { r.model.LoadedBytes, r.model.VRAMBytes = new(int64(11*gb)), &vram }
	for name, c := range map[string]struct {
		setUp func(*rig)
		want  bool
	}{
		"beside an idle card":                 {func(r *rig) { idleGPU(r) }, true},
		"the server admits it":                {func(r *rig) { idleGPU(r); says(r, 0) }, true},
		"the server denies it, in vain":       {func(r *rig) { idleGPU(r); says(r, 11*gb) }, true},
		"the server says so, but it is there": {func(r *rig) { r.gpu(11 * gb); says(r, 0) }, false},
		"on the card":                         {func(r *rig) { r.gpu(11 * gb) }, false},
		"-ngl 0":                              {func(r *rig) { idleGPU(r); r.model.Settings.GPULayers = new(int64) }, false},
		"with no GPU":                         {func(*rig) {}, false},
		"beside a processor's small GPU": {func(r *rig) {
			g := idleGPU(r)
			g.Maker, g.Unified, g.DatasheetGBs = sample.Intel, true, nil
		}, false},
	} {
		r := newRig()
		c.setUp(r)
		var e Server
		for range 8 {
			e = r.round()
		}
		events := slices.DeleteFunc(r.events, func(e Event) bool { return e.Kind != OffGPU })
		judged := e.Verdict != nil && e.Verdict.Code == sample.NoteOffGPU
		if judged != c.want || c.want != (len(events) == 1) || len(events) > 1 {
			t.Errorf("%s: %d events, and %s", name, len(events), jsonOf(e))
		}
	}
}
