package ceiling

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"llmtop/internal/sample"
)

// mixture has 32 layers of 64 MiB beside 512 MiB of experts, of which a token uses an eighth.
// A token's cache is 128 KiB in F16.
func mixture() *sample.Shape {
	return &sample.Shape{
		WeightBytes: 19 * gib, DenseBytes: 2*gib + 512*mib, ExpertBytes: 16 * gib, Experts: 64, ExpertsUsed: 8,
		Layers: 32, TrainedContext: 131072, InputBytes: 512 * mib, OutputBytes: 512 * mib,
		Width: 2048, FeedForward: 4096, Heads: 32, HeadsPerKey: 4, Vocabulary: 100000,
		Parts: []string{"attn_q.weight", "ffn_up_exps.weight"},
		Kinds: []sample.LayerKind{{Bytes: []int64{64 * mib, 512 * mib}, Caches: []sample.Cache{{Keys: 1024, Values: 1024}}}},
		Order: make([]int, 32),
	}
}

func defaults() sample.Settings {
	return sample.Settings{SharedPool: true, Layout: sample.Layout{AutoFit: true, PromptCache: true}}
}

func machine(ram int64, vram ...int64) Machine {
	m := Machine{RAM: Device{TotalBytes: ram, FreeBytes: ram, GBs: 50}}
	for i, bytes := range vram {
		m.GPUs = append(m.GPUs, Device{GPU: new(i), Name: "GPU", TotalBytes: bytes, FreeBytes: bytes, GBs: 1000})
	}
	return m
}

func near(got, want float64) bool { return math.Abs(got-want) <= 0.002*want }

func TestServerShortensTheContextBeforeItMovesExperts(t *testing.T) {
	// 18.5 GiB of weights, 0.5 of buffers and a margin of 1 leave 4 for the cache.
	f := Question{mixture(), defaults(), machine(64*gib, 24*gib)}.Fit()
	if !f.Fits || f.GPUShare != 1 || f.Context != 32768 || f.MaxContext <= f.Context || !near(*f.CeilingTokS, 1000e9/(4.5*gib)) {
		t.Errorf("on 24 GiB: %+v", f)
	}
	// 2.5 GiB of dense weights, 0.5 of cache, 0.5 of buffers and the margin leave 7.5 for 15 layers' experts.
	f = Question{mixture(), defaults(), machine(64*gib, 12*gib)}.Fit()
	if !f.Fits || f.Context != 4096 || f.GPULayers != 33 || f.ExpertLayersInRAM != 17 {
		t.Errorf("on 12 GiB: %+v", f)
	}
}

func TestExpectedSpeedIsARangeUntilAModelHasRun(t *testing.T) {
	q := Question{mixture(), defaults(), machine(64 * gib)}
	ceiling := 50e9 / (4.5 * gib)
	if f := q.Fit(); f.ExpectedRange == nil || !near(f.ExpectedRange[0], 0.5*ceiling) {
		t.Errorf("%+v", f)
	}
	q.Machine.Reached = []Reach{{StepBytes: 4 * gib, Share: 0.9}, {ReadsRAM: true, StepBytes: 100 * mib, Share: 0.1}}
	if f := q.Fit(); f.ExpectedRange == nil {
		t.Errorf("after a model on a GPU, and a far smaller one: %+v", f)
	}
	q.Machine.Reached = append(q.Machine.Reached, Reach{true, 3 * gib, 0.6}, Reach{true, 12 * gib, 0.8})
	if f := q.Fit(); f.ExpectedRange != nil || !near(*f.ExpectedTokS, 0.6*ceiling) {
		t.Errorf("%+v", f)
	}
}

func TestCardWhoseDriverKeepsBackItsUseHasWhatIsSeenToBeLeft(t *testing.T) {
	arc := sample.GPU{MemoryTotal: new(int64(12 * gib)), Processes: []sample.GPUProcess{{Bytes: new(int64(gib))}}}
	device, known := DeviceOf(&arc, 0, 0)
	if !known || device.FreeBytes != 11*gib {
		t.Errorf("%+v", device)
	}
}

func TestProjectorAndDraftModelGoToTheirDevices(t *testing.T) {
	settings := defaults()
	settings.Context, settings.GPULayers = new(int64(8192)), new(int64(99))
	shape := mixture()
	held := func() (gpu, ram Use) {
		f := Question{shape, settings, machine(64*gib, 80*gib)}.Fit()
		return f.Devices[0], f.RAM()
	}
	aloneGPU, aloneRAM := held()
	shape.Beside = &sample.Beside{ProjectorBytes: gib, Draft: mixture()}
	// The draft model has 18.5 GiB beside its input table, and 1 GiB of cache.
	gpu, ram := held()
	if gpu.WeightsBytes-aloneGPU.WeightsBytes != 19*gib+512*mib || gpu.KVBytes != 2*gib || ram.WeightsBytes != gib {
		t.Errorf("by default: %+v and %+v", gpu, ram)
	}
	settings.Layout.ProjectorInRAM, settings.Layout.DraftGPULayers = true, new(int64)
	gpu, ram = held()
	if gpu.Bytes() != aloneGPU.Bytes() || ram.WeightsBytes-aloneRAM.WeightsBytes != 20*gib || ram.KVBytes != gib {
		t.Errorf("kept in RAM: %+v and %+v", gpu, ram)
	}
}

func TestSharedMemoryCountsOnce(t *testing.T) {
	q := Question{mixture(), defaults(), machine(20*gib, 20*gib)}.With(sample.Change{Context: 4096, GPULayers: new(int64(99))})
	if !q.Fit().Fits {
		t.Fatal("it does not fit a card")
	}
	q.Machine.GPUs[0].Shared = true
	if f := q.Fit(); f.Fits || f.RAM().ShortBytes == 0 {
		t.Errorf("%+v", f)
	}
}

func TestStepReadsWhatItDoesNotStore(t *testing.T) {
	shape := mixture()
	shape.Order = []int{0}
	shape.Kinds[0].State = 1000
	shape.Kinds[0].Caches = []sample.Cache{
		{Keys: 100, Borrowed: true}, {Keys: 10, MostRead: 50}, {Keys: 1, Every: 4}, {Keys: 1000, Window: 8},
	}
	p := New(shape, sample.Settings{}).Place(Offload{})
	got := p.Reads(&p.RAM, Load{Streams: 2, Depths: []int64{1000}}).Cache
	if want := 2.0 * (2*(100*1000+10*50+250+1000*8) + 2*4000); got != want {
		t.Errorf("two streams read %v bytes of cache, want %v", got, want)
	}
	if got, want := p.KV(&p.RAM, 1024), 2.0*(10*1024+256+1000*768)+4000; got != want {
		t.Errorf("it stores %v bytes, want %v", got, want)
	}
}

func TestDraftingLayerIsReadForEachDraft(t *testing.T) {
	shape, settings := mixture(), sample.Settings{}
	shape.Kinds = append(shape.Kinds, sample.LayerKind{Bytes: shape.Kinds[0].Bytes, Drafts: true})
	shape.Order = append(shape.Order, 1)
	settings.Layout.DraftsItself = true
	got := New(shape, settings).Place(Offload{}).Step(Load{Streams: 1, Drafts: 3}, Speeds{}).Bytes
	want := 2.5*gib + 16*gib*(1-math.Pow(7.0/8, 4)) + 3*(64+64+512)*mib
	if !near(got, want) {
		t.Errorf("a step reads %.0f bytes, want %.0f", got, want)
	}
}

func TestEachRemedyIsEnoughByItself(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		vram := rapid.SliceOfN(rapid.Int64Range(gib, 30*gib), 0, 2).Draw(t, "vram")
		q := Question{mixture(), defaults(), machine(rapid.Int64Range(gib, 48*gib).Draw(t, "ram"), vram...)}
		q = q.With(sample.Change{Context: rapid.Int64Range(512, 131072).Draw(t, "context")})
		if rapid.Bool().Draw(t, "all layers") {
			q.Settings.GPULayers = new(int64(99))
		}
		for _, remedy := range q.Remedies() {
			after := q.With(remedy.Change)
			if remedy.RAMBytes > 0 {
				after.Machine.RAM.TotalBytes, after.Machine.RAM.FreeBytes = remedy.RAMBytes, remedy.RAMBytes
			}
			f := after.Fit()
			if !f.Fits || *f.PromptCacheBytes > f.RAM().FreeBytes {
				t.Fatalf("after %+v: %+v", remedy, f)
			}
		}
	})
}

func TestAnyRecordedShapeGivesFigures(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		shape, settings := rapid.Make[sample.Shape]().Draw(t, "shape"), rapid.Make[sample.Settings]().Draw(t, "settings")
		q := Question{&shape, settings, machine(8*gib, 8*gib)}
		q.Remedies()
		model := New(&shape, settings)
		trace := Trace{Placement: model.Place(model.Asked([]float64{1})), Load: Load{Streams: 1}, Yield: 1, Pace: &Pace{TokenSeconds: 1}}
		_, fitErr := json.Marshal(q.Fit())
		_, whyErr := json.Marshal(trace.Why())
		if fitErr != nil || whyErr != nil {
			t.Fatal(fitErr, whyErr)
		}
	})
}

func TestWhyDividesAToken(t *testing.T) {
	model := New(mixture(), defaults())
	// Its GPU reads 3.5 GiB of weights and 1 of cache, and RAM 1 GiB of experts.
	trace := Trace{
		Placement: model.Place(Offload{GPULayers: 33, ExpertLayersInRAM: 16, Split: []float64{1}}),
		Speeds:    Speeds{RAM: 50 * gib / 1e9, GPUs: []float64{500 * gib / 1e9}},
		Load:      Load{Streams: 1, Depths: []int64{8192}}, Yield: 1,
		Pace: &Pace{TokenSeconds: 0.1, PromptSeconds: 0.06, CPUWait: 0.25},
	}
	type cost struct {
		cause Cause
		ms    float64
	}
	costs := func() (got []cost) {
		for _, c := range trace.Why().Costs {
			got = append(got, cost{c.Cause, c.Ms})
		}
		return got
	}
	want := []cost{{OtherPrompts, 60}, {RAMWeights, 20}, {CPUWait, 10}, {GPUWeights, 7}, {KVCache, 2}, {Unexplained, 1}}
	if got := costs(); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	trace.Pace = &Pace{TokenSeconds: 0.529, Thrashing: true}
	if got := costs(); got[0] != (cost{DiskWait, 500}) {
		t.Errorf("while it thrashes: %v", got)
	}
	trace.Pace = nil
	if got := costs(); !slices.Equal(got, []cost{{RAMWeights, 20}, {GPUWeights, 7}, {KVCache, 2}}) {
		t.Errorf("while it idles: %v", got)
	}
}

func TestWhyWithNoBandwidthDoesNotBlameTheWeights(t *testing.T) {
	// A token reads 4.5 GiB, which takes under a second even at 5 GB/s.
	trace := Trace{Placement: New(mixture(), defaults()).Place(Offload{}), Load: Load{Streams: 1}, Yield: 1, Pace: &Pace{TokenSeconds: 5}}
	costs := trace.Why().Costs
	if len(costs) != 2 || costs[0].Cause != Unexplained || costs[1].Ms > 1000 {
		t.Errorf("a token of 5 s divides into %+v", costs)
	}
	// These 100 ms can be all reading, or mostly computing.
	trace.Pace = &Pace{TokenSeconds: 0.1}
	weights := trace.Why().Costs[0]
	if !strings.Contains(weights.Title, "at most") || !strings.Contains(weights.Fix, "llmtop bandwidth --device cpu") {
		t.Errorf("a token of 100 ms has the cost %+v", weights)
	}
}

func TestSumOfAHolding(t *testing.T) {
	got := Holding{WeightsBytes: 593 * mib, KVBytes: 768 * mib, BufferBytes: 90 * mib}.Sum()
	if got != "1.4 GiB: 0.6 weights + 0.8 KV cache + 0.1 buffers" {
		t.Error(got)
	}
}

// BenchmarkFit is what a key on the screen costs.
func BenchmarkFit(b *testing.B) {
	q := Question{mixture(), defaults(), machine(64*gib, 8*gib, 4*gib)}
	for b.Loop() {
		q.Fit()
	}
}

func TestCheckpointsAreCappedToo(t *testing.T) {
	// Each of 4 slots can keep 32 copies of 128 MiB of state: 16 GiB, where under 5 are left.
	shape, settings := mixture(), defaults()
	shape.Kinds[0].State = mib
	settings.Context, settings.Layout.Checkpoints = new(int64(4096)), 32
	q := Question{shape, settings, machine(25 * gib)}
	remedies := q.Remedies()
	if len(remedies) != 1 || q.Fit().CheckpointBytes != 16*gib {
		t.Fatalf("%+v", remedies)
	}
	f := q.With(remedies[0].Change).Fit()
	if f.CheckpointBytes == 0 || f.CheckpointBytes+*f.PromptCacheBytes > f.RAM().FreeBytes {
		t.Errorf("%+v", f)
	}
}

func TestNarrowFitIsSaid(t *testing.T) {
	settings := defaults()
	settings.Context, settings.CacheTypeK = new(int64(4096)), "q8_0"
	// 19 GiB of weights, 0.4 of cache and 0.2 of buffers leave a fiftieth of 20.
	tight, roomy := Question{mixture(), settings, machine(20 * gib)}.Fit(), Question{mixture(), settings, machine(22 * gib)}.Fit()
	if !tight.Narrow() || roomy.Narrow() || tight.CacheType != "q8_0/f16" {
		t.Errorf("%+v\n%+v", tight, roomy)
	}
}
